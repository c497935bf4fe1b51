"""`-e wheel:PATH`: the user's own build of torch."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from torchrig.environments import releases
from torchrig.environments.named import Named
from torchrig.environments.requirements import with_requirements
from torchrig.environments.sources.interface import EnvironmentSpec, Source
from torchrig.environments.spec_syntax import ParsedSpec
from torchrig.errors import InputError


def read(parsed: ParsedSpec, _named: Mapping[str, Named]) -> EnvironmentSpec | None:
    if not (path := parsed.after("wheel:")):
        return None
    wheel = Path(os.path.expanduser(path)).absolute()
    try:
        name, version, _, tags = parse_wheel_filename(wheel.name)
    except InvalidWheelFilename as error:
        raise InputError(
            f"wheel: needs a .whl file under the name it was built with: {error}"
        ) from error
    if name != "torch":
        raise InputError(f"wheel: needs a build of torch. Add {wheel.name} through with= instead.")
    minors = [m[1] for tag in tags if (m := re.fullmatch(r"cp3(\d+)", tag.abi))]
    python = f"3.{min(minors)}" if minors else releases.DEFAULT_PYTHON
    spec = EnvironmentSpec(str(version), python=python)
    return with_requirements(spec, [str(wheel), "numpy"], wheel.parent)


SOURCE = Source(read, ("wheel:PATH",))
