"""A program's own copy of the user's folder, made from the archives that the host has sent."""

from __future__ import annotations

import os
import shutil
import tarfile
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from torchrig.catalog.programs import UNTOUCHED, folder_archive
from torchrig.workloads import given_packages, project_code

_MOST_LINKS = 5000  # past these, a folder of data is linked whole, which is quicker


class Workspace:
    """`folder` is where the program starts. All that it writes is under `home`."""

    def __init__(self, home: str | Path) -> None:
        self.home = Path(home).resolve()
        self.folder, self.temporary = self.home / "folder", self.home / "tmp"
        self._linked: dict[Path, float] = {}  # the user's own files, and when each last changed

    @classmethod
    def new(cls, scratch: str, files: str, code: str) -> Workspace:
        """`code` names the folder among the `files` that the host has sent."""
        made = cls(tempfile.mkdtemp(dir=scratch))
        made.folder.mkdir()
        made.temporary.mkdir()
        made.unpack(Path(files, folder_archive(code)))
        for path in (*project_code.put_into(made.folder), *given_packages.put_into(made.folder)):
            os.utime(path, (UNTOUCHED, UNTOUCHED))
        return made

    @classmethod
    def kept(cls, scratch: str, files: str, code: str, place: str) -> Workspace:
        """The same one for every call with that `place`. Another lane may be making it too."""
        if not os.path.exists(place):
            made = cls.new(scratch, files, code)
            os.makedirs(os.path.dirname(place), exist_ok=True)
            with suppress(OSError):
                made.home.rename(place)
            made.remove()
        return cls(place)

    def unpack(self, archive: Path) -> None:
        """A link stands for data that is not to be copied."""
        with tarfile.open(archive) as tar:
            for member in tar:
                path = self.folder / member.name
                if member.issym():
                    for each in _link(Path(member.linkname), path):
                        self._linked[each] = each.stat().st_mtime
                elif member.isdir():
                    path.mkdir(parents=True, exist_ok=True)
                elif source := tar.extractfile(member):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.unlink(missing_ok=True)  # or a link would lead the write to the original
                    with path.open("wb") as copy:
                        shutil.copyfileobj(source, copy)
                    path.chmod(member.mode)
                    os.utime(path, (UNTOUCHED, UNTOUCHED))

    def spoilt_data(self) -> list[Path]:
        """Outside a container, nothing keeps a program from writing through a link."""
        return [path for path, time in self._linked.items() if path.stat().st_mtime != time]

    def is_written(self, path: Path) -> bool:
        """Whether it is a file that the program made or changed."""
        real = path.resolve()
        return real.is_file() and self.folder in real.parents and real.stat().st_mtime != UNTOUCHED

    def written(self, under: Path) -> Iterator[Path]:
        for parent, folders, names in os.walk(under):
            folders[:] = sorted(name for name in folders if name != "__pycache__")
            yield from filter(self.is_written, (Path(parent, name) for name in sorted(names)))

    def pack_written(self, archive: Path) -> int:
        """Returns how many files that is."""
        paths = list(self.written(self.folder))
        with tarfile.open(archive, "w", dereference=True) as tar:
            for path in paths:
                tar.add(path, str(path.relative_to(self.folder)))
        return len(paths)

    def remove(self) -> None:
        shutil.rmtree(self.home, ignore_errors=True)


def _link(source: Path, place: Path) -> Iterator[Path]:
    """File by file, so that what a program adds to a folder of data stays in its own copy.

    Gives what it has linked to.
    """
    waiting, links = deque([(source, place)]), 0
    while waiting:
        source, place = waiting.popleft()
        names = os.listdir(source) if source.is_dir() and os.access(source, os.R_OK) else None
        if names is not None and links + len(names) <= _MOST_LINKS:
            place.mkdir(parents=True, exist_ok=True)
            links += len(names)
            waiting += [(source / n, place / n) for n in sorted(names) if n != "__pycache__"]
        elif not os.path.lexists(place):
            place.parent.mkdir(parents=True, exist_ok=True)
            place.symlink_to(source)
            if source.exists():
                yield source
