"""Inside a child: build one case, then time blocks of it on request."""

from __future__ import annotations

import faulthandler
import os
import random
import re
import resource
import sys
import traceback
from importlib import import_module
from time import perf_counter_ns
from typing import Any, Callable

import torch

from torchrig.worker import conditions, digests, probe, profiling, wire
from torchrig.worker.devices import DEVICES
from torchrig.worker.instances import InstanceGroup
from torchrig.worker.memory import PeakMemory
from torchrig.worker.timing import COMPILED_WARM_STEPS, time_block, warm_up
from torchrig.workloads import cnns, modes
from torchrig.workloads.inputs import random_state
from torchrig.workloads.interface import Missing, Request, Unsupported
from torchrig.workloads.models.own import list_workloads
from torchrig.workloads.op_bench.cases import list_tests

# Slow imports that torch makes on first use and that are safe before a fork. Once a case has
# needed one, the parent loads it.
_PRELOADABLE = ("torch.fx.experimental.symbolic_shapes", "torch._dynamo", "torchvision")
_NO_KERNEL = re.compile(r"not implemented for '|Could not run '.*' with arguments from")
_NO_MEMORY = re.compile(r"can't allocate memory|out of memory|std::bad_alloc|_STATUS_ALLOC_FAILED")
_TEXT_KEPT = 8000  # characters of a reason or a traceback
_OUR_CODE = os.path.dirname(os.path.dirname(__file__))

if "numpy" in sys.modules:
    import_module("numpy.random")  # loaded on first use, which would be too late to seed it


def serve(requests_descriptor: int, replies_descriptor: int, instance: bool = False) -> None:
    """An `instance` is one of those that an InstanceGroup has launched."""
    requests, replies = os.fdopen(requests_descriptor, "rb"), os.fdopen(replies_descriptor, "wb")
    faulthandler.enable()
    conditions.become_expendable()
    session: Session | InstanceGroup = Session()
    while (request := wire.receive(requests)) is not None:
        if request["op"] == "open" and request["options"]["instances"] > 1 and not instance:
            session = InstanceGroup()
        handlers: dict[str, Callable[[wire.Message], wire.Message]] = {
            "open": session.open,
            "block": session.block,
            "weigh": session.weigh,
            "release": session.release,
            "profile": session.profile if isinstance(session, Session) else _unprofiled,
            "probe": probe.describe,
            "classifiers": lambda _: {"addresses": cnns.weights_addresses()},
            "tests": _list_tests,
            "workloads": _list_workloads,
        }
        try:
            reply = {"status": "ok", **handlers[request["op"]](request)}
        except (Exception, SystemExit) as error:
            reply = _failure(error)
        wire.send(replies, reply)


