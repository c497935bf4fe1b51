"""Records of PyTorch's benchmark database, version 3."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from torchrig.errors import InputError
from torchrig.results.document import TIME, Scalar
from torchrig.results.foreign.operators import case_name, cuda_warning
from torchrig.results.foreign.readings import (
    Import,
    Reading,
    optional,
    outcome,
    records,
    required,
)
from torchrig.results.foreign.rows import Row, json_text
from torchrig.results.foreign.units import Better, metric_name, name_and_unit

_DIRECTIONS: dict[str, Better] = {"lower": "lower", "higher": "higher"}
_OPERATOR_METRICS = {"peak memory": "peak_memory", "memory bandwidth": "memory_bandwidth"}
_FIRST_MILLISECOND = 10**11  # as seconds, this would be the year 5138


@dataclass(frozen=True, kw_only=True)
class Subject:
    """What a record's metric was measured on."""

    benchmark: str
    training: bool
    dtype: str
    details: dict[str, Any]
    model: str
    model_type: str
    origin: str
    model_details: dict[str, str] | None = None
    torch: str | None = None


def read(values: list[Any]) -> Import | None:
    found = records(values, "metric")
    if not any(isinstance(each, dict) and _has_values(each.get("metric")) for _, each in found):
        return None
    readings = [_reading(record, place) for place, record in found]
    operators = [each.name for each in readings if "operator_name" in each.params]
    place, first = found[0]
    runner = next(iter(optional(first, "runners", list, place)), None)
    dependencies = optional(first, "dependencies", dict, place)
    torch = optional(dependencies, "torch", dict, place) or optional(
        dependencies, "pytorch", dict, place
    )
    return Import(
        "PyTorch benchmark database",
        readings,
        version="v3",
        started=_date(first.get("timestamp")),
        torch=optional(torch, "version", str, place),
        hardware=runner if isinstance(runner, dict) else {},
        warnings=cuda_warning(operators),
    )


def _has_values(metric: Any) -> bool:
    return isinstance(metric, dict) and "benchmark_values" in metric


def _reading(record: Any, place: str) -> Reading:
    metric = required(record, "metric", dict, place)
    title = required(metric, "name", str, f"the metric of {place}")
    benchmark, model = (optional(record, key, dict, place) for key in ("benchmark", "model"))
    extra = optional(metric, "extra_info", dict, place)
    stem, unit = name_and_unit(title)
    if given := optional(metric, "unit", str, place) or optional(extra, "unit", str, place):
        stem, unit = title, given
    params = _params(record, benchmark, model, place)
    name = optional(model, "name", str, place) or optional(benchmark, "name", str, place) or title
    mode = optional(benchmark, "mode", str, place)
    if "operator_name" in params:
        name, stem = case_name(name, mode == "training"), _OPERATOR_METRICS.get(stem, stem)
    if not _has_values(metric):
        raise InputError(f"the metric of {place} has no 'benchmark_values'.")
    # A dashboard keeps a failure as a record without values.
    seen = metric["benchmark_values"]
    if seen in ([], None):
        seen = extra.get("failure")
    return Reading(
        name,
        metric_name(stem, unit),
        unit,
        outcome(seen, f"'benchmark_values' in {place}"),
        better=_DIRECTIONS.get(str(extra.get("better"))),
        params=params,
        definition={"mode": mode} if mode else {},
    )


def _params(
    record: dict[str, Any], benchmark: dict[str, Any], model: dict[str, Any], place: str
) -> dict[str, Scalar]:
    """All that may tell two records with one model's name apart."""
    found = {
        **optional(model, "extra_info", dict, place),
        **optional(benchmark, "extra_info", dict, place),
        "benchmark": benchmark.get("name"),
        "mode": benchmark.get("mode"),
        "dtype": benchmark.get("dtype"),
        "backend": model.get("backend"),
        "inputs": record.get("inputs") or None,
    }
    return {
        key: value if isinstance(value, str) else json.dumps(value, sort_keys=True)
        for key, value in found.items()
        if value not in (None, "") and key != "description"
    }


def _date(timestamp: Any) -> str | None:
    if not isinstance(timestamp, int | float) or not 0 < timestamp < _FIRST_MILLISECOND * 1000:
        return None
    seconds = timestamp if timestamp < _FIRST_MILLISECOND else timestamp / 1000
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def write(rows: Sequence[Row]) -> str:
    return json_text([each for row in rows for each in _records(row)])


def record(
    subject: Subject, name: str, values: list[float], unit: str, **details: str
) -> dict[str, Any]:
    """One metric. The table has no column for a unit or a direction, so they go in extra_info.

    With no `details` it has the older layout of operators' dashboards, with a key for the unit.
    """
    benchmark = {
        "name": subject.benchmark,
        "mode": "training" if subject.training else "inference",
        "dtype": subject.dtype,
        "extra_info": subject.details,
    }
    model = {"name": subject.model, "type": subject.model_type, "origins": [subject.origin]}
    written: dict[str, Any] = {"benchmark": benchmark, "model": model}
    if subject.model_details:
        written["model"]["extra_info"] = subject.model_details
    if subject.torch:
        written["dependencies"] = {"torch": {"repo": "pytorch/pytorch", "version": subject.torch}}
    metric: dict[str, Any] = (
        {"benchmark_values": values, "extra_info": {"unit": unit, **details}}
        if details
        else {"unit": unit, "benchmark_values": values, "target_value": None}
    )
    return written | {"metric": {"name": name, **metric}}


def _records(row: Row) -> Iterator[dict[str, Any]]:
    subject = Subject(
        benchmark="torchrig",
        training=row.training,
        dtype=str(row.params.get("dtype", "float32")),
        details={"device": row.device, "arm": row.measurement["arm"]},
        model=row.name,
        model_type=row.case["workload"],
        origin="torchrig",
        torch=row.environment.get("torch"),
    )
    if not row.ok:
        yield record(subject, "latency", [], "ns", failure=row.failure)
        return
    for name, metric in row.measurement["metrics"].items():
        title = "latency" if name == TIME else name
        yield record(subject, title, [metric["value"]], metric["unit"], better=metric["better"])
