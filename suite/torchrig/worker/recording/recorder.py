"""Build a case, make its first calls from fixed seeds, and note all that they do."""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from torchrig import protocol
from torchrig.protocol import PRELOADABLE
from torchrig.worker import conditions
from torchrig.worker.building import Builder
from torchrig.worker.calls import listen
from torchrig.worker.devices import DEVICES
from torchrig.worker.recording.float64 import Float64
from torchrig.worker.recording.leaves import describe
from torchrig.worker.recording.structure import output_leaves, state_leaves
from torchrig.workloads.inputs import random_state
from torchrig.workloads.interface import Missing

_MOST_WARNINGS, _WARNING_KEPT = 100, 2000  # different ones, and characters of each
_NUMBERS = re.compile(r"0x[0-9a-f]+|\b\d+")  # but not those in a word, such as float16


def record(request: protocol.Record, builder: Builder | None = None) -> protocol.Recording:
    options = DEVICES[request.build["target"]].for_recording(request.build["options"])
    builder = builder or Builder({**request.build, "options": options})
    device = builder.device
    if request.fill is not None:
        conditions.fill_new_memory(request.fill)
    if request.build["axes"].get("mode") == "compile":
        # Or compiled code draws from a generator of its own, and dropout can't be compared.
        import_module("torch._inductor.config").fallback_random = True  # type: ignore[attr-defined]
    heard: dict[tuple[str, str], protocol.Warned] = {}
    if "calls" in request.build:
        listen(request.build["calls"])
        builder.step().call()
        raise Missing("it was only run for its calls")  # reading its outputs would add ours
    with _listening(heard, "setup"):
        step = builder.step()
    setup_draws = _draws(device.handle, 0)

    def state() -> dict[str, Any]:
        return state_leaves({"step": step.call} if step.state is None else step.state)

    call, float64 = step.call, None
    if request.jitter is not None:
        call, float64 = step.from_inputs or step.call, Float64(request.jitter)
        float64.widen(state().values())
    # Chosen paths are described after each call, changed or not, so that no other values are kept.
    before = _Snapshot(request).of(state()) if request.paths is None else {}
    calls: list[protocol.Call] = []
    for number in range(1, request.calls + 1):
        conditions.seed(number)
        with _listening(heard, "step"), float64.running() if float64 else nullcontext():
            output = call()
            device.synchronize()
        draws = _draws(device.handle, number)
        if step.select_outputs:
            output = step.select_outputs(output)
        snapshot = _Snapshot(request)
        changed = {k: v for k, v in snapshot.of(state()).items() if _differs(v, before.get(k))}
        outputs = {} if output is None and step.partial else snapshot.of(output_leaves(output))
        calls.append({"outputs": outputs, "changed": changed, "draws": draws})
        del output, snapshot  # or the next call would need room for both
    device.release()
    return {
        "status": "ok",
        "before": before,
        "setup_draws": setup_draws,
        "calls": calls,
        "warnings": list(heard.values()),
        "partial": step.partial,
        "dtypes": sorted(
            {*device.dtypes(), step.precision, *(float64.dtypes if float64 else ())} - {""}
        ),
        "loaded": builder.loaded(),
    }


def _differs(leaf: protocol.Leaf, before: protocol.Leaf | None) -> bool:
    return before is None or leaf["hash"] != before["hash"]


class _Snapshot:
    """Leaves at one moment. A value is hashed once, however many paths lead to it."""

    def __init__(self, request: protocol.Record) -> None:
        self._paths = None if request.paths is None else set(request.paths)
        self._folder = Path(request.folder) if request.folder else None
        self._described: dict[int, tuple[Any, protocol.Leaf]] = {}
        self._owners: dict[int, str] = {}  # by address, the first path that has a storage

    def of(self, leaves: dict[str, Any]) -> dict[str, protocol.Leaf]:
        chosen = [path for path in leaves if self._paths is None or path in self._paths]
        return {path: self._leaf(path, leaves[path]) for path in chosen}

    def _leaf(self, path: str, value: Any) -> protocol.Leaf:
        key = id(value)
        if key not in self._described:
            self._described[key] = value, describe(value, self._folder)
        leaf = self._described[key][1].copy()
        if "strides" in leaf:
            owner = self._owners.setdefault(value.untyped_storage().data_ptr(), path)
            if owner != path:
                leaf["shares"] = owner
        return leaf


def _draws(device: Any, seed: int) -> str | None:
    """Where the generators stand, as their next numbers, or None if nothing was drawn."""
    state, devices = random_state(device), dict.fromkeys([torch.device("cpu"), device])
    numbers = [torch.rand(2, dtype=torch.float32, device=each).tolist() for each in devices]
    conditions.seed(seed)
    return None if torch.equal(state, random_state(device)) else repr(numbers)


@contextmanager
def _listening(heard: dict[tuple[str, str], protocol.Warned], during: Any) -> Iterator[None]:
    """Filters that the case itself sets still hold, in its setup and in its steps."""

    def note(message: object, category: type[Warning], *_: object, **__: object) -> None:
        specs = (getattr(sys.modules.get(name), "__spec__", None) for name in PRELOADABLE)
        # Whether the case or the worker imports these depends on the cases that came before.
        if any(getattr(spec, "_initializing", False) for spec in specs):
            return
        text, name = str(message).strip()[:_WARNING_KEPT], category.__name__
        if len(heard) < _MOST_WARNINGS:
            key = name, _NUMBERS.sub("", text)
            heard.setdefault(key, {"category": name, "text": text, "during": during})

    if during == "setup":
        warnings.simplefilter("always")
        for category in (ResourceWarning, ImportWarning):  # of the collector and the import system
            warnings.simplefilter("ignore", category)
    warnings.showwarning = note
    try:
        yield
    finally:
        warnings.showwarning = lambda *_, **__: None  # what reading the values causes
