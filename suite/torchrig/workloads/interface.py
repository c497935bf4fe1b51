"""What a workload is given, and the two things that it may give back."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, Callable, ContextManager, Mapping


class Unsupported(Exception):
    """This release or target lacks what the case needs. That is a finding, not a failure."""


class Missing(Exception):
    """There is no workload of that name."""


@dataclass(frozen=True)
class Request:
    """One case in one arm. `axes` holds the shared axes and `params` the workload's own.

    `name` is the arm's label and the case's id. `cache` is a folder for what they compile, and
    `files` holds what the host has sent. They last for the run, as does the folder of `draws`.
    A user's file runs inside `importing`, so that its time counts as an import's.
    """

    definition: dict[str, Any]
    params: dict[str, Any]
    axes: dict[str, Any]
    device: Any
    name: tuple[str, ...] = ()
    cache: str = ""
    files: str = ""
    draws: str = ""
    importing: Callable[[], ContextManager[None]] = nullcontext


@dataclass(frozen=True)
class Step:
    """`call` is timed, and returns what to compare. `inputs` are hashed and must not drift.

    One call does `work` as many times as `repeats` says. A `partial` call returns only the first
    of the outputs that it has elsewhere, and a `streamed` one moves them and its inputs too.
    `traffic` gives the bytes that a call moves, from its output. `select_outputs` and `precision`
    are as in a Model. `state` has the variables that a call may change, by name, and is by default
    whatever it can reach. `from_inputs` also repeats a forward pass that the setup made.
    `untimed_ns` is how much of all calls so far went to work that is not the step's. A step that
    generates text has a `decoder`, with which it is timed token by token.
    """

    call: Callable[[], Any]
    inputs: Any = ()
    work: dict[str, float] = field(default_factory=dict)
    repeats: int = 1
    partial: bool = False
    streamed: bool = False
    traffic: Callable[[Any], float] | None = None
    state: Mapping[str, Any] | None = None
    from_inputs: Callable[[], Any] | None = None
    select_outputs: Callable[[Any], Any] | None = None
    precision: str = ""
    untimed_ns: Callable[[], int] = int
    decoder: Any = None


@dataclass(frozen=True)
class Model:
    """A float32 module on the CPU, which the device casts, moves, compiles or trains.

    Training calls `loss(module(*inputs), *targets)`. Targets are kept apart from the loss
    because PopTorch must trace them as inputs. `streamed` inputs start each step on the host,
    where the output ends it. `layers` is the part of the module that pipeline splits name.

    `select_outputs` picks what to compare from an output of evaluation. `precision` names the
    arithmetic, if it is coarser than the weights' dtype shows. A module `as_built` keeps its own
    dtypes, and so do its inputs, unless another dtype is asked for.
    """

    module: Any
    inputs: tuple[Any, ...]
    loss: Callable[..., Any] | None = None
    targets: tuple[Any, ...] = ()
    streamed: bool = False
    layers: Any = None
    select_outputs: Callable[[Any], Any] | None = None
    precision: str = ""
    as_built: bool = False
