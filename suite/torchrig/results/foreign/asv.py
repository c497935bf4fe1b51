"""A result file of airspeed velocity: one commit, in one environment, on one machine."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from typing import Any

from torchrig.errors import InputError
from torchrig.results.decoding import MAX_LINES, json_values, read_text
from torchrig.results.document import TIME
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
from torchrig.results.foreign.repetitions import STRETCHES, is_positive, with_samples
from torchrig.results.foreign.units import direction, nanoseconds

_INDEX = "benchmarks.json"  # above the machines' folders; only it has units and parameters' names
_VERSIONS = ("1", "2")
_TYPES = {
    "time": r"time(raw)?_.|Time(raw)?[A-Z_].",
    "peakmemory": r"peakmem_.|PeakMem[A-Z_].",
    "memory": r"mem_.|Mem[A-Z_].",
}
_METRICS = {
    "time": (TIME, "s"),
    "peakmemory": ("peak_memory", "bytes"),
    "memory": ("memory", "bytes"),
}
_HARDWARE = {"cpu": "cpu", "num_cpu": "cores", "os": "os", "arch": "machine", "machine": "node"}
_LAST_MILLISECOND = 10**14  # the year 5138
_NO_UNIT = "unit"  # asv's default

_Row = dict[str, Any]  # one benchmark, by the columns of version 2


def read(values: list[Any], path: Path) -> Import | None:
    top = document(values)
    if not (isinstance(top.get("results"), dict) and "commit_hash" in top):
        return None
    if (version := str(top.get("version")).removesuffix(".0")) not in _VERSIONS:
        raise InputError(f"it has asv's format version {version}, and torchrig reads 1 and 2.")
    index, row_of = _index(path), _row if version == "2" else _old_row
    readings: list[Reading] = []
    unknown = []
    for name in top["results"]:
        row = row_of(top, name)
        entry = _entry(index, name, row)
        kind = optional(entry, "type", str, _INDEX) or _type(name, row)
        unknown += [name] * (kind not in _METRICS and not entry)
        readings += _readings(name, row, kind, entry)
    warnings = (
        f"Benchmarks with no known unit: {len(unknown)}, such as {name}. asv keeps units in "
        f"{_INDEX}, in the folder above this file's."
        for name in unknown[:1]
    )
    machine, date = optional(top, "params", dict, "the file"), top.get("date", 0)
    requirements = optional(top, "requirements", dict, "the file")
    dated = is_positive(date) and date < _LAST_MILLISECOND
    return Import(
        "asv",
        readings,
        started=datetime.fromtimestamp(date / 1e3, UTC).isoformat() if dated else None,
        torch=_release(*(requirements.get(key) for key in ("torch", "pip+torch", "pytorch"))),
        python=_release(top.get("python")),
        hardware=facts({ours: machine.get(key) for key, ours in _HARDWARE.items()}),
        warnings=tuple(warnings),
    )


def _release(*texts: Any) -> str | None:
    """In a version's place, asv may have nothing, or the path of an interpreter."""
    return next((each for each in texts if isinstance(each, str) and each[:1].isdigit()), None)


def _index(path: Path) -> dict[str, Any]:
    folder = path.resolve().parent
    for place in (folder.parent / _INDEX, folder / _INDEX):
        if place.is_file():
            try:
                return document(json_values(read_text(place)))
            except InputError as error:
                raise InputError(f"its units are in {place}, but {error}") from error
    return {}


def _entry(index: dict[str, Any], name: str, row: _Row) -> dict[str, Any]:
    """The index describes the latest code, whose unit may not be that of an older result."""
    entry = optional(index, name, dict, _INDEX)
    versions = entry.get("version"), row.get("version")
    return entry if None in versions or versions[0] == versions[1] else {}


def _row(top: dict[str, Any], name: str) -> _Row:
    """asv leaves out the empty cells at a row's end."""
    columns = map(str, required(top, "result_columns", list, "the file"))
    return dict(zip(columns, optional(top["results"], name, list, "'results'"), strict=False))


