"""operator_benchmark's CSV, as the script writes it or as a spreadsheet saves it again."""

import csv
import io
from collections.abc import Sequence

from torchrig.results.document import TIME
from torchrig.results.foreign.decimals import plain_number
from torchrig.results.foreign.operators import BACKWARD, Test, case_name, imported
from torchrig.results.foreign.readings import Import, outcome
from torchrig.results.foreign.rows import Row
from torchrig.results.foreign.tables import find_table
from torchrig.results.text import from_cell, to_cell

_HEADER = (
    "Benchmarking Framework,Benchmarking Module Name,Case Name,tag,run_backward,Execution Time"
)
_NAME, _MODULE, _BACKWARD, _TIME = (
    "case name",
    "benchmarking module name",
    "run backward",
    "execution time",
)
_FIGURES = {
    _TIME: (TIME, "us"),
    "peak memory": ("peak_memory", "KB"),
    "memory bandwidth": ("memory_bandwidth", "GB/s"),
}


def read(text: str) -> Import | None:
    if not (table := find_table(text, {_NAME, _TIME}.issubset)):
        return None
    table.require_once(_NAME, _MODULE, _BACKWARD, *_FIGURES)
    table.require_time_unit(_TIME)
    units = {n: table.units.get(n, _FIGURES[n][1]) for n in table.columns if n in _FIGURES}
    records = list(table.records(_NAME, _TIME, "time"))
    mark = table.decimal_mark(records, units)
    return imported([_test(line, record, units, mark) for line, record in records])


def _test(line: int, record: dict[str, str], units: dict[str, str], mark: str) -> Test:
    figures = {
        _FIGURES[name][0]: (
            unit,
            outcome(plain_number(record[name], mark), f"line {line}'s {name}"),
        )
        for name, unit in units.items()
    }
    name = from_cell(record[_NAME])
    # The name is the surer sign: a spreadsheet translates TRUE.
    backward = name.endswith(BACKWARD) or record.get(_BACKWARD, "").lower() in ("true", "yes", "1")
    return Test(name, from_cell(record.get(_MODULE, "")), backward, figures)


def write(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    text.write(_HEADER + "\n")
    # All text is quoted, or a spreadsheet that splits at semicolons would find a formula in a;=1.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for row in rows:
        if row.time_ns:
            module, name = to_cell(row.case["workload"]), to_cell(case_name(row.name, row.training))
            writer.writerow(["PyTorch", module, name, "", str(row.training), row.time_ns / 1e3])
    return text.getvalue()
