"""Another tool's figures become a result with one arm."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from unicodedata import normalize

from torchrig.errors import InputError
from torchrig.results.document import (
    FORMAT,
    FORMAT_VERSION,
    TIME,
    Case,
    Environment,
    Measurement,
    Metric,
    Result,
    Run,
)
from torchrig.results.files import as_result
from torchrig.results.foreign.readings import Failure, Figure, Import, Reading
from torchrig.results.foreign.units import Better, direction, is_rate, nanoseconds, stated_direction
from torchrig.stats.intervals import Sample


def file_stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem or path.name


def as_imported(found: Import, text: str, path: Path, label: str, better: Better | None) -> Result:
    """`better` is the direction that the user gave, for what the file leaves open."""
    if not found.readings:
        raise InputError(f"it is in the format of {found.tool}, but holds no measurements.")
    better = better or stated_direction(path.name)
    readings, left_out = _with_directions(found, better)
    run: Run = {
        "id": _digest([file_stem(path), text]),
        "tool": {"name": found.tool, "version": found.version},
        "started": _date(found.started),
        "finished": None,
        "state": "imported",
        "warnings": [*found.warnings, *left_out],
    }
    environment: Environment = {"label": label, "pinned": False, "packages": {}, "variables": {}}
    if found.torch:
        environment["torch"] = found.torch
    if found.python:
        environment["python"] = found.python
    devices = {str(each.params.get("device", "")).partition(":")[0] for each in readings}
    if devices in ({"cpu"}, {"cuda"}):
        environment["target"] = devices.pop()
    result: Result = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "runs": [run],
        "hosts": [],
        "environments": [environment],
        "arms": [
            {"label": label, "run": run["id"], "environment": label, "params": {}, "baseline": None}
        ],
        "definitions": {},
        "cases": [],
        "comparisons": [],
    }
    if found.hardware:
        result["hosts"].append({"id": _digest(found.hardware), "hardware": dict(found.hardware)})
    for case_id, own in _by_case(readings):
        case = _case(case_id, own, label, better, found.one_direction)
        [measurement] = case["measurements"]
        if found.hardware:
            measurement["host"] = result["hosts"][0]["id"]
        if own[0].clock:
            measurement["timing"] = own[0].clock
        if definition := dict(own[0].definition):
            measurement["definition"] = f"{found.tool}/{_digest(definition)}"
            result["definitions"][measurement["definition"]] = definition
        result["cases"].append(case)
    return as_result([result])


def _with_directions(found: Import, better: Better | None) -> tuple[list[Reading], list[str]]:
    """The readings less the extra ones that have no direction, and a warning that names those."""
    kept, names = [], set()
    for each in found.readings:
        if each.is_extra and not _direction(each, better, found.one_direction):
            names.add(each.metric)
        else:
            kept.append(each)
    warning = (
        f"Left out, since the file doesn't say which way is better: {', '.join(sorted(names))}. "
        "Add --better lower or --better higher to read them."
    )
    return kept, [warning] * bool(names)


def _by_case(readings: Sequence[Reading]) -> Iterator[tuple[str, list[Reading]]]:
    by_name = defaultdict(list)
    for reading in readings:
        if not reading.name.strip():
            raise InputError("one of its cases has no name.")
        # An accent has two spellings, and macOS prefers the other one.
        by_name[normalize("NFC", reading.name.strip())].append(reading)
    for name, namesakes in by_name.items():
        keys = sorted({key for each in namesakes for key in each.params})
        varying = [key for key in keys if len({each.params.get(key) for each in namesakes}) > 1]
        cases = defaultdict(list)
        for each in namesakes:
            words = ",".join(f"{key}={each.params[key]}" for key in varying if key in each.params)
            cases[f"{name}[{words}]" if words else name].append(each)
        yield from cases.items()


def _case(
    case_id: str, readings: Sequence[Reading], arm: str, better: Better | None, one_direction: bool
) -> Case:
    metrics: dict[str, Metric] = {}
    failures: dict[str, Failure] = {}
    for reading in readings:
        name, outcome = reading.metric, reading.outcome
        if name in metrics or name in failures:
            raise InputError(f"it has the {name} of {case_id!r} twice. Remove or rename one.")
        if isinstance(outcome, Failure):
            failures[name] = outcome
        elif name == TIME and (least := min((outcome.value, *outcome.samples))) <= 0:
            failures[name] = Failure("failed", f"the file's time is {least:g}")
        else:
            metrics[name] = _metric(reading, outcome, _better(reading, better, one_direction))
    measurement: Measurement = {"arm": arm, "status": "ok", "rounds": [], "metrics": metrics}
    warnings = [f"{arm} has no {name}: {failure.reason}" for name, failure in failures.items()]
    if TIME in failures or not metrics:
        failure = failures.get(TIME) or next(iter(failures.values()))
        measurement |= {"status": failure.status, "reason": failure.reason, "metrics": {}}
        warnings = []
    return {
        "id": case_id,
        "workload": readings[0].workload or readings[0].name,
        "params": dict(readings[0].params),
        "warnings": warnings,
        "measurements": [measurement],
    }


def _direction(reading: Reading, given: Better | None, one_direction: bool) -> Better | None:
    certain = nanoseconds(reading.unit) or is_rate(reading.unit)
    implied = direction(reading.metric, reading.unit)
    if one_direction and not certain:
        return reading.better or given or implied
    if reading.metric == TIME:
        return implied
    return reading.better or implied or given or reading.usually


def _better(reading: Reading, given: Better | None, one_direction: bool) -> Better:
    if not (found := _direction(reading, given, one_direction)):
        unit = f", in {reading.unit}," if reading.unit else ""
        raise InputError(
            f"it doesn't say whether the {reading.metric} of {reading.name!r}{unit} is better "
            "lower or higher. Add --better lower or --better higher."
        )
    return found


def _metric(reading: Reading, figure: Figure, better: Better) -> Metric:
    scale = nanoseconds(reading.unit)
    metric: Metric = {
        "unit": "ns" if scale else reading.unit,
        "better": better,
        "value": _scaled(figure.value, scale),
    }
    bounds = [_scaled(bound, scale) for bound in figure.interval or ()]
    if len(figure.samples) > 1:
        metric["samples"] = [_scaled(sample, scale) for sample in figure.samples]
        sample = Sample.of(metric["samples"])
        bounds = bounds or [bound - sample.mean + metric["value"] for bound in sample.interval()]
    if bounds and bounds[0] > 0:
        metric["low"], metric["high"] = bounds
    return metric


def _scaled(value: float, scale: int | None) -> float:
    """In decimal, so that 14.3181 us becomes 14318.1 ns and not 14318.099999999999."""
    return float(Decimal(repr(value)) * (scale or 1))


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _date(text: str | None) -> str | None:
    try:
        return datetime.fromisoformat(text or "").isoformat(timespec="seconds")
    except ValueError:
        return None
