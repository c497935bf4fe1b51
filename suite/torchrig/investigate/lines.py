"""A line of environments to search, from the good end to the bad one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torchrig.environments.specs import EnvironmentSpec


class Place(NamedTuple):
    """`name` is a version or a commit's full hash, where it is one. `note` tells people more."""

    spec: EnvironmentSpec
    name: str
    note: str = ""
    package: str | None = None


@dataclass(frozen=True)
class Line:
    """`over` is what changes along it: environments, commits, packages or releases.

    For the step that ends at a place, `finer` may give a line within it, and `remark` a sentence.
    """

    places: Sequence[Place]
    over: str
    finer: Callable[[int], "Line | None"] = lambda _: None
    remark: Callable[[int], str] = lambda _: ""

    @property
    def specs(self) -> list[EnvironmentSpec]:
        return [place.spec for place in self.places]

    @property
    def labels(self) -> list[str]:
        return [place.spec.label for place in self.places]


def line_of(specs: Sequence[EnvironmentSpec]) -> Line:
    if all(spec.release for spec in specs) and len({s.release for s in specs}) == len(specs):
        return Line([Place(spec, spec.label, package="torch") for spec in specs], "releases")
    return Line([Place(spec, spec.label) for spec in specs], "environments")
