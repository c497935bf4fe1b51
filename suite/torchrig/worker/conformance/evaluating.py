"""Run samples one after another, and log what each one does."""

from __future__ import annotations

import json
import re
import resource
import signal
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from torchrig import protocol
from torchrig.protocol import DONE, Evaluation, Warned
from torchrig.worker import conditions, graphs
from torchrig.worker.conformance.parts import bytes_of, parts_of, raw, tensor_of
from torchrig.worker.devices import DEVICES

_TEXT_KEPT = 600
_WAITING = 30  # times the CPU time that a sample may take, for one that sleeps or is kept waiting
_MOST_BYTES = 2 << 30  # that a sample may allocate on the CPU
_COLOURS = re.compile(r"\x1b\[\d+m")
_QUIET = (ResourceWarning, ImportWarning)

_evaluator: _Evaluator | None = None


def evaluate(request: protocol.Evaluate) -> protocol.Done:
    """It stops early after an error that has left the device unfit."""
    global _evaluator
    evaluator = _evaluator = _evaluator or _Evaluator(request.build)
    conditions.use_compile_cache(request.build["compile_cache"])
    conditions.fill_new_memory(request.fill)
    if request.fresh:
        conditions.shift_heap(request.fill // 7)
    inputs = [(array, bytes_of(array)) for array in request.arrays]
    with open(request.log, "ab", buffering=0) as log:
        log.write(b"\n")
        for code, places in request.samples:
            _limit(request.most_seconds)
            given = {name: inputs[place] for name, place in places.items()}
            found = evaluator.run(code, given, request.values)
            _limit(0)
            log.write(json.dumps(found).encode() + b"\n")
            if found["status"] != "ok" and not evaluator.is_fit():
                return {**DONE, "fit": False}  # type: ignore[typeddict-unknown-key]
    return DONE


def _limit(seconds: float) -> None:
    """Either signal ends the process, wherever in C++ it is."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, _WAITING * seconds)


@lru_cache(maxsize=4096)
def _parsed(code: str) -> Any:
    return compile(code, "<sample>", "exec", dont_inherit=True)


@dataclass
class _Compiled:
    """For one code and form of inputs.

    torch.compile keeps only a few graphs for each code object, and keeps them among its globals.
    """

    code: Any
    scope: dict[str, Any] = field(default_factory=dict)
    has_graph: bool = False


class _Evaluator:
    def __init__(self, build: protocol.Build) -> None:
        kind = DEVICES[build["target"]]
        self._device = kind(kind.for_recording(build["options"]))
        self._generators = [torch.default_generator]
        if self._device.handle.type == "cuda":
            self._generators.append(torch.cuda.default_generators[self._device.handle.index])
        elif build["axes"].get("mode") != "compile":
            _limit_memory()
        self._heard: dict[str, Warned] = {}
        self._compiled: dict[object, _Compiled] = {}
        torch.set_num_threads(1)
        torch.set_warn_always(True)
        warnings.simplefilter("always")
        warnings.showwarning = self._hear
        self._seed()
        self._undrawn = self._next_draw()

    def run(self, code: str, given: dict[str, Any], values: bool) -> Evaluation:
        kept, made = None, graphs.counted()["graphs"]
        if "torch.compile(" in code:
            key = code, *((each["dtype"], *each["shape"]) for each, _ in given.values())
            kept = self._compiled.setdefault(key, _Compiled(_parsed.__wrapped__(code)))
        self._heard.clear()
        try:
            parsed, scope = (kept.code, kept.scope) if kept else (_parsed(code), {})
            found = self._run(parsed, scope, given, values)
        except Exception as error:
            headline = _COLOURS.sub("", str(error)).strip().partition("\n")[0][:_TEXT_KEPT]
            found = {"status": "failed", "reason": f"{type(error).__name__}: {headline}"}
        torch.set_default_dtype(torch.float32)
        if torch.get_num_threads() != 1:
            torch.set_num_threads(1)
        if kept:
            kept.has_graph |= graphs.counted()["graphs"] > made
            if found["status"] == "ok" and not kept.has_graph:
                return {"status": "missing", "reason": "torch.compile makes no graph of it"}
        return found

    def _run(self, code: Any, scope: Any, given: dict[str, Any], values: bool) -> Evaluation:
        device = self._device.handle
        inputs = {name: tensor_of(*each).to(device) for name, each in given.items()}
        scope.update(torch=torch, F=torch.nn.functional, nn=torch.nn, device=device.type)
        scope.update(inputs, __name__=__name__)
        self._seed()
        exec(code, scope)
        self._device.synchronize()
        heard, draw = list(self._heard.values()), self._next_draw()
        owners = {each.untyped_storage().data_ptr(): name for name, each in inputs.items()}
        parts = list(parts_of(scope["result"], "result", owners, values))
        for name, each in inputs.items():
            if each is scope[name] and raw(each) != given[name][1]:
                parts += parts_of(each, name, {}, values)
        found: Evaluation = {"status": "ok", "parts": parts}
        if heard:
            found["warnings"] = heard
        if draw != self._undrawn:
            found["draws"] = draw
        return found

    def _seed(self) -> None:
        for generator in self._generators:
            generator.manual_seed(0)

    def _next_draw(self) -> float:
        draws = (torch.rand((), dtype=torch.float32, device=g.device) for g in self._generators)
        return float(sum(each.item() for each in draws))

    def _hear(self, message: object, category: type[Warning], *_: object, **__: object) -> None:
        if not issubclass(category, _QUIET):
            text = str(message).partition("(Triggered internally")[0].strip()[:_TEXT_KEPT]
            self._heard[text] = {"category": category.__name__, "text": text, "during": "step"}

    def is_fit(self) -> bool:
        try:
            self._device.synchronize()
        except RuntimeError:
            return False
        return True


def _limit_memory() -> None:
    """An awkward size can ask for all that the machine has. Only Linux says what is in use."""
    with suppress(OSError, ValueError):
        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        resource.setrlimit(resource.RLIMIT_DATA, (used + _MOST_BYTES, hard))
