"""The host memory that a case takes, as the kernel counts it. Only Linux can say."""

from __future__ import annotations

import ctypes
import gc
import re
from pathlib import Path
from typing import Callable

_LIBC = ctypes.CDLL(None)
_RESET_PEAK = "5"


class PeakMemory:
    """Counts from when it is made, so that the interpreter and torch itself are left out."""

    def __init__(self) -> None:
        _trim()
        self._before = _resident("VmRSS")

    def during(self, call: Callable[[], object]) -> int | None:
        """The most that is resident during `call`: what the case holds, and what a step adds."""
        _trim()  # or what building has freed would count
        try:
            Path("/proc/self/clear_refs").write_text(_RESET_PEAK)
        except OSError:
            return None
        call()
        peak = _resident("VmHWM")
        return None if peak is None or self._before is None else max(0, peak - self._before)


def _trim() -> None:
    gc.collect()
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


def _resident(field: str) -> int | None:
    """Less the pages of files, which are mostly libraries' code and which the kernel can drop."""
    try:
        status = Path("/proc/self/status").read_bytes()
        sizes = dict(re.findall(rb"(\w+):\s+(\d+) kB", status))
        return (int(sizes[field.encode()]) - int(sizes[b"RssFile"])) * 1024
    except (OSError, KeyError):
        return None
