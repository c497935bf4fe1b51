"""Build a case and make its first calls, and say what that cost."""

from __future__ import annotations

from time import perf_counter_ns
from typing import Any

from torchrig.protocol import FirstCall, Start
from torchrig.worker import conditions, fingerprints, graphs, imports, machine
from torchrig.worker.building import Builder
from torchrig.worker.memory import PeakMemory
from torchrig.worker.timing import COMPILED_WARM_STEPS, time_block
from torchrig.workloads import modes

_NOTICED_NS = 50e6


class Starter:
    """Creating one builds the step."""

    def __init__(self, builder: Builder, memory: PeakMemory, converted: bool) -> None:
        self._device, self._memory, self._converted = builder.device, memory, converted
        self._imports = imports.ImportTimer(memory.left_out)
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
        self._compiles = self._converted or graphs.counted() != before
        self._first_ns = first_call_ns
        waited_ns = machine.waited_ns()
        self._early_ns = time_block(step.call, COMPILED_WARM_STEPS, synchronize)
        self._delay_ns = machine.waited_ns() - waited_ns
        return {
            "input_hash": input_hash,
            "first_call_ns": first_call_ns,
            "drifts": False,
            "work": work,
            "costs": {},
            "finite": finite,
            "graphs": graphs.counted(),
        }

    def compile_cost(self, step_ns: float) -> dict[str, float]:
        """What its first calls took beyond steady ones; nothing if it shows no sign of compiling.

        TorchScript, for one, compiles in the second and third call. The figure is `seen` in any
        case, since another arm may compile.
        """
        steady_ns = COMPILED_WARM_STEPS * step_ns
        late_ns = self._early_ns - steady_ns
        beyond_ns = self._converting_ns + self._first_ns - step_ns + late_ns
        cost: dict[str, float] = {"compile": max(0, round(beyond_ns))}
        self.seen["values"].update(cost)
        # Waiting for a core that another program has is no sign of it.
        is_late = late_ns - self._delay_ns > max(_NOTICED_NS, steady_ns)
        return cost if self._compiles or is_late else {}
