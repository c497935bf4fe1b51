"""One long run of a step, in slices: each step's time, and the memory after each slice."""

from __future__ import annotations

import gc
import os
import time
from itertools import repeat
from time import perf_counter_ns
from typing import Callable

from torchrig.protocol import Held, Sustain, Sustained
from torchrig.worker import graphs, heap, machine, process_tree
from torchrig.worker.background import Background
from torchrig.worker.devices.cpu import Cpu
from torchrig.worker.memory import return_free_pages

# Asking how long a step waited for its core takes some µs, and a shorter one can't have waited.
_MAY_HAVE_WAITED_NS = 500_000


class SustainedRun:
    def __init__(self, step: Callable[[], object], device: Cpu, background: Background) -> None:
        self._pool = background.pool
        self._step, self._device, self._background = step, device, background
        self._collector = "frozen"

    def go_on(self, request: Sustain) -> Sustained:
        self._set_collector(request.collector)
        self._background.look()
        self._background.wait()
        collections, others_ns = _full_collections(), self._others_ns()
        times, waits = self._time_each(request.steps, request.most_ns)
        left_ns = self._background.wait_for_all(undisturbed=True)
        if self._background.endless:
            raise RuntimeError(
                "a thread or process of the case never comes to rest, so its work can't be counted"
            )
        return {
            "status": "ok",
            "steps_ns": times,
            "waits_ns": waits,
            "background_ns": left_ns,
            "others_ns": max(0, self._others_ns() - others_ns),
            "collected": _full_collections() > collections,
            "graphs": graphs.counted(),
            "held": self._held(),
        }

    def _set_collector(self, wanted: str) -> None:
        if wanted == self._collector:
            return
        self._collector = wanted
        if wanted == "thawed":
            gc.unfreeze()
            gc.collect()  # copies the parent's pages, and tells the collector how large the heap is
        else:
            gc.freeze()

    def _time_each(self, steps: int, most_ns: float) -> tuple[list[int], list[int]]:
        step, synchronize, clock = self._step, self._device.synchronize, perf_counter_ns
        times: list[int] = []
        waits = [0] * steps
        synchronize()
        waited = self._waited_ns()
        last = clock()
        deadline = last + most_ns
        for _ in repeat(None, steps):
            step()
            synchronize()
            now = clock()
            times.append(now - last)
            if now - last > _MAY_HAVE_WAITED_NS:
                before, waited = waited, self._waited_ns()
                asking_ns = clock() - now  # a wait in this time was not the step's
                longest = max(new - old for old, new in zip(before, waited)) - asking_ns
                waits[len(times) - 1] = max(0, min(longest, now - last - 1))
                if asking_ns > _MAY_HAVE_WAITED_NS:
                    waited = self._waited_ns()
                now = clock()
            if now > deadline:
                break
            last = now
        return times, waits[: len(times)]

    def _waited_ns(self) -> list[int]:
        """An operator ends only when every thread of the pool has had its core."""
        return [machine.waited_ns(), *(machine.scheduled_ns(task)[1] for task in self._pool)]

    def _others_ns(self) -> int:
        """The CPU time of all that the case runs beside the pool. Threads may count twice."""
        pooled = sum(machine.scheduled_ns(task)[0] for task in self._pool)
        threads = time.process_time_ns() - time.thread_time_ns() - pooled
        return threads + self._background.cpu_ns() + round(sum(os.times()[2:4]) * 1e9)

    def _held(self) -> Held:
        if self._collector == "emptied":
            if gc.isenabled():  # or its garbage really stays
                gc.collect()
            return_free_pages()
        own = process_tree.resident() or 0
        return {
            "allocated": heap.allocated(),
            "resident": own + process_tree.added_by_descendants(os.getpid()),
            "device": self._device.allocated(),
        }


def _full_collections() -> int:
    return int(gc.get_stats()[-1]["collections"])
