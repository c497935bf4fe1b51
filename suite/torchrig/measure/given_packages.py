"""The packages that `with` and `bump` name, and the local ones of a lock."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from torchrig.catalog.given_packages import VARIABLE, is_source_of, normal
from torchrig.environments.projects.code_wheel import NAME
from torchrig.environments.spec_syntax import parse_spec


def variables_for(spec_text: str, local: tuple[Path, ...]) -> dict[str, str]:
    """They tell a worker which packages the user's folder must not hide."""
    here = Path.cwd()
    names = {normal(wheel.name.partition("-")[0]) for wheel in local}
    names |= {
        name
        for name in _named_in(spec_text)
        if any(is_source_of(name, folder) for folder in (here, *here.parents))
    }
    names -= {NAME, "torch"}
    return {VARIABLE: ",".join(sorted(names))} if names else {}


def _named_in(spec_text: str) -> Iterator[str]:
    parsed = parse_spec(spec_text or "?")
    for text in (*parsed.requirements, *parsed.every("bump")):
        with suppress(InvalidRequirement):  # a path
            yield normal(Requirement(text).name)
