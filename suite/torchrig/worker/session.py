"""Inside a child: build one case, then time blocks of it on request."""

from __future__ import annotations

import resource
import sys
from importlib import import_module
from time import perf_counter_ns
from typing import Any

import torch

from torchrig import protocol
from torchrig.worker import conditions, digests, profiling
from torchrig.worker.devices import DEVICES
from torchrig.worker.failures import Failed
from torchrig.worker.memory import PeakMemory
from torchrig.worker.timing import COMPILED_WARM_STEPS, time_block, warm_up
from torchrig.workloads import modes
from torchrig.workloads.inputs import random_state
from torchrig.workloads.interface import Request

# Slow imports that torch makes on first use and that are safe before a fork. Once a case has
# needed one, the parent loads it.
_PRELOADABLE = ("torch.fx.experimental.symbolic_shapes", "torch._dynamo", "torchvision")


class Session:
    def open(self, request: protocol.Open) -> protocol.Opened:
        build = self._build = request.build
        options, axes = build["options"], build["axes"]
        for module in build["imports"]:  # before memory is counted, where the parent lacks one
            import_module(module)
        lacking = [module for module in _PRELOADABLE if module not in sys.modules]
        device = self._device = DEVICES[build["target"]](options)
        fixed = request.allocator == "fixed" and conditions.fix_allocator()
        conditions.use_compile_cache(build["compile_cache"])
        self._threads = conditions.Threads(axes["threads"], device.pinned, options["instances"])
        self._threads.pin(request.lane + device.rank)
        self._padding = bytearray(request.padding)
        conditions.set_record_function(axes.get("record_function", "stock"))
        self._peak_memory = PeakMemory()
        conditions.seed()
        step = self._step = device.build(
            Request(
                *(build["definition"], build["params"], axes, device.handle),
                name=(build["arm"], build["case"]),
                cache=build["compile_cache"],
                files=build["files"],
            )
        )
        if options.get("compile_only"):
            costs = device.costs(step, 0)
            raise Failed({"status": "missing", "reason": "compiled only", "costs": costs})
        compiled = axes.get("mode", "eager") != "eager"
        starting_ns = perf_counter_ns() - modes.converted_at
        first = self._first_call() if request.inspect else None
        if compiled and first:
            early_ns = time_block(step.call, COMPILED_WARM_STEPS, device.synchronize)
            starting_ns += first["first_call_ns"] + early_ns
        for _ in range(request.warm_calls):
            step.call()
        wall_ns = warm_up(
            step.call,
            device.synchronize,
            first_call_made=request.inspect,
            compiled=compiled and not request.inspect,
        )
        self._device_peaks = device.peaks(step)
        if first:
            first["drifts"] = digests.input_hash(step.inputs) != first["input_hash"]
            first["costs"] = device.costs(step, wall_ns)
            if compiled:
                work_ns = (1 + COMPILED_WARM_STEPS) * wall_ns
                first["costs"]["compile"] = max(0, round(starting_ns - work_ns))
        call_ns, block_ns = device.block_size(step, wall_ns)
        seen: protocol.Conditions = {
            "step_ns": call_ns / step.repeats,
            "repeats": step.repeats,
            "block_ns": block_ns,
            "timing": options["timing"],
            "rank": device.rank,
            "instances": options["instances"],
            "devices": device.count(),
            "allocator": "fixed" if fixed else "stock",
            "rebuilds": device.rebuilds,
            "threads": torch.get_num_threads(),
            "threads_asked": self._threads.count,
            "loaded": [module for module in lacking if module in sys.modules],
        }
        return {"status": "ok", "conditions": seen, "first_call": first}

    def _first_call(self) -> protocol.FirstCall:
        input_hash = digests.input_hash(self._step.inputs)
        conditions.seed()
        generator = random_state(self._device.handle)
        outputs = []
        first_call_ns = time_block(
            lambda: outputs.append(self._step.call()), 1, self._device.synchronize
        )
        work = dict(self._step.work)
        if self._step.traffic:
            work["bytes"] = self._step.traffic(outputs[0])
        seen: protocol.FirstCall = {
            "input_hash": input_hash,
            "first_call_ns": first_call_ns,
            "drifts": False,
            "work": work,
            "costs": {},
            "random": not torch.equal(generator, random_state(self._device.handle)),
            "outputs": self._digest(outputs.pop()),
            "eager_outputs": [],
            "partial": self._step.partial,
            "precision": self._step.precision,
            "trains": self._step.trains,
        }
        if self._step.eager:
            conditions.seed()
            seen["eager_outputs"] = self._digest(self._step.eager())
        return seen

    def _digest(self, output: Any) -> list[dict[str, Any]]:
        select = self._step.select_outputs
        return digests.output_digest(select(output) if select else output)

    def sample(self, _request: protocol.Sample) -> protocol.Sampled:
        peak = self._peak_memory.during(
            lambda: time_block(self._step.call, 1, self._device.synchronize)
        )
        host = {} if peak is None else {"peak_host_memory": peak}
        return {"status": "ok", "values": {**host, **self._device_peaks}}

    def block(self, request: protocol.Block) -> protocol.Timed:
        self._threads.pin(self._device.rank)
        for _ in range(request.lead_in):
            self._step.call()
        faults = _page_faults()
        elapsed = self._device.time(self._step, request.calls)
        faults, seen = _page_faults() - faults, self._device.readings()
        if request.single:
            seen["ns"] = elapsed
            if self._step.streamed:
                seen["latency_ns"] = self._device.latency(elapsed)
        readings = [seen] if seen else []
        return {"status": "ok", "ns": elapsed, "page_faults": faults, "readings": readings}

    def profile(self, request: protocol.Profile) -> protocol.Profiled:
        self._threads.pin(self._device.rank)
        return profiling.profile(self._step.call, self._device.synchronize, request, self._build)

    def release(self, _request: protocol.Release) -> protocol.Done:
        self._device.release()
        return protocol.DONE


def _page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt
