"""Running statistics for the batch norms of a model that has never been trained.

With the initial ones, activations shrink layer by layer until the output is the last bias,
which would agree between any two releases.
"""

from __future__ import annotations

import json
import math
import os
from pathlib import Path
from typing import Any

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from torchrig.workloads.inputs import map_tensors
from torchrig.workloads.interface import Model, Request


def with_statistics(model: Model, request: Request) -> Model:
    """Only evaluation reads them. They are found once, and kept for the run's later rounds."""
    norms = [each for each in model.module.modules() if isinstance(each, _BatchNorm)]
    if not norms or request.axes["pass"] != "eval":
        return model
    kept = Path(request.cache, "variances.json")
    if not kept.exists():
        _observe(model, norms)
        kept.parent.mkdir(parents=True, exist_ok=True)
        unfinished = kept.with_name(f"variances-{os.getpid()}")  # instances share the folder
        unfinished.write_text(json.dumps([float(each.running_var[0]) for each in norms]))
        unfinished.replace(kept)
    for norm, variance in zip(norms, json.loads(kept.read_text())):
        norm.running_var.fill_(variance)
    return model


def _observe(model: Model, norms: list[Any]) -> None:
    hooks = [each.register_forward_pre_hook(_note_variance) for each in norms]
    inputs = map_tensors(lambda each: each.float(), model.inputs)
    # Without oneDNN, whose caches the first timed call must find empty.
    torch._C._set_mkldnn_enabled(False)
    with torch.no_grad():
        model.module.eval()(*inputs)
    torch._C._set_mkldnn_enabled(True)
    for hook in hooks:
        hook.remove()


def _note_variance(norm: Any, arguments: tuple[Any, ...]) -> None:
    """A power of two, so that it neither carries a release's rounding nor hides a small error."""
    square = float(arguments[0].square().mean())
    if 0 < square < math.inf:
        norm.running_var.fill_(2.0 ** round(math.log2(square)))