class Session:
    def open(self, request: wire.Message) -> wire.Message:
        """Build and warm up. With `inspect`, also time the first call and look at the data."""
        for module in request["imports"]:  # ahead of the scales, where the parent lacks one
            import_module(module)
        lacking = [module for module in _PRELOADABLE if module not in sys.modules]
        options = request["options"]
        device = self._device = DEVICES[request["target"]](options)
        if request["allocator"] == "fixed":
            request["allocator"] = "fixed" if conditions.fix_allocator() else "stock"
        conditions.use_compile_cache(request["compile_cache"])
        self._threads = conditions.Threads(
            request["axes"]["threads"], device.pinned, options["instances"]
        )
        self._threads.pin(request["lane"] + device.rank)
        self._padding = bytearray(request["padding"])
        conditions.set_record_function(request["axes"].get("record_function", "stock"))
        self._peak_memory = PeakMemory()
        _seed()
        step = self._step = device.build(
            Request(
                *(request["definition"], request["params"], request["axes"], device.handle),
                name=(request["slot"], request["case"]),
                cache=request["compile_cache"],
                files=request["files"],
            )
        )
        if options.get("compile_only"):
            return {"status": "missing", "reason": "compiled only", "costs": device.costs(step, 0)}
        compiled = request["axes"].get("mode", "eager") != "eager"
        starting_ns = perf_counter_ns() - modes.converted_at
        reply = self._inspect() if request["inspect"] else {}
        if compiled and request["inspect"]:
            early_ns = time_block(step.call, COMPILED_WARM_STEPS, device.synchronize)
            starting_ns += reply["first_call_ns"] + early_ns
        for _ in range(request["warm_calls"]):
            step.call()
        wall_ns = warm_up(
            step.call,
            device.synchronize,
            first_call_made=request["inspect"],
            compiled=compiled and not request["inspect"],
        )
        self._device_peaks = device.peaks(step)
        if request["inspect"]:
            reply["drifts"] = digests.input_hash(step.inputs) != reply["input_hash"]
            reply["costs"] = device.costs(step, wall_ns)
            if compiled:
                work_ns = (1 + COMPILED_WARM_STEPS) * wall_ns
                reply["costs"]["compile"] = max(0, round(starting_ns - work_ns))
        call_ns, block_ns = device.block_size(step, wall_ns)
        return {
            **reply,
            "step_ns": call_ns / step.repeats,
            "repeats": step.repeats,
            "block_ns": block_ns,
            "timing": options["timing"],
            "rank": device.rank,
            "instances": options["instances"],
            "devices": device.count(),
            "allocator": request["allocator"],
            "rebuilds": device.rebuilds,
            "threads": torch.get_num_threads(),
            "threads_asked": self._threads.count,
            "loaded": [module for module in lacking if module in sys.modules],
        }

    def _inspect(self) -> wire.Message:
        input_hash = digests.input_hash(self._step.inputs)
        _seed()
        generator = random_state(self._device.handle)
        outputs = []
        first_call_ns = time_block(
            lambda: outputs.append(self._step.call()), 1, self._device.synchronize
        )
        work = dict(self._step.work)
        if self._step.traffic:
            work["bytes"] = self._step.traffic(outputs[0])
        seen = {
            "input_hash": input_hash,
            "first_call_ns": first_call_ns,
            "random": not torch.equal(generator, random_state(self._device.handle)),
            "outputs": self._digest(outputs.pop()),
            "partial": self._step.partial,
            "precision": self._step.precision,
            "trains": self._step.trains,
            "work": work,
        }
        if self._step.eager:
            _seed()
            seen["eager_outputs"] = self._digest(self._step.eager())
        return seen

    def _digest(self, output: Any) -> list[dict[str, Any]]:
        return digests.output_digest(
            self._step.select_outputs(output) if self._step.select_outputs else output
        )

    def weigh(self, _request: wire.Message) -> wire.Message:
        """After the blocks: it hands free pages back, which the next step must fault in."""
        peak = self._peak_memory.peak(
            lambda: time_block(self._step.call, 1, self._device.synchronize)
        )
        return {
            "peaks": {**({} if peak is None else {"peak_host_memory": peak}), **self._device_peaks}
        }

    def block(self, request: wire.Message) -> wire.Message:
        self._threads.pin(self._device.rank)
        for _ in range(request["lead_in"]):
            self._step.call()
        faults = _page_faults()
        elapsed = self._device.time(self._step, request["calls"])
        faults, seen = _page_faults() - faults, self._device.readings()
        if request["single"]:
            seen["ns"] = elapsed
            if self._step.streamed:
                seen["latency_ns"] = self._device.latency(elapsed)
        return {"ns": elapsed, "page_faults": faults, "readings": [seen] if seen else []}

    def profile(self, request: wire.Message) -> wire.Message:
        self._threads.pin(self._device.rank)
        return profiling.profile(self._step.call, self._device.synchronize, request)

    def release(self, _request: wire.Message) -> wire.Message:
        self._device.release()
        return {}


def _unprofiled(_request: wire.Message) -> wire.Message:
    raise Unsupported("several instances can't be profiled")


def _list_tests(request: wire.Message) -> wire.Message:
    _seed()
    cuda = request["target"] == "cuda"
    return {"tests": list_tests(request["definition"], request["tag"], cuda)}


def _list_workloads(request: wire.Message) -> wire.Message:
    return {"workloads": list_workloads(request["definition"], request["paths"])}


def _seed() -> None:
    """The same in every run, so that results from different runs saw the same data."""
    torch.manual_seed(0)
    random.seed(0)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(0)


def _page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def _failure(error: BaseException) -> wire.Message:
    if isinstance(error, (Missing, Unsupported)):
        status = "missing" if isinstance(error, Missing) else "unsupported"
        return {"status": status, "reason": str(error)}
    status = "failed"
    if isinstance(error, RuntimeError) and _NO_KERNEL.search(str(error)):
        status = "unsupported"
    elif isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and _NO_MEMORY.search(str(error))
    ):
        status = "out_of_memory"
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [
        frame
        for frame in summary.stack
        if not frame.filename.startswith((_OUR_CODE, "<frozen importlib"))
    ]
    headline = str(error).strip().partition("\n")[0]
    return {
        "status": status,
        "reason": f"{type(error).__name__}: {headline}".rstrip(": ")[:_TEXT_KEPT],
        "traceback": "".join(summary.format())[-_TEXT_KEPT:],
    }
