"""The named pipes through which arms pass the turn to each other. See worker/handover.py."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torchrig.environments.temporary import removed_after_a_kill, temporary_folder
from torchrig.environments.workers import Worker
from torchrig.protocol import TryPipe


class Pipes:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._made: set[str] = set()

    def ring(self, lane: int, arms: int) -> list[str]:
        return [self._pipe(f"{lane}-{place}") for place in range(arms)]

    def reach(self, worker: Worker) -> bool:
        """A remote engine has none of our files, and a virtual machine has them without pipes."""
        try:
            descriptor = os.open(path := self._pipe("trial"), os.O_RDONLY | os.O_NONBLOCK)
        except OSError:  # some file systems have no pipes
            return False
        try:
            worker.ask(TryPipe(path))
            return bool(os.read(descriptor, 1))
        except BlockingIOError:
            return False
        finally:
            os.close(descriptor)

    def _pipe(self, name: str) -> str:
        path = f"{self.folder}/{name}"
        if name not in self._made:
            os.mkfifo(path)
            os.chmod(path, 0o666)
            self._made.add(name)
        return path


@contextmanager
def open_pipes() -> Iterator[Pipes]:
    """A container's user may be another, so it is the folder around them that keeps others out."""
    with temporary_folder() as private, removed_after_a_kill(private):
        (folder := private / "pipes").mkdir()
        folder.chmod(0o755)
        yield Pipes(folder)
