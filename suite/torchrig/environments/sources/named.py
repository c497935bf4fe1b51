"""`-e NAME`: an entry of an environments file."""

from collections.abc import Mapping

from torchrig.environments.named import Named
from torchrig.environments.requirements import with_requirements
from torchrig.environments.sources.interface import EnvironmentSpec, Source
from torchrig.environments.spec_syntax import ParsedSpec


def read(parsed: ParsedSpec, named: Mapping[str, Named]) -> EnvironmentSpec | None:
    entry = named.get(parsed.source)
    if entry is None:
        return None
    spec = EnvironmentSpec(entry.name, "", entry.target, entry.python, entry.variables, named=entry)
    return with_requirements(spec, entry.requirements, entry.folder)


SOURCE = Source(read)
