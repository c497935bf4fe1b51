"""Have uv resolve requirements for one platform, and read what it chose."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from torchrig.environments.context import BuildContext
from torchrig.environments.pins import (
    Index,
    Pin,
    Platform,
    entries_of,
    local_path,
    origin_of,
    pins_of,
)
from torchrig.environments.secrets import without_credentials
from torchrig.environments.temporary import temporary_folder
from torchrig.errors import BuildError, InputError

# A line of uv's output that has a path and no name.
_PATH = re.compile(
    r"(?:-e )?((?:file:|[\w.~-]*/|\.|\S+\.whl).*?)(?:\[.*\])?(?: ;.*| \\|\s+#.*)?$", re.M
)


class ConflictError(InputError):
    """No set of releases satisfies the requirements. uv's words name those that conflict."""


class Resolved(NamedTuple):
    """`needed_by` has, for each package, those that require it."""

    pins: list[Pin]
    needed_by: dict[str, set[str]]


def compiled(
    doing: str,
    arguments: Sequence[str | Path],
    folder: Path,
    indexes: Sequence[Index],
    target: Platform,
    context: BuildContext,
    preferred: Iterable[Pin] = (),
) -> Resolved:
    """A package from none of `indexes` is taken to be from the usual one."""
    with temporary_folder() as scratch:
        output = scratch / "out.txt"
        output.write_text("".join(f"{pin.name}=={pin.version}\n" for pin in preferred))
        try:
            context.uv(
                doing,
                *("pip", "compile", *arguments, "--output-file", output, "--generate-hashes"),
                *("--no-header", "--emit-index-annotation", "--annotation-style", "line"),
                *("--python", sys.executable, *target.flags()),
                folder=folder,
            )
        except BuildError as error:
            if "No solution found" in str(error) and not context.offline:
                raise ConflictError(str(error)) from error
            if re.search("(Couldn't|Failed to) parse|Unexpected|File not found", str(error)):
                raise InputError(str(error)) from error
            raise
        text = output.read_text()
    resolved = Resolved([], {})
    for entry in entries_of(text):
        if path := re.match(_PATH, entry):
            resolved.pins.append(Pin("", location=_absolute(path[1], folder)))
        elif not (entry.startswith(("#", "--")) or pins_of(entry.removeprefix("-e "), target)):
            raise InputError(f"torchrig can't install {without_credentials(entry.split()[0])}.")
        for pin in pins_of(entry.removeprefix("-e "), target).values():
            if pin.location:
                resolved.pins.append(replace(pin, location=_absolute(pin.location, folder)))
            else:
                resolved.pins.append(replace(pin, origin=_origin(entry, indexes)))
            via = re.search(r"# via (.*)", entry)
            resolved.needed_by[pin.name] = {*(via[1].split(", ") if via else ())}
    return resolved


def _absolute(location: str, folder: Path) -> str:
    path = local_path(location)
    return os.path.normpath(folder / path) if path else location


def _origin(entry: str, indexes: Sequence[Index]) -> str | None:
    """A folder may be named by its place in a copy, which ends with its real path."""
    found = re.search(r"# from (.*\S)", entry)
    origin = origin_of(found[1]) if found else None
    known = filter(None, (origin_of(each.address) for each in indexes))
    return next((each for each in known if (origin or "").endswith(each)), None)
