"""A model as a step, along every axis, on a device that torch itself drives."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable

import torch

from torchrig.catalog import step_code
from torchrig.workloads import source
from torchrig.workloads.inputs import map_tensors, place, tensors_in
from torchrig.workloads.interface import Model, Request, Step, Unsupported
from torchrig.workloads.layouts import channels_last, has_channels
from torchrig.workloads.modes import convert

_PROVIDED = {each.__name__: each for each in (torch, map_tensors, place, channels_last)}


def model_step(model: Model, request: Request) -> Step:
    axes, pass_, mode = request.axes, request.axes["pass"], request.axes["mode"]
    if pass_ == "train" and model.loss is None:
        raise Unsupported("this model has no loss to train with")
    scope = {"__name__": __name__, "built": model, "device": request.device, **_PROVIDED}
    source.run(step_code.model_placement(axes, model.as_built), scope)
    module, inputs, weights = scope["model"], scope["inputs"], list(scope["model"].parameters())
    _require_axes(request, weights, inputs)
    source.run(step_code.model_optimizer(axes), scope)
    # Tracing makes a call, which in training moves running statistics away from the eager form's.
    traces = mode == "trace" and pass_ != "eval"
    buffers = [(each, each.clone()) for each in module.buffers() if traces]
    convert(step_code.model_conversion(axes), mode, scope)
    for buffer, before in buffers:
        if not torch.equal(buffer, before):
            buffer.detach().copy_(before)
    if mode == "export" and pass_ == "train":
        _require_shared(scope["model"], weights)
    streamed = model.streamed and pass_ != "train"
    # The data as it was before it was cast or moved must not count in the peak of memory.
    scope["built"] = replace(model, inputs=(), targets=())
    source.run(step_code.model_function(axes), scope)
    return Step(
        _streamed(scope["model"], inputs, request.device) if streamed else scope["step"],
        (inputs, scope["targets"], weights),
        _samples(inputs, request.params.get("batch")),
        streamed=streamed,
        state={"model": module, "inputs": inputs, "targets": scope["targets"]},
        select_outputs={"eval": model.select_outputs, "train": loss_alone}.get(pass_),
        precision=model.precision or _coarsest(weights, axes["autocast"]),
    )


def loss_alone(output: Any) -> Any:
    """What a training step is compared by, beside the gradients, which it leaves in the model."""
    return {"loss": output[0] if isinstance(output, tuple) else output}


def _require_axes(request: Request, weights: list[Any], inputs: tuple[Any, ...]) -> None:
    axes, tensors = request.axes, (*weights, *tensors_in(inputs))
    if axes["layout"] == "channels_last" and not any(map(has_channels, tensors)):
        raise Unsupported("no input or weight of this model can be channels_last")
    if axes["autocast"] != "off":
        dtype = getattr(torch, axes["autocast"])
        # Where torch lacks it, it warns and goes on in float32.
        with torch.autocast(request.device.type, dtype):
            one = torch.ones(1, 1, device=request.device)
            if (one @ one).dtype != dtype:
                raise Unsupported(f"torch {torch.__version__} can't autocast to {dtype} here")
    if axes["pass"] == "train" and not any(weight.requires_grad for weight in weights):
        raise Unsupported("this model has no weights to train")


def _require_shared(graph: Any, weights: list[Any]) -> None:
    """The optimizer and the comparison of gradients see only the model's own weights."""
    if not set(map(id, graph.parameters())) <= set(map(id, weights)):
        raise Unsupported(f"torch {torch.__version__} exports copies of the weights to train")


def _streamed(forward: Any, inputs: tuple[Any, ...], device: Any) -> Callable[[], Any]:
    """From inputs in the host's memory to an output there."""
    sent = inputs if device.type == "cpu" else [each.cpu().pin_memory() for each in inputs]

    def serve() -> Any:
        with torch.no_grad():
            return forward(*[each.to(device, non_blocking=True) for each in sent]).cpu()

    return serve


def _samples(inputs: tuple[Any, ...], batch: object) -> dict[str, float]:
    """The batch that was asked for must show in the inputs, or the time would be another case's."""
    if type(batch) is not int:
        return {}
    lengths = {length for each in tensors_in(inputs) for length in each.shape}
    if batch not in lengths | {len(each) for each in inputs if isinstance(each, list)}:
        raise ValueError(f"batch={batch} was asked for, and no input has a dimension of {batch}")
    return {"samples": float(batch)}


def _coarsest(weights: list[Any], autocast: str) -> str:
    used = {autocast, *(str(each.dtype).replace("torch.", "") for each in weights)}
    return next((name for name in ("bfloat16", "float16") if name in used), "")
