"""`-e 2.13.0`: a release of torch, with the packages that go with it."""

import re
from collections.abc import Mapping

from torchrig.environments import releases
from torchrig.environments.named import Named
from torchrig.environments.sources.interface import EnvironmentSpec, Source
from torchrig.environments.spec_syntax import ParsedSpec


def read(parsed: ParsedSpec, _named: Mapping[str, Named]) -> EnvironmentSpec | None:
    text = parsed.source
    if releases.is_release(text):
        return EnvironmentSpec(text, release=text, requirements=releases.requirements_for(text))
    if re.match(r"v?\d", text):
        raise releases.unknown_release(text)
    return None


SOURCE = Source(read)
