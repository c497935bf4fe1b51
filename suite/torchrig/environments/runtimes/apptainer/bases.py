"""A base, named by a reference, an image file or a folder, as a folder with a hash.

An image is unpacked once. Mounted, it would need FUSE or a setuid Apptainer, and FUSE would
decompress on the cores that are being measured.
"""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from torchrig.atomic import atomic_path
from torchrig.environments.context import BuildContext, require_disk
from torchrig.environments.runtimes.apptainer import program
from torchrig.environments.runtimes.references import looks_like_path
from torchrig.environments.secrets import without_credentials
from torchrig.environments.wheels import sha256
from torchrig.errors import BuildError, InputError
from torchrig.hashing import fingerprint

BASES = "apptainer/bases"
_ARCHIVE = re.compile(r"((?:docker|oci)-archive:)(.+)")
# Its magic number, a known compression at byte 20, and version 4.0 at byte 28.
_SQUASHFS = re.compile(rb"hsqs.{16}[\x01-\x06]\0.{6}\x04\0\0\0", re.DOTALL)
_TRANSPORT = re.compile(r"\w+://|docker-daemon:")
# What a container doesn't see of its base, and where Apptainer writes the date of unpacking.
_NOT_HASHED = {"dev", "proc", "sys", "tmp", ".singularity.d/labels.json"}


@dataclass(frozen=True)
class Base:
    """`name` finds it again from any folder."""

    name: str
    root: Path
    digest: str


def find_base(text: str, context: BuildContext) -> Base:
    """A file or folder of that name comes before a registry's image."""
    if archive := _ARCHIVE.fullmatch(text):
        return _from_file(archive[1], _existing(archive[2]), context)
    if looks_like_path(text) or os.path.exists(text):
        path = _existing(text)
        return _from_folder(path, context) if path.is_dir() else _from_file("", path, context)
    source = text if _TRANSPORT.match(text) else f"docker://{text}"
    root = _unpacked(source, fingerprint(source), context, pulls="://" in source)
    return Base(without_credentials(text), root, _folder_digest(root, context))


def _existing(text: str) -> Path:
    path = Path(os.path.expanduser(text))
    if not os.access(path, os.R_OK):
        raise InputError(
            f"There is no image file or folder to read at '{text}'. "
            "Check the path, or name another base with --base-image."
        )
    return path.resolve()


def _from_folder(path: Path, context: BuildContext) -> Base:
    if path == Path("/") or not os.path.lexists(path / "bin/sh"):
        raise InputError(
            f"{path} is not the root folder of an image, as `apptainer build --sandbox` makes one."
        )
    return Base(str(path), path, _folder_digest(path, context))


def _from_file(transport: str, path: Path, context: BuildContext) -> Base:
    # Apptainer would take any other file for a definition, and run the commands in it.
    if not path.is_file() or not (transport or _is_image(path)):
        raise InputError(
            f"{path} is not a SIF or SquashFS image. "
            "Name what `docker save` wrote as docker-archive:PATH."
        )
    digest = _remembered(path, [_marks(path.stat())], lambda: sha256(path), context)
    name = f"{transport}{path}"
    return Base(name, _unpacked(name, fingerprint(digest), context, pulls=False), digest)


def _is_image(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(41)
    return bool(_SQUASHFS.match(head)) or head[32:] == b"SIF_MAGIC"


def _unpacked(source: str, key: str, context: BuildContext, pulls: bool) -> Path:
    folder, shown = context.folder(BASES) / key, without_credentials(source)
    root, ready, work = folder / "root", folder / "ready", folder / "work"
    with context.exclusive(key):
        if ready.exists():
            return root
        if pulls and context.offline:
            raise BuildError(f"The cache has no {shown}, and --offline forbids pulling it.")
        shutil.rmtree(folder, ignore_errors=True)
        require_disk(folder.parent, "")
        context.say(f"{'Pulling' if pulls else 'Unpacking'} {shown}.")
        try:
            work.mkdir(parents=True)
            options = "--sandbox", "--fix-perms", "--disable-cache"  # a home's quota is small
            program.call(
                f"get {shown} (--base-image names another base)",
                program.command("build", *options, str(root), source),
                {**os.environ, "APPTAINER_TMPDIR": str(work)},
            )
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        shutil.rmtree(work, ignore_errors=True)
        ready.touch()
    return root


def _folder_digest(root: Path, context: BuildContext) -> str:
    """Of its names, links and contents, so that a copy has the same."""
    entries = sorted(_entries(root, ""))

    def compute() -> str:
        digest = hashlib.sha256()
        for name, status in entries:
            path, content = root / name, str(status.st_size)  # of a file that is root's secret
            if stat.S_ISLNK(status.st_mode):
                content = f"-> {os.readlink(path)}"
            elif stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK):
                content = sha256(path)
            digest.update(os.fsencode(f"{name}\0{content}\0"))
        return digest.hexdigest()

    return _remembered(root, [(name, _marks(each)) for name, each in entries], compute, context)


def _entries(root: Path, within: str) -> Iterator[tuple[str, os.stat_result]]:
    for entry in os.scandir(root / within):
        if (name := within + entry.name) in _NOT_HASHED:
            continue
        if not entry.is_dir(follow_symlinks=False):
            yield name, entry.stat(follow_symlinks=False)
        elif os.access(entry, os.R_OK | os.X_OK):
            yield from _entries(root, f"{name}/")


def _marks(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _remembered(
    path: Path, marks: object, compute: Callable[[], str], context: BuildContext
) -> str:
    """A base is gigabytes on a shared disk, so it is read again only when it has changed."""
    key = fingerprint(str(path), marks)
    note = context.folder("apptainer/digests") / key
    with context.exclusive(key):
        if not note.exists():
            with atomic_path(note) as partial:
                partial.write_text(f"sha256:{compute()}")
    return note.read_text()
