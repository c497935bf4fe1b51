"""Models, a row each. `builder` names a function in workloads/models/."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any

from torchrig.catalog import vision
from torchrig.catalog.workload import Workload

HUBS = ("timm:", "hf:")

_LSTM = {"batch": 16, "sequence": 32, "layers": 1, "input": 512, "hidden": 512}
_TRANSFORMER = {"batch": 1, "sequence": 128, "layers": 4, "hidden": 256}
_UNKNOWN_SECONDS = 0.1
_BILLIONS_A_SECOND = 60  # multiply-adds, at which ResNet-18 takes 30 ms


def _row(
    name: str,
    family: str,
    builder: str,
    params: dict[str, int],
    step_seconds: float,
    extras: tuple[str, ...] = (),
    **arguments: Any,
) -> Workload:
    # Pass a higher `revision` when a builder changes its work, or old results will be compared.
    revision = arguments.pop("revision", 1)
    definition = {"kind": "model", "builder": builder, "arguments": arguments, "revision": revision}
    return Workload(name, family, definition, params, step_seconds, extras=extras)


def _vision(family: str, builder: str, sizes: Mapping[str, float]) -> list[Workload]:
    rows = []
    for name, billions in sizes.items():
        params = _params(builder, name)
        cost = params["batch"] * billions / _BILLIONS_A_SECOND
        side = {"size": vision.SIDES[name]} if name in vision.SIDES else {}
        rows.append(_row(name, family, builder, params, cost, (), model=name, **side))
    return rows


def _params(builder: str, name: str) -> dict[str, int]:
    if builder == "detector" and not name.startswith("ssd"):
        return {"batch": 1, "size": 320}
    if builder == "video":
        return {"batch": 1, "frames": 16, "size": 112 if name.endswith("_18") else 224}
    if builder in ("segmenter", "flow"):
        # DeepLab normalises one pooled value an image, and so can't train on one image.
        return {"batch": 2 if name.startswith("deeplab") else 1, "size": 256}
    return {"batch": 2 if name.startswith("ssdlite") else 1}  # nor can its last feature map


MODELS = (
    *_vision("vision", "classifier", vision.CLASSIFIERS),
    *_vision("quantized", "quantized", vision.QUANTIZED),
    *_vision("detection", "detector", vision.DETECTORS),
    *_vision("segmentation", "segmenter", vision.SEGMENTERS),
    *_vision("video", "video", vision.VIDEO),
    *_vision("flow", "flow", vision.FLOW),
    _row("unet", "segmentation", "unet", {"batch": 1, "size": 128}, 0.03, revision=2),
    _row("mlp", "dense", "mlp", {"batch": 64}, 0.001),
    _row("dlrm", "recommendation", "dlrm", {"batch": 256, "rows": 10_000}, 0.01),
    _row("lstm", "recurrent", "lstm", _LSTM, 0.03),
    _row("lstm_cell", "recurrent", "lstm_cell", _LSTM, 0.05),
    _row("bert", "language", "bert", _TRANSFORMER, 0.02),
    _row("gpt_prefill", "language", "gpt_prefill", _TRANSFORMER, 0.02),
    _row("gpt_decode", "language", "gpt_decode", _TRANSFORMER, 0.003),
)


def hub_model(name: str) -> Workload:
    """`hf:REPOSITORY`, or `timm:MODEL`. With timm's `.TAG`, that has its pretrained weights."""
    hub, _, model = name.partition(":")
    if hub == "hf":
        return _row(name, hub, hub, {"batch": 1}, _UNKNOWN_SECONDS, ("sequence",), repository=model)
    source = {"repository": f"timm/{model}"} if "." in model else {}
    return _row(name, hub, hub, {"batch": 1}, _UNKNOWN_SECONDS, (), model=model, **source)


def absent_model(name: str, reason: str) -> Workload:
    """Stands for a name that is no model, so that the result has it as `missing`."""
    return _row(name, "absent", "absent", {}, 0, ("batch",), reason=reason)


def hub_folder(repository: str) -> str:
    """Where a repository's files lie among those that the host sends."""
    return f"hub/{hashlib.sha256(repository.encode()).hexdigest()[:16]}"
