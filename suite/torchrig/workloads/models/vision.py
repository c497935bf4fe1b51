"""torchvision's models, with seeded weights: an adapter for each task."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from torchrig.workloads.extras import extra
from torchrig.workloads.inputs import indices, normal, redraw_weights, uniform
from torchrig.workloads.interface import Model, Request, Unsupported
from torchrig.workloads.models.statistics import with_statistics

# Their extra heads would make training's output another type, and their own draw is slow.
_PLAIN = {"aux_logits": False, "init_weights": False}
_OPTIONS = {"googlenet": _PLAIN, "inception_v3": _PLAIN}
_INITIALISERS = (
    "kaiming_uniform_",
    "kaiming_normal_",
    "xavier_uniform_",
    "trunc_normal_",
    "normal_",
)
_BOXES = 4  # in an image
_SCORES = 10  # the best ones; further down, rounding decides which box survives


def classifier(request: Request, model: str, batch: int, size: int = 224) -> Model:
    module = _network(model, **_OPTIONS.get(model.replace("quantized_", ""), {}))
    inputs, targets = (normal(batch, 3, size, size),), (indices(batch, below=1000),)
    return with_statistics(Model(module, inputs, cross_entropy, targets), request)


def quantized(request: Request, model: str, batch: int, size: int = 224) -> Model:
    """Evaluation is in eight bits. Training is quantization-aware, and so in float32."""
    axes = request.axes
    if axes["dtype"] != "float32" or axes["autocast"] != "off":
        raise Unsupported("a quantized model has its own dtypes")
    if axes["pass"] == "eval" and request.device.type != "cpu":
        raise Unsupported("quantized kernels run only on the CPU")
    tools, engine = extra("torch.ao.quantization"), torch.backends.quantized.engine
    built = classifier(request, model, batch, size)
    module, training = built.module, axes["pass"] != "eval"
    module.train(training).fuse_model(is_qat=training)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if training:
            module.qconfig = tools.get_default_qat_qconfig(engine)
            tools.prepare_qat(module, inplace=True)
        else:
            # A histogram observer would search for each range, for longer than the round takes.
            ranges = tools.MinMaxObserver.with_args(reduce_range=engine != "qnnpack")
            module.qconfig = tools.QConfig(ranges, tools.get_default_qconfig(engine).weight)
            with torch.no_grad():
                tools.prepare(module, inplace=True)(built.inputs[0].float())
            tools.convert(module, inplace=True)
    return replace(built, precision="qint8")


def detector(request: Request, model: str, batch: int, size: int | None = None) -> Model:
    """An SSD has one `size`. No box is dropped for its score, or untrained heads would idle."""
    if request.axes["mode"] == "trace":
        raise Unsupported("a detector's control flow depends on its data, so it can't be traced")
    options: dict[str, Any] = {"box_score_thresh" if "rcnn" in model else "score_thresh": 0.0}
    if size:
        options.update(min_size=size, max_size=size)
    module = _network(model, weights_backbone=None, **options)
    side = module.transform.min_size[0]
    images = [uniform(3, side, side) for _ in range(batch)]
    if request.axes["pass"] == "eval":
        return with_statistics(Model(module, (images,), select_outputs=_best_scores), request)
    objects = [_objects(side, model) for _ in range(batch)]
    return Model(module, (images, objects), _summed)


def segmenter(request: Request, model: str, batch: int, size: int) -> Model:
    module = _network(model, weights_backbone=None)
    inputs, targets = (normal(batch, 3, size, size),), (indices(batch, size, size, below=21),)
    return with_statistics(Model(module, inputs, _pixel_entropy, targets), request)


def video(request: Request, model: str, batch: int, frames: int, size: int) -> Model:
    module = _network(model)
    inputs, targets = (normal(batch, 3, frames, size, size),), (indices(batch, below=400),)
    return with_statistics(Model(module, inputs, cross_entropy, targets), request)


def flow(request: Request, model: str, batch: int, size: int) -> Model:
    module = _network(model)
    frames = tuple(uniform(batch, 3, size, size, low=-1) for _ in range(2))
    targets = (normal(batch, 2, size, size),)
    return with_statistics(Model(module, frames, _flow_error, targets), request)


def _network(name: str, **options: Any) -> Any:
    vision = extra("torchvision")
    if name not in vision.models.list_models():
        raise Unsupported(f"torchvision {vision.__version__} has no {name}")
    with _without_initial_draws():
        module = vision.models.get_model(name, **options)
    return redraw_weights(module)


@contextmanager
def _without_initial_draws() -> Iterator[None]:
    """They take most of the time of building, and every matrix of weights is drawn again."""

    def skipping(draw: Any, tensor: Any, *arguments: Any, **keywords: Any) -> Any:
        is_redrawn = isinstance(tensor, torch.nn.Parameter) and tensor.dim() > 1
        return tensor if is_redrawn else draw(tensor, *arguments, **keywords)

    draws = {name: getattr(torch.nn.init, name) for name in _INITIALISERS}
    vars(torch.nn.init).update({name: partial(skipping, draw) for name, draw in draws.items()})
    try:
        yield
    finally:
        vars(torch.nn.init).update(draws)


def _objects(side: int, model: str) -> dict[str, Any]:
    corners = uniform(_BOXES, 2, high=side / 2)
    boxes = torch.cat([corners, corners + uniform(_BOXES, 2, low=side / 8, high=side / 2)], 1)
    objects = {"boxes": boxes, "labels": torch.ones(_BOXES, dtype=torch.int64)}
    if model.startswith("mask"):
        objects["masks"] = indices(_BOXES, side, side, below=2).byte()
    if model.startswith("keypoint"):
        points = corners[:, None] + uniform(_BOXES, 17, 2, high=side / 8)
        objects["keypoints"] = torch.cat([points, torch.ones(_BOXES, 17, 1)], 2)
    return objects


def _best_scores(output: Any) -> Any:
    """Scores are sorted, so they stay in place where rounding reorders the boxes."""
    detections = output[1] if isinstance(output, tuple) else output  # a script gives the losses too
    return [each["scores"][:_SCORES] for each in detections]


def _summed(output: Any) -> Any:
    return sum((output[0] if isinstance(output, tuple) else output).values())


def _pixel_entropy(output: Any, classes: Any) -> Any:
    return cross_entropy(output["out"], classes)


def _flow_error(estimates: Any, truth: Any) -> Any:
    return sum((each - truth).abs().mean() for each in estimates)
