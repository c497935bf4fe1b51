"""Which parts of the cache are in use, by any process, and when each last was."""

import atexit
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from torchrig.environments.context import BuildContext

_held: dict[Path, int] = {}


def use(key: str, context: BuildContext) -> None:
    """From now until this process ends. Call it before looking whether the thing is there."""
    path = _path(key, context)
    if path not in _held:
        _held[path] = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        with suppress(OSError):  # where nothing can be locked, nothing is evicted either
            fcntl.flock(_held[path], fcntl.LOCK_SH)
        atexit.register(release, key, context)
    os.utime(_held[path])


def release(key: str, context: BuildContext) -> None:
    if (descriptor := _held.pop(context.cache / "used" / key, None)) is not None:
        os.utime(descriptor)
        os.close(descriptor)


def last_used(key: str, context: BuildContext) -> float | None:
    path = _path(key, context)
    return path.stat().st_mtime if path.exists() else None


@contextmanager
def locked(key: str, context: BuildContext, alone: bool) -> Iterator[bool]:
    """Gives whether it could be had at once. To have it `alone`, nobody may be using it."""
    descriptor = os.open(_path(key, context), os.O_RDWR | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            is_ours = True
        except OSError:
            is_ours = False
        yield is_ours
    finally:
        os.close(descriptor)


def _path(key: str, context: BuildContext) -> Path:
    return context.folder("used") / key