def _old_row(top: dict[str, Any], name: str) -> _Row:
    found = top["results"][name]
    row = dict(found) if isinstance(found, dict) else {"result": found}
    for key in ("result", "stats"):
        if row.get(key) is not None and not isinstance(row[key], list):
            row[key] = [row[key]]
    stats = [each if isinstance(each, dict) else {} for each in row.get("stats") or ()]
    bounds = [optional(each, "ci_99", list, repr(name)) or [None] for each in stats]
    return row | {
        "version": optional(top, "benchmark_version", dict, "the file").get(name),
        "stats_ci_99_a": [each[0] for each in bounds],
        "stats_ci_99_b": [each[-1] for each in bounds],
    }


def _type(name: str, row: _Row) -> str:
    """As asv tells it, by the function's name. Only a timing has statistics."""
    function = name.rpartition(".")[2]
    named = (kind for kind, start in _TYPES.items() if re.match(start, function))
    timed = any(each is not None for each in optional(row, "stats_ci_99_b", list, repr(name)))
    return next(named, "time" if timed and not re.match("track_|Track", function) else "track")


def _readings(name: str, row: _Row, kind: str, entry: dict[str, Any]) -> Iterator[Reading]:
    grid = _grid(name, row)
    unit = optional(entry, "unit", str, _INDEX)
    unit = "" if unit == _NO_UNIT else unit
    metric, unit = _METRICS.get(kind) or (TIME if nanoseconds(unit) else "value", unit)
    keys = optional(entry, "param_names", list, _INDEX)
    for place, values in enumerate(grid):
        if len(keys) != len(values):
            keys = [f"param{number}" for number in range(1, len(values) + 1)]
        yield Reading(
            f"{name}({', '.join(values)})" if values else name,
            metric,
            unit,
            _outcome(name, row, place),
            better="lower" if kind in _METRICS else direction(name, unit),
            workload=name,
            params={str(key): _value(text) for key, text in zip(keys, values, strict=True)},
            definition=facts({"version": row.get("version")}),
            usually="lower",  # asv calls any rise a regression
        )


def _grid(name: str, row: _Row) -> list[tuple[str, ...]]:
    """Every combination of the parameters, in the order of the results."""
    axes = optional(row, "params", list, repr(name))
    if not all(isinstance(each, list) for each in axes):
        raise InputError(f"'params' in {name!r} must hold an array for each parameter.")
    size, results = math.prod(map(len, axes)), optional(row, "result", list, repr(name))
    if size > MAX_LINES:
        raise InputError(f"{name!r} has more than {MAX_LINES:,} cases, which is the limit.")
    if results and len(results) != size:
        raise InputError(
            f"{name!r} has {len(results)} results for {size} combinations of parameters."
        )
    return list(product(*(map(str, each) for each in axes)))


def _value(text: str) -> str | int:
    """asv saves the `repr` of a parameter."""
    if re.fullmatch(r"-?[0-9]{1,18}", text):
        return int(text)
    return text[1:-1] if re.fullmatch(r"'[^'\\]*'", text) else text


def _outcome(name: str, row: _Row, place: int) -> Figure | Failure:
    def cell(column: str) -> Any:
        cells = optional(row, column, list, repr(name))
        return cells[place] if place < len(cells) else None

    value = cell("result")
    if value is None:
        return Failure("failed", "asv has no result: the benchmark or its build failed")
    if isinstance(value, float) and math.isnan(value):
        return Failure.skipped()
    seen = outcome(int(value) if isinstance(value, bool) else value, f"a result of {name!r}")
    low, high = cell("stats_ci_99_a"), cell("stats_ci_99_b")
    if isinstance(seen, Figure) and is_positive(low) and is_positive(high) and low < high:
        seen = replace(seen, interval=(low, high))
    return with_samples(seen, cell("samples"), STRETCHES)
