"""Temporary folders that a later run removes if their host was killed.

A folder's name says which machine made it, and its host locks it for as long as it lives. A lock
means nothing to another machine that shares the file system, so each looks only at its own.
"""

import fcntl
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from torchrig.hashing import fingerprint

_REMOVING_SECONDS = 2


@contextmanager
def temporary_folder(parent: Path | None = None) -> Iterator[Path]:
    remove_abandoned(parent)
    while True:
        path = Path(tempfile.mkdtemp(prefix=_prefix(), dir=parent))
        # Until it is locked, another run may take it for abandoned.
        with suppress(FileNotFoundError):
            descriptor = os.open(path, os.O_RDONLY)
            with suppress(OSError):  # where nothing can be locked, nothing is removed either
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if path.exists():
                break
            os.close(descriptor)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)
        os.close(descriptor)


@contextmanager
def removed_after_a_kill(folder: Path) -> Iterator[tuple[int, int]]:
    """Gives both ends of a pipe. The folder goes once no process holds the second any more."""
    waiting, lifeline = os.pipe()
    remover = subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _; rm -rf -- "$0"', folder],
        stdin=waiting,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield waiting, lifeline
    finally:
        os.close(lifeline)
        os.close(waiting)
        with suppress(subprocess.TimeoutExpired):
            remover.wait(_REMOVING_SECONDS)


def remove_abandoned(parent: Path | None = None) -> None:
    for path in Path(parent or tempfile.gettempdir()).glob(f"{_prefix()}*"):
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                if os.fstat(descriptor).st_uid == os.geteuid():
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(path, ignore_errors=True)
            finally:
                os.close(descriptor)


def _prefix() -> str:
    return f"torchrig-{fingerprint(_boot())[:12]}-"


def _boot() -> str:
    """Names the running kernel, which keeps the locks. Cloned machines may share a host name."""
    if sys.platform == "linux":
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    return f"{platform.node()} {psutil.boot_time()}"
