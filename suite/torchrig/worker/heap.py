"""The bytes that are allocated and not yet freed. Unlike resident pages, they show a small leak."""

from __future__ import annotations

import ctypes
import os
import re
import sys
import tempfile

_LIBC = ctypes.CDLL(None)
_FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"


class _MallocInfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in _FIELDS.split()]


def allocated() -> int:
    return _by_malloc() + _by_python()


def _by_malloc() -> int:
    """With glibc 2.33 or later. Elsewhere only resident pages show a leak."""
    if not hasattr(_LIBC, "mallinfo2"):
        return 0
    _LIBC.mallinfo2.restype = _MallocInfo
    info = _LIBC.mallinfo2()
    return int(info.uordblks + info.hblkhd)


def _by_python() -> int:
    """Small objects have an allocator of their own, which reports only to standard error."""
    with tempfile.TemporaryFile() as report:
        kept = os.dup(2)
        try:
            os.dup2(report.fileno(), 2)
            sys._debugmallocstats()
        finally:
            os.dup2(kept, 2)
            os.close(kept)
        report.seek(0)
        found = re.search(rb"bytes in allocated blocks\s*=\s*([\d,]+)", report.read())
    return int(found[1].replace(b",", b"")) if found else 0
