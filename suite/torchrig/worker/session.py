"""Inside a child: build one case, then time blocks of it on request."""

from __future__ import annotations

import resource
import threading
from time import perf_counter_ns

import torch

from torchrig import protocol
from torchrig.worker import decoding, fingerprints, graphs, handover, profiling
from torchrig.worker.background import Background
from torchrig.worker.building import Builder
from torchrig.worker.memory import PeakMemory
from torchrig.worker.startup import Starter
from torchrig.worker.sustained import SustainedRun
from torchrig.worker.timing import COMPILED_WARM_STEPS, time_block, warm_up


class Session:
    def open(self, request: protocol.Open, builder: Builder | None = None) -> protocol.Opened:
        build = self._build = request.build
        options, axes = build["options"], build["axes"]
        builder = builder or Builder(
            build, request.allocator == "fixed" and not request.counted_warm
        )
        device = self._device = builder.device
        self._threads = builder.threads
        self._threads.pin(request.place + device.rank)
        self._padding = bytearray(request.padding)
        self._peak_memory, self._counted_warm = (
            PeakMemory(wanted=request.inspect or not request.shared),
            request.counted_warm,
        )
        compiled = axes.get("mode", "eager") != "eager"
        if request.inspect:
            # Once dynamo is loaded, the first such call imports it, which is not a case's doing.
            torch.manual_seed(0)
        starter = Starter(builder, self._peak_memory, compiled)
        step = self._step = starter.step
        self._background, self._waits = Background(self._threads.pool), request.waits
        self._sustained = SustainedRun(step.call, device, self._background)
        first = starter.first_call() if request.inspect else None
        if not first:
            time_block(step.call, 1 + compiled * COMPILED_WARM_STEPS, device.synchronize)
            if self._waits == "blocked":
                self._background.count_blocked_threads()
        elif options["timing"] == "wall":
            self._waits = self._background.outlasts(step.call, device.synchronize)
        for _ in range(request.warm_calls):
            step.call()
        if self._waits:
            self._background.look()
        wall_ns = warm_up(step.call, self._finish, sure=request.inspect)
        self._device_peaks = device.peaks(step)
        if first:
            first["drifts"] = fingerprints.input_hash(step.inputs) != first["input_hash"]
            first["costs"] = {**device.costs(step, wall_ns), **starter.compile_cost(wall_ns)}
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
            "rebuilds": device.rebuilds and not request.counted_warm,
            "threads": torch.get_num_threads(),
            "threads_asked": self._threads.count,
            "loaded": builder.loaded(),
            "waits": self._waits,
            "solitary": device.pinned and options["instances"] == 1 and handover.is_solitary(),
        }
        return {"status": "ok", "conditions": seen, "first_call": first, "start": starter.seen}

    def _finish(self) -> None:
        self._device.synchronize()
        if self._waits:
            self._background.wait()

    def sample(self, _request: protocol.Sample) -> protocol.Sampled:
        memory = PeakMemory() if self._counted_warm else self._peak_memory
        peak = memory.during(lambda: time_block(self._step.call, 1, self._finish))
        return {"status": "ok", "values": dict(self._device_peaks), "peak": peak}

    def sustain(self, request: protocol.Sustain) -> protocol.Sustained:
        self._threads.pin(self._device.rank)
        return self._sustained.go_on(request)

    def block(self, request: protocol.Block) -> protocol.Timed:
        self._threads.pin(self._device.rank)
        self._lead_in(request.lead_in)
        elapsed, faults = self._time(request.calls)
        seen = self._device.readings()
        if request.single:
            seen["ns"] = elapsed
            if self._step.streamed:
                seen["latency_ns"] = self._device.latency(elapsed)
        return {
            "status": "ok",
            "ns": elapsed,
            "page_faults": faults,
            "readings": [seen] if seen else [],
            "graphs": graphs.counted(),
        }

    def series(self, request: protocol.RunSeries) -> protocol.TimedSeries:
        self._threads.pin(self._device.rank)
        series, blocks, own_ns = request.series, [], 0
        each_turn = len(series["blocks"])
        for _ in handover.turns(series):
            started = perf_counter_ns()
            self._lead_in(series["lead_in"])
            for calls in series["blocks"]:
                blocks.append(self._time(calls))
            own_ns += perf_counter_ns() - started
            if threading.active_count() > 1:
                break  # the host then passes the turn, and stops this process while it waits
        return {
            "status": "ok",
            "blocks_ns": [elapsed for elapsed, _ in blocks],
            "page_faults": sum(faults for _, faults in blocks[each_turn - 1 :: each_turn]),
            "own_ns": own_ns,
            "graphs": graphs.counted(),
        }

    def _lead_in(self, calls: int) -> None:
        for _ in range(calls):
            self._step.call()
        if self._waits:
            self._background.look()
            self._background.wait()

    def _time(self, calls: int) -> tuple[int, int]:
        """A block's nanoseconds and page faults."""
        faults, untimed = _page_faults(), self._step.untimed_ns()
        elapsed = self._device.time(self._step, calls)
        elapsed = max(1, elapsed - (self._step.untimed_ns() - untimed))
        if self._waits:
            elapsed += self._background.wait()
        return elapsed, _page_faults() - faults

    def decode(self, request: protocol.Decode) -> protocol.Decoded:
        self._threads.pin(self._device.rank)
        return decoding.decode(self._step.decoder, self._device.synchronize, request)

    def spell(self, request: protocol.Spell) -> protocol.Spelling:
        return {"status": "ok", "text": self._step.decoder.tokenizer.decode(request.tokens)}

    def profile(self, request: protocol.Profile) -> protocol.Profiled:
        self._threads.pin(self._device.rank)
        return profiling.profile(self._step.call, self._device.synchronize, request, self._build)

    def release(self, _request: protocol.Release) -> protocol.Done:
        self._device.release()
        return protocol.DONE


def _page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt
