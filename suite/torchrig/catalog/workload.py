"""What the catalog says about one workload."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Workload:
    """`definition` goes to the worker, and its hash decides whether two results are comparable.

    `step_seconds` is a rough cost of one step at the default parameters, for estimates only.
    `sizes` are parameters by what bounds a step, and `axes` the other values that suit it.
    `entry` tells the worker which test of a file is meant, and is not hashed.
    `extras` are parameters that a case may give, and that have no default.
    `gpu_params` are those at which a step fills a GPU.
    """

    name: str
    family: str
    definition: dict[str, Any]
    params: dict[str, Any]
    step_seconds: float = 0.0
    sizes: dict[str, dict[str, int]] = field(default_factory=dict)
    axes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    entry: dict[str, Any] = field(default_factory=dict)
    extras: tuple[str, ...] = ()
    gpu_params: dict[str, int] = field(default_factory=dict)
