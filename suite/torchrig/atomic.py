"""Write a file whole or not at all, whatever a kill or a full disk interrupts."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

PARTIAL = ".partial"


@contextmanager
def atomic_path(path: Path, *, replace: bool = True) -> Iterator[Path]:
    """A temporary path, which becomes `path` if the block ends without an error.

    Without `replace`, several may write at once, and one who finds `path` there at the end gets
    FileExistsError. With it the temporary name is fixed, so a retry reuses what a kill left.
    """
    partial = path.with_name(path.name + ("" if replace else f".{uuid4().hex}") + PARTIAL)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
        if not replace and path.exists():
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()
