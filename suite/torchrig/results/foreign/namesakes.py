"""Tell apart the cases of a tool that repeats a name by itself."""

from collections import Counter
from collections.abc import Mapping

from torchrig.results.document import Scalar


class Namesakes:
    def __init__(self) -> None:
        self._seen = Counter[tuple[str, frozenset[tuple[str, Scalar]]]]()

    def numbered(self, name: str, params: Mapping[str, Scalar] | None = None) -> str:
        """`name` the first time that it comes with these `params`, and then `name #2`."""
        key = name, frozenset((params or {}).items())
        self._seen[key] += 1
        return f"{name} #{self._seen[key]}" if self._seen[key] > 1 else name

    def warnings(self) -> tuple[str, ...]:
        repeated = [name for (name, _), count in self._seen.items() if count > 1]
        if not repeated:
            return ()
        return (
            f"Names that occur more than once: {len(repeated)}, such as {repeated[0]}. "
            "Later ones are separate cases, ending in #2, #3 and so on.",
        )
