"""`-e image:REF`: an existing container image, as it is."""

from collections.abc import Mapping

from torchrig.environments.named import Named
from torchrig.environments.requirements import refuse_requirements
from torchrig.environments.sources.interface import EnvironmentSpec, Source
from torchrig.environments.spec_syntax import ParsedSpec


def read(parsed: ParsedSpec, _named: Mapping[str, Named]) -> EnvironmentSpec | None:
    if not (reference := parsed.after("image:")):
        return None
    refuse_requirements(parsed)
    return EnvironmentSpec(reference.rpartition("/")[2], python="python3", image=reference)


SOURCE = Source(read, ("image:REF",))
