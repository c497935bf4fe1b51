"""Users' folders: what is not theirs in one, the hash of `--files`, and an engine's archive."""

import hashlib
import os
import tarfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

from torchrig.environments.wheels import sha256

READ_UP_TO = 2 * 10**9  # bytes; reading a whole data set would take longer than the run
TOOLS = {".git", ".hg", ".tox", ".nox", "__pycache__", "node_modules"}
TOOLS |= {".pytest_cache", ".mypy_cache", ".ruff_cache"}
NOT_THE_USERS = ("pyvenv.cfg", "conda-meta", "bisection.json")  # a folder with one of these
_CHUNK = 1 << 20


def is_own_output(path: Path) -> bool:
    with suppress(OSError):
        return any(os.path.samestat(path.stat(), os.fstat(stream)) for stream in (1, 2))
    return False


def visible_files(folder: Path) -> dict[str, Path]:
    """The readable ones that are not hidden, by their names within it."""
    return {
        name.as_posix(): path
        for path in folder.rglob("*")
        for name in [path.relative_to(folder)]
        if not any(part.startswith((".", "__pycache__")) for part in name.parts)
        and os.path.isfile(path)
        and os.access(path, os.R_OK)
    }


@cache
def folder_hash(folder: Path) -> str:
    """Of its visible files' names, sizes and, unless it is very large, contents."""
    sizes = {name: path.stat().st_size for name, path in visible_files(folder).items()}
    digest, read = hashlib.sha256(), sum(sizes.values()) <= READ_UP_TO
    for name, size in sorted(sizes.items()):
        digest.update(os.fsencode(f"{name}\0{size}\0{sha256(folder / name) if read else ''}\0"))
    return digest.hexdigest()


def archive(folder: Path) -> Iterator[bytes]:
    """Stream a tar of `folder`. The SDK would first write one to disk: 6 GB more for an image."""
    read_end, write_end = os.pipe()

    def public(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid = entry.gid = 0
        entry.mode = 0o755 if entry.mode & 0o100 else 0o644  # whatever the host's umask
        return entry

    def write() -> None:
        with open(write_end, "wb") as sink, tarfile.open(fileobj=sink, mode="w|") as tar:
            tar.add(folder, ".", filter=public)

    with ThreadPoolExecutor(1) as pool, open(read_end, "rb") as source:
        writer = pool.submit(write)
        yield from iter(lambda: source.read(_CHUNK), b"")
        writer.result()
