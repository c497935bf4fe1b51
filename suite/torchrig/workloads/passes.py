"""A model as a step, along every axis, on a device that torch itself drives."""

from __future__ import annotations

from contextlib import nullcontext
from functools import partial
from typing import Any, Callable

import torch

from torchrig.workloads.inputs import map_tensors, place, tensors_in
from torchrig.workloads.interface import Model, Request, Step, Unsupported
from torchrig.workloads.layouts import channels_last, has_channels
from torchrig.workloads.modes import in_mode

_Call = Callable[[], Any]


def model_step(model: Model, request: Request) -> Step:
    """`forward` is the first half of `train`: in training mode, and recording for gradients."""
    pass_, mode = request.axes["pass"], request.axes["mode"]
    if pass_ == "train" and model.loss is None:
        raise Unsupported("this model has no loss to train with")
    module, inputs, targets = _placed(model, request)
    module.train(pass_ != "eval")
    weights, autocast = list(module.parameters()), _autocast(request)
    loss_of: Any = model.loss

    def step_of(forward: Any) -> _Call:
        if pass_ == "train":
            return _training(lambda: loss_of(forward(*inputs), *targets), weights, autocast)
        if model.streamed:
            return _streamed(forward, inputs, request.device)
        return _forward(partial(forward, *inputs), pass_ == "forward", autocast)

    with autocast():
        converted = in_mode(module, mode, inputs)
    return Step(
        step_of(converted),
        (inputs, targets, weights),
        _samples(inputs, request.params.get("batch")),
        streamed=model.streamed and pass_ != "train",
        eager=None if mode == "eager" else step_of(module),
        select_outputs=model.select_outputs if pass_ == "eval" else None,
        precision=model.precision or _coarsest(weights, request.axes["autocast"]),
        trains=pass_ == "train",
    )


def _placed(model: Model, request: Request) -> tuple[Any, tuple[Any, ...], tuple[Any, ...]]:
    device, dtype = request.device, getattr(torch, request.axes["dtype"])
    data = model.inputs, model.targets
    if model.as_built and dtype == torch.float32:
        module, data = model.module.to(device), map_tensors(lambda each: each.to(device), data)
    else:
        module = model.module.to(device, dtype)
        data = map_tensors(partial(place, dtype=dtype, device=device), data)
    if request.axes["layout"] == "channels_last":
        if not any(map(has_channels, (*module.parameters(), *tensors_in(data[0])))):
            raise Unsupported("no input or weight of this model can be channels_last")
        for weight in module.parameters():
            weight.data = channels_last(weight.data)
        data = map_tensors(channels_last, data[0]), data[1]
    return module, data[0], data[1]


def _autocast(request: Request) -> Callable[[], Any]:
    if request.axes["autocast"] == "off":
        return nullcontext
    dtype = getattr(torch, request.axes["autocast"])
    context = partial(torch.autocast, request.device.type, dtype)
    # Where torch lacks it, it warns and goes on in float32.
    with context():
        one = torch.ones(1, 1, device=request.device)
        if (one @ one).dtype != dtype:
            raise Unsupported(f"torch {torch.__version__} can't autocast to {dtype} here")
    return context


def _forward(call: _Call, recording: bool, autocast: Callable[[], Any]) -> _Call:
    def forward() -> Any:
        with torch.set_grad_enabled(recording), autocast():
            return call()

    return forward


def _training(loss_of: _Call, weights: list[Any], autocast: Callable[[], Any]) -> _Call:
    if not any(weight.requires_grad for weight in weights):
        raise Unsupported("this model has no weights to train")
    # With a rate of 0 the update does all its arithmetic, and every step sees the same weights.
    optimizer = torch.optim.SGD(weights, lr=0.0)

    def train() -> Any:
        optimizer.zero_grad(set_to_none=True)
        with autocast():
            loss = loss_of()
        loss.backward()
        optimizer.step()
        return loss, [weight.grad for weight in weights]

    return train


def _streamed(forward: Any, inputs: tuple[Any, ...], device: Any) -> _Call:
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
