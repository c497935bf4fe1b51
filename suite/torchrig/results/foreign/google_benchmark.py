"""Google Benchmark's JSON, which has a record for each repetition and for each aggregate."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from torchrig.errors import InputError
from torchrig.results.document import TIME
from torchrig.results.foreign.namesakes import Namesakes
from torchrig.results.foreign.readings import (
    Failure,
    Figure,
    Import,
    Reading,
    document,
    facts,
    optional,
    outcome,
    required,
)
from torchrig.results.foreign.repetitions import with_deviation
from torchrig.results.foreign.units import Better, metric_name, name_and_unit, nanoseconds

_TIMES = {"real_time": TIME, "cpu_time": "cpu_time"}
_COUNTERS: dict[str, tuple[str, Better]] = {
    "bytes_per_second": ("B/s", "higher"),
    "items_per_second": ("items/s", "higher"),
    "allocs_per_iter": ("", "lower"),
    "max_bytes_used": ("bytes", "lower"),
    "total_allocated_bytes": ("bytes", "lower"),
    "net_heap_growth": ("bytes", "lower"),
}
_NO_COUNTERS = {
    *_TIMES,
    *("family_index", "per_family_instance_index", "repetitions", "repetition_index"),
    *("threads", "iterations"),
}
_STATISTICS = ("mean", "median", "stddev", "cv")
_FITS = {"big_o", "rms"}  # of a family's complexity; they are no benchmark's figures
_HARDWARE = {"num_cpus": "cores", "mhz_per_cpu": "cpu_mhz", "host_name": "node"}


@dataclass
class _Benchmark:
    repetitions: list[dict[str, Any]] = field(default_factory=list)
    aggregates: dict[str, dict[str, Any]] = field(default_factory=dict)


def read(values: list[Any]) -> Import | None:
    top = document(values)
    if not (isinstance(top.get("benchmarks"), list) and isinstance(top.get("context"), dict)):
        return None
    context, names = top["context"], Namesakes()
    readings = [
        reading
        for (name, _), benchmark in _benchmarks(top["benchmarks"]).items()
        for reading in _readings(names.numbered(name), benchmark)
    ]
    warnings = names.warnings()
    if context.get("library_build_type") == "debug":
        warnings += ("Google Benchmark was a debug build, which may affect the times.",)
    if context.get("cpu_scaling_enabled") is True:
        warnings += ("CPU frequency scaling was on, which makes the times noisy.",)
    return Import(
        "Google Benchmark",
        readings,
        version=optional(context, "library_version", str, "'context'") or None,
        started=optional(context, "date", str, "'context'"),
        hardware=facts({ours: context.get(key) for key, ours in _HARDWARE.items()}),
        warnings=warnings,
    )


def _benchmarks(records: list[Any]) -> dict[tuple[str, str], _Benchmark]:
    """By name and index, since a program may register one name twice."""
    titles = [required(each, "name", str, f"benchmark {n}") for n, each in enumerate(records, 1)]
    repeated = {title.removesuffix("_stddev") for title in titles if title.endswith("_stddev")}
    found: dict[tuple[str, str], _Benchmark] = defaultdict(_Benchmark)
    for title, record in zip(titles, records, strict=True):
        if record.keys() & _FITS:
            continue
        stem, _, suffix = title.rpartition("_")
        # Old versions mark an aggregate only by the end of its name.
        implied = "aggregate" if stem in repeated and suffix in _STATISTICS else "iteration"
        kind = record.get("run_type", implied)
        if kind not in ("iteration", "aggregate"):
            raise InputError(f"{title!r} has the run_type {kind!r}, not iteration or aggregate.")
        is_aggregate = kind == "aggregate"
        name = optional(record, "run_name", str, repr(title)) or (stem if is_aggregate else title)
        index = record.get("family_index"), record.get("per_family_instance_index")
        benchmark = found[name, str(index)]
        if is_aggregate:
            statistic = optional(record, "aggregate_name", str, repr(title)) or suffix
            benchmark.aggregates[statistic] = record
        else:
            benchmark.repetitions.append(record)
    return found


def _readings(name: str, benchmark: _Benchmark) -> Iterator[Reading]:
    workload = name.partition("/")[0]
    if failure := _failure([*benchmark.repetitions, *benchmark.aggregates.values()]):
        yield Reading(name, TIME, "ns", failure, workload=workload)
        return
    middle = [benchmark.aggregates[k] for k in ("mean", "median") if k in benchmark.aggregates]
    if not (records := benchmark.repetitions or middle[:1]):
        raise InputError(f"{name!r} has no repetition, and no mean or median.")
    unit = _time_unit(name, records)
    for key, metric in _TIMES.items():
        if metric == TIME or key in records[0]:
            seen = _figure(name, key, records, benchmark)
            yield Reading(name, metric, unit, seen, workload=workload)
    for key, value in records[0].items():
        if key not in _NO_COUNTERS and type(value) in (int, float):
            unit, better = _COUNTERS.get(key) or (name_and_unit(key)[1], None)
            seen = _figure(name, key, records, benchmark)
            yield Reading(name, metric_name(key, ""), unit, seen, better, workload, is_extra=True)


def _failure(records: list[dict[str, Any]]) -> Failure | None:
    """Such a record has times too, and the aggregates of the other repetitions hide it."""
    for each in records:
        if each.get("error_occurred"):
            return Failure("failed", str(each.get("error_message") or "an error occurred"))
    for each in records:
        if each.get("skipped"):
            return Failure.skipped(str(each.get("skip_message") or ""))
    return None


def _time_unit(name: str, records: list[dict[str, Any]]) -> str:
    units = {optional(each, "time_unit", str, repr(name)) or "ns" for each in records}
    if len(units) > 1:
        raise InputError(f"the repetitions of {name!r} have different units of time.")
    if not nanoseconds(unit := units.pop()):
        raise InputError(f"{name!r} gives times in {unit!r}, which is no unit of time.")
    return unit


def _figure(
    name: str, key: str, records: list[dict[str, Any]], benchmark: _Benchmark
) -> Figure | Failure:
    seen = outcome([each.get(key) for each in records], f"{key!r} in {name!r}")
    if records[0] is not benchmark.aggregates.get("mean"):
        return seen
    deviation = benchmark.aggregates.get("stddev", {}).get(key)
    return with_deviation(seen, deviation, records[0].get("repetitions"))
