"""Build a case and make its first calls, and say what that cost."""

from __future__ import annotations

from time import perf_counter_ns
from typing import Any

from torchrig.protocol import FirstCall, Start
from torchrig.worker import conditions, fingerprints, graphs, imports
from torchrig.worker.building import Builder
from torchrig.worker.memory import PeakMemory
from torchrig.worker.timing import COMPILED_WARM_STEPS, time_block
from torchrig.workloads import modes


class Starter:
    """Creating one builds the step. `compiling_ns` covers its first calls too, if it compiles."""

    def __init__(self, builder: Builder, memory: PeakMemory, converted: bool) -> None:
        self._device, self._memory, self._converted = builder.device, memory, converted
        self._imports = imports.ImportTimer(memory.left_out)
        self.compiling_ns: int | None = None
        started = perf_counter_ns()
        with self._imports.watching():
            self.step = builder.step(self._imports.own)
        built = perf_counter_ns()
        self._converting_ns = built - modes.converted_at if converted else 0
        self.seen: Start = {"values": {}, "peak": None, "slow_imports": []}
        own_ns = self._imports.own_ns
        self.seen["values"]["setup_time"] = max(0, built - started - self._converting_ns - own_ns)
        if imports.torch_ns is not None:
            self.seen["values"]["import_time"] = imports.torch_ns + own_ns

    def first_call(self) -> FirstCall:
        step, synchronize = self.step, self._device.synchronize
        with self._memory.left_out():
            input_hash = fingerprints.input_hash(step.inputs)
        conditions.seed()
        outputs: list[Any] = []
        before = graphs.counted()
        with self._imports.watching():
            first_call_ns = time_block(lambda: outputs.append(step.call()), 1, synchronize)
        self.seen["peak"] = self._memory.since_start()
        self.seen["values"].update(self._device.startup_peaks())
        self.seen["slow_imports"] = sorted(self._imports.slow)
        work = dict(step.work)
        if step.traffic:
            work["bytes"] = step.traffic(outputs[0])
        finite = fingerprints.is_finite(outputs.pop())
        if self._converted or graphs.counted() != before:
            early_ns = time_block(step.call, COMPILED_WARM_STEPS, synchronize)
            self.compiling_ns = self._converting_ns + first_call_ns + early_ns
        return {
            "input_hash": input_hash,
            "first_call_ns": first_call_ns,
            "drifts": False,
            "work": work,
            "costs": {},
            "finite": finite,
            "graphs": graphs.counted(),
        }
