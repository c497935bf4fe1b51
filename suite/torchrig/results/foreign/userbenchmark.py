"""The metrics files of TorchBench's userbenchmarks."""

import re
from collections.abc import Sequence
from typing import Any

from torchrig.results.document import TIME
from torchrig.results.foreign.readings import (
    Failure,
    Figure,
    Import,
    Reading,
    document,
    optional,
    outcome,
)
from torchrig.results.foreign.rows import Row, answer_entry, json_text, shared_torch
from torchrig.results.foreign.units import metric_name, name_and_unit

# extra_args may hold commas, so only the key's end is taken apart.
_KEYS = (
    re.compile(r"(?P<name>model=.*), metric=(?P<metric>\w+)", re.DOTALL),
    re.compile(r"(?P<name>.+)_(?P<metric>latency|cmem|gmem|throughput)", re.DOTALL),
)
_WORKLOAD = re.compile(r"model=([^,]+)|test_\w+\[([^-\]]+)-|(\w+)-(?:eval|train)$")
_UNITS = {"latency": "ms", "latencies": "ms"} | dict.fromkeys(
    ("cmem", "gmem", "cpu_peak_mem", "gpu_peak_mem"), "GB"
)
_ANSWERS = {"memleak": {"True": 1.0, "False": 0.0}, "accuracy": {"pass": 1.0}}


def read(values: list[Any]) -> Import | None:
    top = document(values)
    if not (isinstance(top.get("metrics"), dict) and "environ" in top):
        return None
    environ = optional(top, "environ", dict, "the file")
    device = optional(environ, "device", str, "'environ'")
    return Import(
        "TorchBench",
        [_reading(key, value) for key, value in top["metrics"].items()],
        torch=optional(environ, "pytorch_version", str, "'environ'"),
        hardware={"device": device} if device else {},
    )


def _reading(key: str, value: Any) -> Reading:
    if match := next(filter(None, (grammar.fullmatch(key) for grammar in _KEYS)), None):
        name, metric = match["name"], match["metric"]
        unit = _UNITS.get(metric) or name_and_unit(metric)[1]
    else:
        name, (metric, unit) = key, name_and_unit(key)
    answer = _ANSWERS.get(metric, {}).get(str(value))
    seen: Figure | Failure = outcome(value, repr(key)) if answer is None else Figure(answer)
    model = _WORKLOAD.match(name)
    workload = next(filter(None, model.groups())) if model else None
    return Reading(name, metric_name(metric, unit), unit, seen, workload=workload)


def write(rows: Sequence[Row]) -> str:
    # The regression detectors look up the git version, which a result doesn't hold.
    environ = {"pytorch_git_version": "", "pytorch_version": shared_torch(rows) or ""}
    metrics = {_key(row.name): _value(row) for row in rows}
    return json_text(
        {"name": "torchrig", "environ": answer_entry(rows) | environ, "metrics": metrics}
    )


def _key(name: str) -> str:
    return f"{name}, metric=latencies" if name.startswith("model=") else f"{name}_latency"


def _value(row: Row) -> float | str:
    return row.measurement["metrics"][TIME]["value"] / 1e6 if row.ok else row.failure
