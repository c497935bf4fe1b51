"""Inside a child: build one case, then time blocks of it on request."""

from __future__ import annotations

import resource
from time import perf_counter_ns

import torch

from torchrig import protocol
from torchrig.worker import conditions, fingerprints, profiling
from torchrig.worker.building import Builder
from torchrig.worker.memory import PeakMemory
from torchrig.worker.timing import COMPILED_WARM_STEPS, time_block, warm_up
from torchrig.workloads import modes


class Session:
    def open(self, request: protocol.Open) -> protocol.Opened:
        build = self._build = request.build
        options, axes = build["options"], build["axes"]
        builder = Builder(build, fixed_allocator=request.allocator == "fixed")
        device = self._device = builder.device
        self._threads = builder.threads
        self._threads.pin(request.lane + device.rank)
        self._padding = bytearray(request.padding)
        self._peak_memory = PeakMemory()
        step = self._step = builder.step()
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
            first["drifts"] = fingerprints.input_hash(step.inputs) != first["input_hash"]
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
            "allocator": "fixed" if builder.fixed_allocator else "stock",
            "rebuilds": device.rebuilds,
            "threads": torch.get_num_threads(),
            "threads_asked": self._threads.count,
            "loaded": builder.loaded(),
        }
        return {"status": "ok", "conditions": seen, "first_call": first}

    def _first_call(self) -> protocol.FirstCall:
        input_hash = fingerprints.input_hash(self._step.inputs)
        conditions.seed()
        outputs = []
        first_call_ns = time_block(
            lambda: outputs.append(self._step.call()), 1, self._device.synchronize
        )
        work = dict(self._step.work)
        if self._step.traffic:
            work["bytes"] = self._step.traffic(outputs[0])
        return {
            "input_hash": input_hash,
            "first_call_ns": first_call_ns,
            "drifts": False,
            "work": work,
            "costs": {},
            "finite": fingerprints.is_finite(outputs[0]),
        }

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
