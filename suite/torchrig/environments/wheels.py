"""Local packages, as wheels in the cache that a lock can pin by hash."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from torchrig.atomic import atomic_path
from torchrig.environments import usage
from torchrig.environments.context import BuildContext
from torchrig.environments.temporary import temporary_folder
from torchrig.errors import InputError

# A lock names a local wheel under this, in place of a path on this machine.
PLACEHOLDER = "${TORCHRIG_WHEELS}"
_EPOCH = "315532800"  # fixed file dates: the same source then gives the same hash


def sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def store(package: Path, python: str, context: BuildContext, is_clean: bool = False) -> Path:
    """The wheel of `package`, at wheels/<its hash>/<its name>. A fresh copy `is_clean`."""
    with temporary_folder(context.folder("wheels")) as scratch:
        wheel = package
        if package.suffix != ".whl":
            # A folder goes through an sdist, so that stale files in its build/ stay out.
            context.uv(
                f"build {package}",
                *("build", package, "--python", python, "--out-dir", scratch),
                *["--wheel"] * (is_clean or package.is_file()),
                variables={"SOURCE_DATE_EPOCH": _EPOCH},
            )
            wheel = next(scratch.glob("*.whl"))
        stored = context.folder("wheels") / sha256(wheel) / wheel.name
        if not is_kept(stored, context):
            with suppress(FileExistsError), atomic_path(stored, replace=False) as partial:
                shutil.copy(wheel, partial)
    return stored


def is_kept(wheel: Path, context: BuildContext) -> bool:
    """If so, it stays while this process lives."""
    usage.use(wheel.parent.name, context)
    return wheel.exists()


def requirement(wheel: Path) -> str:
    try:
        name = parse_wheel_filename(wheel.name)[0]
    except InvalidWheelFilename as error:
        raise InputError(f"A wheel must keep the name it was built with: {error}") from error
    return f"{name} @ {wheel.as_uri()}"


def hide_location(text: str, context: BuildContext) -> str:
    return text.replace(context.folder("wheels").as_uri(), PLACEHOLDER)


def restore_location(lock: str, context: BuildContext) -> str:
    return lock.replace(PLACEHOLDER, context.folder("wheels").as_uri())
