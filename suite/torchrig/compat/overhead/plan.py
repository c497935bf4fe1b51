"""The models of record_function_bench.py, and other built-in cases, as suites."""

import os
from collections.abc import Mapping
from dataclasses import replace

from torchrig.catalog.workloads import WORKLOADS
from torchrig.errors import unknown
from torchrig.plan.cases import Value, default_case
from torchrig.plan.selection import values_in
from torchrig.plan.suites import MODELS, OPERATORS, SUITES, Suite

# As in the script, they run forward in training mode, recording for gradients.
_SCRIPTS: dict[str, tuple[str, dict[str, Value]]] = {
    "lstm_jit": ("lstm_cell", {"pass": "forward", "mode": "script"}),
    "lstm_eager": ("lstm_cell", {"pass": "forward"}),
    "resnet50_jit": ("resnet50", {"pass": "forward", "batch": 32, "mode": "trace"}),
    "resnet50_eager": ("resnet50", {"pass": "forward", "batch": 32}),
}


def overhead_suite(name: str, lstm: Mapping[str, Value]) -> Suite | None:
    """None if `name` is that of a suite or a file."""
    workload, values = _SCRIPTS.get(name) or (name.partition("[")[0], values_in(name))
    if workload not in WORKLOADS:
        if name in SUITES or os.path.exists(name) or ":" in name:
            return None
        raise unknown("model", name, [*_SCRIPTS, *WORKLOADS])
    own = lstm if name in _SCRIPTS and workload == "lstm_cell" else {}
    case = default_case(WORKLOADS[workload]).with_values({**own, **values})
    suite = MODELS if case.kind == "model" else OPERATORS
    return Suite(suite, (replace(case, captions={"description": name}),))
