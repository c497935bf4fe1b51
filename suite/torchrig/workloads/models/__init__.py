"""Models: one small function each, named by a row in catalog/models.py."""

from __future__ import annotations

from typing import Any, Callable

from torchrig.workloads import cnns
from torchrig.workloads.interface import Missing, Model, Request, Step
from torchrig.workloads.models import dense, hubs, own, recurrent, transformers, unet, vision

# A builder gets its row's arguments and its case's parameters.
_BUILDERS: dict[str, Callable[..., Model]] = {
    each.__name__: each
    for each in (
        *(dense.mlp, dense.dlrm, recurrent.lstm, recurrent.lstm_cell),
        *(transformers.bert, transformers.gpt_prefill, transformers.gpt_decode),
    )
}
# These get the request first.
_ADAPTERS: dict[str, Callable[..., Model]] = {
    each.__name__: each
    for each in (
        *(vision.classifier, vision.quantized, vision.detector, vision.segmenter),
        *(vision.video, vision.flow, unet.unet, hubs.timm, hubs.hf),
    )
}


def build(request: Request) -> Model | Step:
    """Only a user's own function may give a step."""
    name = request.definition["builder"]
    if name == "cnn":
        return cnns.build(request)
    if name == "own":
        return own.build(request)
    arguments: dict[str, Any] = {**request.definition["arguments"], **request.params}
    if name in _ADAPTERS:
        return _ADAPTERS[name](request, **arguments)
    if name in _BUILDERS:
        return _BUILDERS[name](**arguments)
    raise Missing(arguments["reason"])
