"""What a result would install and run, for the user to read before anything happens."""

import json
import shlex
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from torchrig.environments.secrets import HIDDEN
from torchrig.hashing import fingerprint
from torchrig.investigate.local_inputs import Need
from torchrig.investigate.rebuilding import index_of, pins
from torchrig.plan.cases import Case
from torchrig.report.text import counted, visible_lines
from torchrig.results.document import Environment
from torchrig.results.text import visible

_NAMED = 8


def installing(environments: Sequence[Environment], base_image: str | None) -> Iterator[str]:
    for each in environments:
        facts = f"Python {each.get('python', '?')}, target {each.get('target', 'cpu')}"
        if "lock" in each:
            packages, index = pins(each), index_of(each)
            source = f" from {index}" if index else ""
            yield visible(
                f"{each['label']} ({facts}) gets {counted(len(packages), 'package')}{source}:"
            )
            yield from _wrapped(" ".join(packages))
            for own in each.get("indexes", ()):
                yield from _wrapped(f"From {own['address']}: {' '.join(own['packages'])}")
        else:
            yield visible(f"{each['label']} ({facts}) is used as it is.")
        for name, value in each["variables"].items():
            yield visible(f"  {name}={'<as in this shell>' if value == HIDDEN else value}")
    if base_image:
        yield visible(f"Images are built on {base_image}.")


def running(cases: Sequence[Case]) -> Iterator[str]:
    """All the code that is not torchrig's own, uncut."""
    if ours := [case.id for case in cases if case.is_built_in]:
        yield "It runs these built-in cases:"
        yield from _wrapped(_some(ours))
    by_definition: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        if not case.is_built_in:
            by_definition[fingerprint(case.definition)].append(case)
    shown: set[tuple[str, str]] = set()
    for alike in by_definition.values():
        yield visible(f"It runs this code for {_some([case.id for case in alike])}:")
        for title, text in _code(alike[0].workload.definition):
            again = (title, text) in shown and title.endswith(".py")
            yield visible(f"  {title}{', as above' if again else ''}")
            yield from () if again else (f"    {line}" for line in visible_lines(text))
            shown.add((title, text))
        for values in dict.fromkeys(_texts(case) for case in alike if _texts(case)):
            yield visible(f"  with {values}")


def needing(needs: Sequence[Need]) -> Iterator[str]:
    for need in needs:
        place = f"It is looked for at {need.usual}." if need.usual else "Give it with --supply."
        yield visible(f"It needs {need}. {place}")


def _code(definition: dict[str, Any]) -> Iterator[tuple[str, str]]:
    rest = {key: value for key, value in definition.items() if key != "kind"}
    if rest.pop("folder", None):
        yield "files", "those of the current folder, or of one that is supplied"
    if isinstance(rest.get("command"), list):
        yield "command", shlex.join(map(str, rest.pop("command")))
    if isinstance(rest.get("sources"), dict):
        yield from ((name, str(text)) for name, text in rest.pop("sources").items())
    for key, value in rest.items():
        if value:
            yield key, value if isinstance(value, str) else json.dumps(value)


def _texts(case: Case) -> str:
    """A statement may evaluate its parameters."""
    return ", ".join(f"{k}={v!r}" for k, v in case.params.items() if isinstance(v, str | list))


def _some(names: Sequence[str]) -> str:
    rest = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(
        visible(text), 80, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
    )
