"""What a child holds still: its allocator, seeds, threads, cores, observers and compile cache."""

from __future__ import annotations

import ctypes
import os
import random
import signal
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import torch

from torchrig.worker import machine
from torchrig.workloads.interface import Unsupported

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_PERTURB = -1, -3, -6
_PR_SET_PDEATHSIG = 1
_GRAIN = 1 << 15  # elements that torch gives each thread, at the least

if "numpy" in sys.modules:
    import_module("numpy.random")  # loaded on first use, which would be too late to seed it


def seed(number: int = 0) -> None:
    """The same in every run, so that results from different runs saw the same data."""
    torch.random.manual_seed(number)  # without the wrapper that dynamo puts on torch.manual_seed
    random.seed(number)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(number)


def become_expendable() -> None:
    """Die with the parent, even while stopped, and ahead of it when memory runs out."""
    if sys.platform == "linux":
        _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")


def fix_allocator() -> bool:
    """Stop glibc from handing memory back between steps. False where there is no glibc.

    With the stock thresholds, whether a large result faults its pages in anew on every step
    depends on the process's history, and can change an operator's time tenfold.
    """
    if not hasattr(_LIBC, "mallopt"):
        return False
    return bool(
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20) and _LIBC.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
    )


def fill_new_memory(byte: int) -> None:
    """Where there is glibc."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_PERTURB, byte ^ 0xFF)


def stop_filling_memory() -> None:
    fill_new_memory(0xFF)  # which is glibc's 0, for off


def shift_heap(count: int) -> None:
    """Leak small blocks, so that later ones have other addresses and other neighbours.

    Filling misses the allocator's own pointers in a freed block, which every fork has alike.
    """
    for size in range(24, 1033, 16):
        for _ in range(count):
            _LIBC.malloc(size)


def use_compile_cache(folder: str) -> None:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
    os.environ["TRITON_CACHE_DIR"] = os.path.join(folder, "triton")


def set_record_function(setting: str | float) -> None:
    """`off`, or on with one empty global observer that sees that share of the operators."""
    if setting == "stock":
        return
    if not hasattr(torch.autograd, "_set_empty_test_observer"):
        raise Unsupported(f"torch {torch.__version__} has no switch for RecordFunction")
    torch.autograd._enable_record_function(setting != "off")
    if setting != "off":
        torch.autograd._set_empty_test_observer(True, setting)


class Threads:
    """Sets torch's thread count, and keeps each thread on a core of its own."""

    def __init__(self, asked: int | str, pinned: bool, instances: int) -> None:
        self._cores, self._physical = machine.cores()
        self.count = max(1, self._physical // instances) if asked == "all" else int(asked)
        self._pinned = pinned and sys.platform == "linux"
        self.pool: list[int] = []
        torch.set_num_threads(self.count)
        if self._pinned and self.count > 1:
            before = set(os.listdir("/proc/self/task"))
            torch.ones(2 * _GRAIN * self.count, dtype=torch.int8)  # starts the OpenMP pool
            self.pool = sorted(map(int, set(os.listdir("/proc/self/task")) - before))

    def pin(self, place: int) -> None:
        """Blocks are timed in place 0. Arms that are built at the same time use the next ones.

        So do an arm's further instances.
        """
        if not self._pinned:
            return
        spare_first = self.count < self._physical  # the first core takes most interrupts
        start = spare_first + place * self.count
        cores = [self._cores[(start + index) % len(self._cores)] for index in range(self.count)]
        os.sched_setaffinity(0, cores[:1])
        for thread, core in zip(self.pool, cores[1:]):
            with suppress(ProcessLookupError):  # OpenMP ends threads when a team shrinks
                os.sched_setaffinity(thread, [core])
        # The main thread stays where it is, but threads that it starts inherit all the cores.
        os.sched_setaffinity(0, cores)
