"""The one timing loop."""

from __future__ import annotations

from itertools import repeat
from time import perf_counter_ns
from typing import Callable

# Long enough for Python to specialise its bytecode and for the allocator to find its size.
_WARM_NS = 1_000_000
# TorchScript profiles its first calls, and optimises after them.
COMPILED_WARM_STEPS = 3
# A user's step may hide such calls too. One that is still this slow is simply a slow step.
_SIZING_TRIALS, _SIZING_NS = 4, 500_000_000


def time_block(
    step: Callable[[], object],
    steps: int,
    synchronize: Callable[[], object],
    clock: Callable[[], int] = perf_counter_ns,
) -> int:
    """Nanoseconds for `steps` calls, with the device idle at both ends."""
    loop = repeat(None, steps)
    synchronize()
    start = clock()
    for _ in loop:
        step()
    synchronize()
    return max(1, clock() - start)


def warm_up(
    step: Callable[[], object],
    synchronize: Callable[[], object],
    sure: bool,
    clock: Callable[[], int] = perf_counter_ns,
) -> float:
    """After the first calls, reach the steady state, and return a rough time for one step.

    Only the first round sizes its blocks by that, so only there must it be `sure`.
    """
    trials = _SIZING_TRIALS if sure else 0
    steps, spent, best = 1, 0, float("inf")
    while spent < _WARM_NS or (trials > 0 and spent < _SIZING_NS):
        elapsed = time_block(step, steps, synchronize, clock)
        if elapsed / steps < best / 2 < float("inf"):
            spent = 0  # what came before was still start-up
        best, spent, trials = min(best, elapsed / steps), spent + elapsed, trials - 1
        steps *= 2 if elapsed < _WARM_NS else 1
    return best
