"""The tests in a file: a list of them for the host, and each as a step."""

from __future__ import annotations

import copy
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import torch

from torchrig.catalog.axes import AXES, MODES
from torchrig.workloads.files import run_file
from torchrig.workloads.interface import Request, Step, Unsupported
from torchrig.workloads.modes import in_mode, keep_saved_tensors
from torchrig.workloads.op_bench import api
from torchrig.workloads.parameters import unread_parameters

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")  # in the text of a function; it differs by process


def list_tests(definition: dict[str, Any], tag: str | None, cuda: bool) -> list[dict[str, Any]]:
    """A test's name is known only once its `init` has run, so those without `tag` are skipped."""
    tests = []
    for key, each in _registrations(definition, cuda):
        if tag not in (None, each.config["tags"]):
            continue
        benchmark, config = each.benchmark(), _spelt(each)
        with suppress(Exception):  # it is listed all the same, and fails when it is measured
            _initialise(benchmark, each, 0)
        gradients = benchmark._auto_sets if each.backward else 0
        for number in range(gradients + 1):
            suffix = {"bwd": number or "all"} if gradients else {}
            test = {
                "origin": each.origin,
                "key": key,
                "gradient": number,
                "name": benchmark.test_name(**config, **suffix),
                "module": benchmark.module_name(),
                "tag": str(each.config["tags"]),
                "config": config,
                "backward": each.backward,
            }
            tests.append(test)
    return tests


def build(request: Request) -> Step:
    found = dict(_registrations(request.definition, request.device.type == "cuda"))
    if request.params["key"] not in found:
        raise Unsupported("in this environment, the file has no such test")
    registration, mode = found[request.params["key"]], request.axes["mode"]
    _require_read(registration)
    benchmark = registration.benchmark()
    _initialise(benchmark, registration, request.params["gradient"])
    inputs = tuple(benchmark.inputs.values())
    if mode == "compile":
        keep_saved_tensors()
    # A call takes its inputs as arguments and hands its output back, so no compiler can drop it.
    forward = benchmark.forward if mode == "eager" else in_mode(benchmark, mode, inputs)
    fixed = (inputs, benchmark, _attributes(benchmark))
    state = {"self": benchmark, "inputs": benchmark.inputs}
    traffic = benchmark.get_memory_traffic_bytes()
    if not registration.backward:
        work = {"bytes": traffic} if traffic else {}
        return Step(partial(forward, *inputs), fixed, work, state=state)
    mean = forward(*inputs).mean()
    # In the file's order: the graph's may differ by release.
    own = [*inputs, *benchmark.parameters(), *_attributes(benchmark)]
    places = {id(each): place for place, each in enumerate(own)}
    leaves = sorted(_leaves(mean), key=lambda leaf: places.get(id(leaf), len(own)))
    if not leaves:
        raise ValueError("the output depends on no tensor that requires a gradient")
    call = partial(torch.autograd.grad, mean, leaves, retain_graph=True, allow_unused=True)

    def from_inputs() -> Any:
        return torch.autograd.grad(benchmark.forward(*inputs).mean(), leaves, allow_unused=True)

    return Step(call, fixed, state=state, from_inputs=from_inputs)


def _require_read(registration: api.Registration) -> None:
    """The test's name has its configuration, of which torchrig applies only a mode of its own."""
    config = _spelt(registration)
    for name in unread_parameters(registration.benchmark.init):
        is_applied = name == "mode" and config.get(name, "").lower() in MODES
        if name in config and name in AXES["model"] and not is_applied:
            raise ValueError(
                f"init never reads '{name}', so the test would claim {name}={config[name]} and "
                "run without it. Use it in init, rename it or remove it"
            )


def _registrations(
    definition: dict[str, Any], cuda: bool
) -> Iterator[tuple[str, api.Registration]]:
    """Each under a key that is the same in every environment, whatever else the file has there."""
    sys.modules["operator_benchmark"] = api
    run_file(definition, "__main__")
    seen: Counter[str] = Counter()
    for each in api.REGISTERED:
        config = _spelt(each)
        if cuda or not any(re.fullmatch(r"cuda(:\d+)?", value) for value in config.values()):
            names = each.benchmark.__name__, each.operator.get("op_name"), each.config["tags"]
            key = repr((each.origin.rpartition("/")[2], *names, each.backward, config))
            seen[key] += 1
            yield f"{key} {seen[key]}", each


def _spelt(registration: api.Registration) -> dict[str, str]:
    config = registration.config
    return {key: _ADDRESS.sub("", str(value)) for key, value in config.items() if key != "tags"}


def _initialise(benchmark: Any, registration: api.Registration, gradient: int) -> None:
    arguments = copy.deepcopy({k: v for k, v in registration.config.items() if k != "tags"})
    if registration.operator:
        benchmark.set_module_name(registration.operator["op_name"])
        arguments["op_func"] = registration.operator["op_func"]
    benchmark._is_backward, benchmark._wanted_gradient = registration.backward, gradient
    torch.manual_seed(0)
    benchmark.init(**arguments)


def _attributes(benchmark: Any) -> list[Any]:
    return [value for value in vars(benchmark).values() if isinstance(value, torch.Tensor)]


def _leaves(output: Any) -> Iterator[Any]:
    """The tensors that `output.backward()` would give a gradient."""
    waiting, seen = [output.grad_fn], {None}
    while waiting:
        node = waiting.pop()
        if node not in seen:
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
            if hasattr(node, "variable"):
                yield node.variable
