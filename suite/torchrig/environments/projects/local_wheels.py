"""Wheels of what no index has: the project's own packages, git dependencies and files."""

import json
import zipfile
from collections.abc import Callable
from email import message_from_bytes
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from packaging.utils import parse_wheel_filename

from torchrig.atomic import atomic_path
from torchrig.environments import wheels
from torchrig.environments.context import BuildContext
from torchrig.environments.pins import Pin, local_path
from torchrig.environments.projects import git
from torchrig.environments.projects.copies import Copy, copy_of
from torchrig.environments.projects.project import Project
from torchrig.environments.secrets import without_credentials
from torchrig.environments.temporary import temporary_folder
from torchrig.errors import BuildError, InputError
from torchrig.hashing import fingerprint

_DOWNLOAD_SECONDS = 60  # with no answer


def wheel_of(pin: Pin, copy: Copy, python: str, context: BuildContext) -> Path:
    """Each is built once for the same source."""
    location = str(pin.location)
    if (path := local_path(location)) is None:
        key = without_credentials(location), pin.hashes, python
        return _kept(key, lambda: _fetched(pin, python, context), context)
    if path.is_relative_to(copy.top) and copy.of(path).resolve().is_relative_to(copy.root):
        if copy.of(path).is_dir():
            return _built(copy, path, python, context)
        path = copy.of(path) if copy.of(path).exists() else path
    if path.is_dir():
        with copy_of(Project(path, git.top_of(path)), context) as other:
            return _built(other, path, python, context)
    if not path.exists():
        raise InputError(f"The project requires {path}, and there is nothing there.")
    _require_hash(pin, path)
    return _kept(
        (wheels.sha256(path), path.name, python),
        lambda: wheels.store(path, python, context),
        context,
    )


def pin_of(wheel: Path) -> Pin:
    name, version, *_ = parse_wheel_filename(wheel.name)
    return Pin(name, str(version), (wheel.parent.name,), location=wheel.as_uri())


def requirements_of(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        name = min((n for n in archive.namelist() if n.endswith(".dist-info/METADATA")), key=len)
        return message_from_bytes(archive.read(name)).get_all("Requires-Dist", [])


def _built(copy: Copy, folder: Path, python: str, context: BuildContext) -> Path:
    """A build may read any file of the repository, and take its version from the tags."""
    top = copy.of(copy.top)
    has_commit = (top / ".git").exists()
    described = git.git(top, "describe", "--tags", "--always") if has_commit else None
    files = {str(path.relative_to(copy.top)): each for path, each in copy.hashes.items()}

    def build() -> Path:
        context.say(f"Building {folder.name}{f' at {described}' if copy.project.commit else ''}.")
        return wheels.store(copy.of(folder), python, context, is_clean=True)

    return _kept((files, str(folder.relative_to(copy.top)), described, python), build, context)


def _kept(key: object, make: Callable[[], Path], context: BuildContext) -> Path:
    note = context.folder("builds") / f"{fingerprint(key)}.json"
    with context.exclusive(note.stem):
        if note.exists():
            wheel = context.folder("wheels") / str(json.loads(note.read_text()))
            if wheels.is_kept(wheel, context):
                return wheel
        wheel = make()
        with atomic_path(note) as partial:
            partial.write_text(json.dumps(f"{wheel.parent.name}/{wheel.name}"))
        return wheel


def _fetched(pin: Pin, python: str, context: BuildContext) -> Path:
    address, _, fragment = str(pin.location).partition("#")
    inner = parse_qs(fragment).get("subdirectory", [""])[0]
    if context.offline and "file:" not in address:
        raise BuildError(f"{pin.name} is not in the cache. Run once without --offline.")
    context.say(f"Fetching {pin.name} from {without_credentials(address)}.")
    with temporary_folder(context.folder("projects")) as scratch:
        if address.startswith("git+"):
            repository, _, commit = address.removeprefix("git+").rpartition("@")
            git.fetch(repository, commit, scratch / "clone")
            return wheels.store(scratch / "clone" / inner, python, context, is_clean=True)
        if inner or urlsplit(address).scheme not in ("http", "https"):
            raise InputError(f"torchrig can't install {without_credentials(str(pin.location))}.")
        file = scratch / Path(unquote(urlsplit(address).path)).name
        _download(address, file)
        _require_hash(pin, file)
        return wheels.store(file, python, context)


def _download(address: str, file: Path) -> None:
    import requests

    try:
        with requests.get(address, stream=True, timeout=_DOWNLOAD_SECONDS) as response:
            response.raise_for_status()
            with file.open("wb") as sink:
                sink.writelines(response.iter_content(1 << 20))
    except requests.RequestException as error:
        raise BuildError(without_credentials(f"Could not download {address}: {error}")) from error


def _require_hash(pin: Pin, file: Path) -> None:
    if pin.hashes and wheels.sha256(file) not in pin.hashes:
        raise BuildError(f"{file.name} is not the file that was locked: its hash differs.")
