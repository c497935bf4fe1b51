"""pyperf's JSON, where a run is a process, as a round is here."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from torchrig.errors import InputError
from torchrig.results.document import TIME, step_time
from torchrig.results.foreign.readings import (
    Failure,
    Figure,
    Import,
    Reading,
    document,
    optional,
    outcome,
    required,
)
from torchrig.results.foreign.rows import Row, answer_entry, json_text
from torchrig.results.text import visible

_VERSIONS = ("1.0", "6", "5")
_METRICS = {"second": (TIME, "s"), "byte": ("memory", "B"), "integer": ("count", "")}
_HARDWARE = {"cpu_model_name": "cpu", "cpu_count": "cores", "platform": "os"}


def read(values: list[Any]) -> Import | None:
    top = document(values)
    if not (isinstance(top.get("benchmarks"), list) and "version" in top):
        return None
    if not any(isinstance(each, dict) and "runs" in each for each in top["benchmarks"]):
        return None
    if str(top["version"]) not in _VERSIONS:
        raise InputError(
            f"it has pyperf's format version {top['version']!r}, and torchrig reads "
            f"{', '.join(_VERSIONS)}."
        )
    suite = optional(top, "metadata", dict, "the file")
    found = [
        _benchmark(each, suite, f"benchmark {n}") for n, each in enumerate(top["benchmarks"], 1)
    ]
    metadata = found[0][1]
    return Import(
        "pyperf",
        [reading for reading, _ in found],
        version=optional(metadata, "perf_version", str, "the metadata") or None,
        started=optional(metadata, "date", str, "the metadata"),
        python=optional(metadata, "python_version", str, "the metadata").partition(" ")[0],
        torch=optional(metadata, "torch_version", str, "the metadata"),
        hardware={ours: metadata[key] for key, ours in _HARDWARE.items() if key in metadata},
    )


def _benchmark(benchmark: Any, suite: dict[str, Any], place: str) -> tuple[Reading, dict[str, Any]]:
    """Its reading, and its first run's metadata with all that it inherits."""
    runs = required(benchmark, "runs", list, place)
    if not runs or not all(isinstance(run, dict) for run in runs):
        raise InputError(f"'runs' in {place} must hold one or more objects.")
    metadata = (
        suite
        | optional(benchmark, "common_metadata", dict, place)
        | optional(benchmark, "metadata", dict, place)
        | optional(runs[0], "metadata", dict, place)
    )
    name = required(metadata, "name", str, f"the metadata of {place}")
    unit = optional(metadata, "unit", str, place) or "second"
    if unit not in _METRICS:
        raise InputError(f"{place} has the unit {unit!r}, which is none of {', '.join(_METRICS)}.")
    # Calibration runs have no values, and version 5 calls them samples.
    lists = [
        optional(r, "values", list, place) or optional(r, "samples", list, place) for r in runs
    ]
    seen = outcome([value for values in lists for value in values], f"a value in {place}")
    if isinstance(seen, Figure):
        # Values from one process are not independent, so each process gives one sample.
        seen = Figure(seen.value, tuple(_mean(values, place) for values in lists if values))
    return Reading(name, *_METRICS[unit], seen, better="lower"), metadata


def _mean(values: list[Any], place: str) -> float:
    seen = [outcome(value, place) for value in values]
    return fmean(each.value for each in seen if not isinstance(each, Failure))


def write(rows: Sequence[Row]) -> str:
    benchmarks = [_written(row) for row in rows]
    metadata = {**answer_entry(rows), "unit": "second"}
    return json_text({"version": "1.0", "metadata": metadata, "benchmarks": benchmarks})


def _written(row: Row) -> dict[str, Any]:
    """One value a round: pyperf's t-test would take each block as independent."""
    time = row.measurement["metrics"][TIME]
    rounds = list(map(step_time, row.measurement["rounds"]))
    # pyperf refuses a line break in a name, strips its ends, and prints it as it is.
    metadata = {"name": visible(row.name).strip() or repr(row.name)}
    if torch := visible(row.environment.get("torch", "")).strip():
        metadata["torch_version"] = torch
    values = rounds or time.get("samples") or [time["value"]]
    return {"metadata": metadata, "runs": [{"values": [value / 1e9]} for value in values]}
