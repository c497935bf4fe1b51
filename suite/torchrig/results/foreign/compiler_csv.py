"""The CSV of PyTorch's compiler benchmarks, benchmarks/dynamo: of performance or of accuracy."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchrig.results.document import TIME, Scalar
from torchrig.results.foreign.decimals import plain_number
from torchrig.results.foreign.namesakes import Namesakes
from torchrig.results.foreign.readings import Failure, Figure, Import, Reading, outcome
from torchrig.results.foreign.tables import Record, Table, find_table
from torchrig.results.foreign.units import Better
from torchrig.results.text import from_cell

PERFORMANCE, ACCURACY = "PyTorch's compiler benchmarks", "PyTorch's compiler accuracy checks"

_NAME, _DEVICE, _BATCH, _TAG = "name", "dev", "batch size", "tag"
_STATUS, _LATENCY, _SPEEDUP = "accuracy", "abs latency", "speedup"
_COMPILATION, _BREAKS = "compilation latency", "graph breaks"
_MEMORY = ("compression ratio", "eager peak mem", "dynamo peak mem")  # 0 where it isn't measured
_FIGURES: dict[str, tuple[str, Better]] = {
    _LATENCY: ("ms", "lower"),
    _SPEEDUP: ("", "higher"),
    _COMPILATION: ("s", "lower"),
    "compression ratio": ("", "higher"),
    "eager peak mem": ("GB", "lower"),
    "dynamo peak mem": ("GB", "lower"),
    "unique graphs": ("", "lower"),
    _BREAKS: ("", "lower"),
    "unique graph breaks": ("", "lower"),
    "cudagraph skips": ("", "lower"),
}
_ZERO = re.compile(r"0([.,]0*)?")
_CPU_MEMORY = (
    "On the CPU, some versions of the compiler benchmarks give peaks of memory that are 100 times "
    "too high."
)


def is_header(columns: set[str]) -> bool:
    """A name and an accuracy alone could be anybody's table."""
    return (
        _NAME in columns
        and bool(columns & {_STATUS, _LATENCY, _SPEEDUP})
        and bool(columns & {_DEVICE, _LATENCY, _BREAKS})
    )


def read(text: str) -> Import | None:
    if not (table := find_table(text, is_header)):
        return None
    table.require_once(_NAME, _DEVICE, _BATCH, _TAG, _STATUS, *_FIGURES)
    for column in (_LATENCY, _COMPILATION):
        table.require_time_unit(column)
    leading = next(each for each in (_LATENCY, _SPEEDUP, _STATUS) if each in table.columns)
    found = table.records(_NAME, leading, "status" if leading == _STATUS else "figure")
    records = [(line, _realigned(record)) for line, record in found]
    mark = table.decimal_mark(records, [each for each in _FIGURES if each in table.columns])
    names, readings = Namesakes(), []
    for (line, record), params in zip(records, _params(records), strict=True):
        model = from_cell(record[_NAME])
        name, batch = names.numbered(model, params), _batch(record)
        definition = {"batch_size": batch} if batch else {}
        readings += [
            replace(each, name=name, workload=model, params=params, definition=definition)
            for each in _readings(line, record, table, mark)
        ]
    on_cpu = (e.params.get("device") == "cpu" and e.metric.endswith("peak_mem") for e in readings)
    return Import(
        ACCURACY if leading == _STATUS else PERFORMANCE,
        readings,
        warnings=names.warnings() + (_CPU_MEMORY,) * any(on_cpu),
    )


def _realigned(record: dict[str, str]) -> dict[str, str]:
    """The row of a model that raised has no cell for a tag, so its status stands in that column."""
    figures = [record[each] for each in (_STATUS, _SPEEDUP) if each in record]
    if _TAG in record and not _batch(record) and figures and _ZERO.fullmatch(figures[0]):
        return record | {_TAG: "", _STATUS if _STATUS in record else _SPEEDUP: record[_TAG]}
    return record


def _batch(record: dict[str, str]) -> str:
    """Empty where a failure has 0 in its place. A table that went through pandas has 4.0 for 4."""
    return re.sub(r"[.,]0{1,2}$", "", record.get(_BATCH, "")).lstrip("0")


def _params(records: Sequence[Record]) -> Iterator[dict[str, Scalar]]:
    """A failure has no batch size, so that names a case only where nothing else would."""
    keys = [(r[_NAME], r.get(_DEVICE, "").lower(), r.get(_TAG, "")) for _, r in records]
    batches: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for key, (_, record) in zip(keys, records, strict=True):
        batches[key] |= {_batch(record)} - {""}
    for key, (_, record) in zip(keys, records, strict=True):
        batch = _batch(record) if len(batches[key]) > 1 else ""
        found = {"device": key[1], "tag": key[2], "batch_size": batch}
        yield {name: value for name, value in found.items() if value}


def _readings(line: int, record: dict[str, str], table: Table, mark: str) -> Iterator[Reading]:
    """They have no name yet. The script fills the row of a failure with zeros."""
    seen = {
        column: outcome(plain_number(record[column], mark), f"line {line}'s {column}")
        for column in _FIGURES
        if column in record
    }
    if failure := _failure(record, seen):
        yield Reading("", TIME, "ms", failure)
        return
    if _STATUS in record:
        yield Reading("", _STATUS, "", Figure(1), "higher")
    for column, found in seen.items():
        if record[column] and not (column in _MEMORY and found == Figure(0)):
            unit, better = _FIGURES[column]
            metric = TIME if column == _LATENCY else column.replace(" ", "_")
            yield Reading("", metric, table.units.get(column, unit), found, better)


def _failure(record: dict[str, str], seen: dict[str, Figure | Failure]) -> Failure | None:
    if (status := record.get(_STATUS)) is not None and status.lower() != "pass":
        if status.lower() == "pass_due_to_skip":
            return Failure.skipped(status)
        if not status:
            return Failure("missing", "the file has no status")
        if not re.search(r"[^\W\d]", status):
            return Failure("failed", f"the file has {status} in place of a status")
        return _named(status)
    columns = [each for each in (_SPEEDUP, _LATENCY) if each in seen]
    for column in (each for each in columns if record[each]):
        if isinstance(found := seen[column], Failure):
            return _named(found.reason)
        if found.value <= 0:
            return Failure("failed", f"the model did not run: its {column} is {found.value:g}")
    if columns and not any(record[each] for each in columns):
        return Failure("missing", "the file has no value")
    return None


def _named(status: str) -> Failure:
    """Such as eager_1st_run_OOM."""
    return Failure(Failure.of(status.replace("_", " ")).status, status)
