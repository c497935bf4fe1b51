"""Four ways to time a GPU. Each drives the one timing loop, and each measures another quantity."""

from __future__ import annotations

import math
import warnings
from functools import partial
from typing import Any, Callable

import torch

from torchrig.worker.devices.cpu import synchronize_gpus
from torchrig.worker.timing import time_block
from torchrig.workloads.interface import Unsupported

Call = Callable[[], object]

_FLUSH_BYTES = 256 << 20  # several times the largest L2 cache
_CYCLES_A_NS = 3  # as fast as a GPU's clock gets, so that a wait is at least as long as asked
_SHARE_CALLS, _SHARE_TRIALS = 16, 3  # few enough launches for the driver's queue to hold them
_SHARE_NS, _SLOWEST_SHARED_NS = 2e6, 100e6


class Wall:
    """What the caller waits for: launches, kernels and the final synchronisation."""

    most_calls = math.inf  # in one block
    own_bytes = 0  # of the GPU's memory, which are not the case's
    times_launches = True

    def __init__(self, device: Any) -> None:
        self._synchronize = synchronize_gpus

    def time(self, call: Call, calls: int) -> int:
        return time_block(call, calls, self._synchronize)


class Events(Wall):
    """The current stream's time from the first launch to the last kernel's end, gaps included."""

    def __init__(self, device: Any) -> None:
        super().__init__(device)
        self._start, self._end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self._running = False

    def time(self, call: Call, calls: int) -> int:
        return time_block(call, calls, self._settle, self._read)

    def _prepare(self) -> None:
        self._synchronize()

    def _settle(self) -> None:
        if self._running:
            self._end.record()
            self._synchronize()
        else:
            self._prepare()

    def _read(self) -> int:
        """As a stopwatch: the first reading starts it, and the second says what has passed."""
        self._running = not self._running
        if self._running:
            self._start.record()
            return 0
        return round(float(self._start.elapsed_time(self._end)) * 1e6)


class ColdCache(Events):
    """Events around each call, after overwriting the L2 cache."""

    most_calls = 32  # a flush takes far longer than a small kernel
    own_bytes = _FLUSH_BYTES

    def __init__(self, device: Any) -> None:
        super().__init__(device)
        self._flush = torch.empty(_FLUSH_BYTES, dtype=torch.int8, device=device)

    def time(self, call: Call, calls: int) -> int:
        once = super().time
        return sum(once(call, 1) for _ in range(calls))

    def _prepare(self) -> None:
        self._flush.zero_()  # not waited for, so that the call is launched while it runs


class Graph(Events):
    """Events around the replay of a graph that holds all of a block's calls."""

    most_calls = 1000
    times_launches = False

    def __init__(self, device: Any) -> None:
        super().__init__(device)
        # The default stream can't be captured, and a backward pass runs on its forward's stream.
        # So the case is built, warmed and captured on this one.
        self._stream = torch.cuda.Stream(device)
        torch.cuda.set_stream(self._stream)
        self._graph: Any = None
        self._calls = 0

    def time(self, call: Call, calls: int) -> int:
        if calls != self._calls:
            self._graph = None  # frees its memory for the next
            self._graph, self._calls = self._capture(call, calls), calls
            self._graph.replay()  # the first one uploads it
        return super().time(self._graph.replay, 1)

    def _capture(self, call: Call, calls: int) -> Any:
        graph = torch.cuda.CUDAGraph()
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            try:
                with torch.cuda.graph(graph, stream=self._stream):
                    for _ in range(calls):
                        call()
            except RuntimeError as error:
                cause = str(error.__context__ or error).partition("\n")[0]
                if "out of memory" in cause:
                    raise RuntimeError(cause) from error
                self._synchronize()  # raises if it is the GPU that has failed
                raise Unsupported(f"the step can't be captured in a CUDA graph: {cause}") from error
        if any("Graph is empty" in str(each.message) for each in heard):
            raise Unsupported("the step launches nothing on the GPU, so its graph is empty")
        return graph


def busy_share(call: Call, call_ns: float, device: Any) -> float | None:
    """The share of a step's wall time that its kernels take, if that can be told.

    The calls are queued behind a wait, so that the GPU then runs them with no gaps. A step that
    itself waits for the GPU can't be queued so.
    """
    if call_ns > _SLOWEST_SHARED_NS:
        return None
    calls = max(1, min(_SHARE_CALLS, int(_SHARE_NS / call_ns)))
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    synchronize = partial(torch.cuda.synchronize, device)
    wall_ns = min(time_block(call, calls, synchronize) for _ in range(_SHARE_TRIALS))
    for _ in range(_SHARE_TRIALS):
        torch.cuda._sleep(int(_CYCLES_A_NS * (2 * wall_ns + _SHARE_NS)))
        start.record()
        for _ in range(calls):
            call()
        end.record()
        queued = not start.query()
        synchronize()
        if queued:
            return min(1.0, float(start.elapsed_time(end)) * 1e6 / wall_ns)
    return None


CLOCKS = {"wall": Wall, "event": Events, "cold_l2": ColdCache, "graph": Graph}
