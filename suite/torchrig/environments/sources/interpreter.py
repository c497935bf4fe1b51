"""`-e python:PATH` and `-e current`: an interpreter of this machine, as it is."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from torchrig.environments.named import Named
from torchrig.environments.requirements import refuse_requirements
from torchrig.environments.sources.interface import EnvironmentSpec, Source
from torchrig.environments.spec_syntax import ParsedSpec
from torchrig.errors import InputError


def read(parsed: ParsedSpec, _named: Mapping[str, Named]) -> EnvironmentSpec | None:
    if parsed.source == "current":
        label, path = parsed.source, Path(sys.executable)
    elif name := parsed.after("python:"):
        path = Path(find_python(name))
        venv = path.parent.parent
        label = venv.name if (venv / "pyvenv.cfg").exists() else path.name
    else:
        return None
    refuse_requirements(parsed)
    if "python" in parsed.keys:
        raise InputError(f"'{parsed.source}' is an interpreter already. Leave out the key python.")
    return EnvironmentSpec(label, interpreter=str(path))


def find_python(name: str) -> str:
    """Links are kept: following a venv's would leave the venv."""
    found = shutil.which(os.path.expanduser(name))
    if found is None:
        raise InputError(f"There is no Python at '{name}'. Give the path of the program itself.")
    return os.path.abspath(found)


SOURCE = Source(read, ("current", "python:PATH"))
