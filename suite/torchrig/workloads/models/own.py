"""The functions that a user's file marks with `torchrig.workload`."""

from __future__ import annotations

import inspect
import math
import os
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

import torch

from torchrig.catalog import step_code
from torchrig.catalog.axes import AXES, AXIS_NAMES
from torchrig.catalog.marking import MARK, PATHS, RULES, SCALARS, is_value
from torchrig.workloads import source
from torchrig.workloads.files import run_file
from torchrig.workloads.inputs import map_tensors, tensors_in
from torchrig.workloads.interface import Model, Request, Step, Unsupported
from torchrig.workloads.models.keywords import ByName
from torchrig.workloads.models.losses import mean_square
from torchrig.workloads.modes import in_mode
from torchrig.workloads.parameters import unread_parameters

_RETURNS = "a step to call, or (module, inputs), which a loss and its targets may follow"


def list_workloads(definition: dict[str, Any], paths: dict[str, str]) -> list[dict[str, Any]]:
    """Nothing is built. A default that is no scalar stays out of ids.

    A flag can still replace those in `lists`. Values of `tuples` arrive as lists, from JSON.
    """
    found = []
    for name, function in _marked(definition, paths).items():
        grid, defaults, lists = getattr(function, MARK), {}, []
        for key, each in _parameters(function).items():
            default = grid[key][0] if key in grid else each.default
            if key == "device":
                continue
            if default is each.empty:
                raise TypeError(f"{name}: give '{key}' a default, or values in the decorator")
            if key in grid or isinstance(default, SCALARS):
                defaults[key] = default
            elif is_value(default) and key not in (*AXIS_NAMES, "batch"):
                lists.append(key)
        found.append(
            {
                "name": name,
                "defaults": defaults,
                "grid": grid,
                "lists": lists,
                "tuples": sorted(k for k in grid if any(isinstance(v, tuple) for v in grid[k])),
                "unread": unread_parameters(function),
                "rules": _plain(getattr(function, RULES)),
            }
        )
    return found


def _plain(value: Any) -> Any:
    """What JSON can't carry goes as its text, which the host then refuses."""
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return [_plain(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return repr(value)
    return value if isinstance(value, SCALARS) else repr(value)


def build(request: Request) -> Model | Step:
    params, name = deepcopy(request.params), request.definition["function"]
    with request.importing():
        function = _marked(request.definition, params.pop(PATHS)).get(name)
    if function is None:
        raise Unsupported(f"in this environment, the file has no workload {name}")
    scope = {"inspect": inspect, "function": function, "params": params, "device": request.device}
    source.run(step_code.own_call(request.definition), scope)
    built, batch = scope["built"], scope["batch"]
    if isinstance(built, tuple) and 2 <= len(built) <= 4 and isinstance(built[0], torch.nn.Module):
        return _model(batch, *built)
    if isinstance(built, torch.nn.Module) or not callable(built):
        raise TypeError(f"{name} must return {_RETURNS}, not a {type(built).__name__}")
    return _step(built, request, batch)


def _marked(definition: dict[str, Any], paths: dict[str, str]) -> dict[str, Any]:
    # Not as __main__: a script's own training loop must not start.
    module = run_file(definition, os.path.splitext(definition["file"])[0].replace("/", "."), paths)
    return {k: v for k, v in vars(module).items() if inspect.isfunction(v) and hasattr(v, MARK)}


def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    every = inspect.signature(function).parameters
    return {k: v for k, v in every.items() if v.kind not in (v.VAR_POSITIONAL, v.VAR_KEYWORD)}


def _model(
    batch: int | None, module: Any, inputs: Any, loss: Any = mean_square, targets: Any = ()
) -> Model:
    if not callable(loss):
        raise TypeError(f"a workload must return {_RETURNS}; the loss is a {type(loss).__name__}")
    if isinstance(inputs, Mapping):
        module, inputs = _by_position(module, dict(inputs))
    data = _arguments(inputs), _arguments(targets)
    if batch:
        data = _resized(data, batch)
    return Model(module, data[0], loss, data[1], as_built=True)


def _arguments(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, (tuple, list)) else (given,)


def _by_position(module: Any, named: dict[str, Any]) -> tuple[Any, tuple[Any, ...]]:
    bound = inspect.signature(module.forward).bind(**named)
    if bound.kwargs:
        return ByName(module, list(named)), tuple(named.values())
    return module, bound.args


def _resized(data: Any, batch: int) -> Any:
    """Repeat or cut the rows of every tensor that has as many as the first."""
    tensors = tensors_in(data)
    if not tensors or not tensors[0].dim():
        raise Unsupported("its inputs have no batch to resize; give the function a parameter batch")
    rows, order = tensors[0].shape[:1], torch.arange(batch) % len(tensors[0])
    return map_tensors(lambda each: each[order] if each.shape[:1] == rows else each, data)


def _step(call: Any, request: Request, batch: int | None) -> Step:
    """Its code is run as it is, so an axis that would have to reach into it can't apply."""
    mode = request.axes["mode"]
    asked = [
        axis
        for axis, values in AXES["model"].items()
        if request.axes[axis] != values[0] and (axis, mode) != ("mode", "compile")
    ]
    if asked := asked + ["batch"] * bool(batch):
        raise Unsupported(
            f"a step has no axis {asked[0]}: return a module and its inputs, or take a parameter"
        )
    return Step(in_mode(call, mode, ()), _held_by(call), state={"step": call})


def _held_by(call: Any) -> list[Any]:
    """The closest that a step has to inputs."""
    if isinstance(call, partial):
        return [call.func, call.args, call.keywords]
    held = []
    for cell in getattr(call, "__closure__", None) or ():
        with suppress(ValueError):  # a name that is not bound yet
            held.append(cell.cell_contents)
    return held
