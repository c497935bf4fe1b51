"""The host memory that a case's own process takes, as the kernel counts it. Only Linux can say."""

from __future__ import annotations

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Callable

from torchrig.protocol import Peak
from torchrig.worker.process_tree import resident

_LIBC = ctypes.CDLL(None)
_RESET_PEAK = "5"


class PeakMemory:
    """Counts from when it is made, so that the interpreter and torch itself are left out."""

    def __init__(self, wanted: bool = True) -> None:
        if wanted:
            _trim()
        self._before = resident() if wanted else None
        self._known = self._before is not None and _reset_peak()
        self._left_out = self._so_far = 0

    def since_start(self) -> Peak | None:
        """The most that has been resident, but for the parts that were left out."""
        if not self._known or self._before is None:
            return None
        before = self._before + self._left_out
        self._so_far = max(self._so_far, (resident(field="VmHWM") or 0) - before)
        return {"bytes": self._so_far, "above": before}

    @contextmanager
    def left_out(self) -> Iterator[None]:
        """Neither the peak in this block nor what it keeps will count in `since_start`."""
        if not self._known:
            yield
            return
        self.since_start()
        before = resident() or 0
        try:
            yield
        finally:
            self._left_out += max(0, (resident() or 0) - before)
            _reset_peak()

    def during(self, call: Callable[[], object]) -> Peak | None:
        """The most that is resident during `call`: what the case holds, and what a step adds."""
        if not self._known or self._before is None:
            return None
        _trim()  # or what building has freed would count
        _reset_peak()
        call()
        peak = (resident(field="VmHWM") or 0) - self._before
        return {"bytes": max(0, peak), "above": self._before}


def return_free_pages() -> None:
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


def _trim() -> None:
    gc.collect()
    return_free_pages()


def _reset_peak() -> bool:
    try:
        Path("/proc/self/clear_refs").write_text(_RESET_PEAK)
    except OSError:
        return False
    return True
