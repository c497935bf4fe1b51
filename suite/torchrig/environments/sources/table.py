"""Every source, in the order in which they are asked."""

from collections.abc import Mapping

from torchrig.environments.named import Named
from torchrig.environments.secrets import without_credentials
from torchrig.environments.sources import image, interpreter, named, project, release, wheel
from torchrig.environments.sources.interface import EnvironmentSpec
from torchrig.environments.spec_syntax import ParsedSpec
from torchrig.errors import unknown

# A name in the user's file comes first, so it may look like a release.
SOURCES = [
    named.SOURCE,
    release.SOURCE,
    interpreter.SOURCE,
    wheel.SOURCE,
    image.SOURCE,
    project.SOURCE,
]


def read_source(parsed: ParsedSpec, names: Mapping[str, Named]) -> EnvironmentSpec:
    for source in SOURCES:
        if spec := source.read(parsed, names):
            return spec
    choices = [*names, *(form for source in SOURCES for form in source.forms)]
    raise unknown("environment", without_credentials(parsed.source), choices)
