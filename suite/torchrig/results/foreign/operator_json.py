"""The file of operator_benchmark's --output-json."""

from collections.abc import Sequence
from typing import Any

from torchrig.errors import InputError
from torchrig.results.document import TIME
from torchrig.results.foreign.operators import BACKWARD, Test, imported
from torchrig.results.foreign.readings import Import, optional, outcome, records, required
from torchrig.results.foreign.rows import Row, json_text
from torchrig.results.foreign.units import nanoseconds

_MEMORY = {
    "peak_memory": ("peak memory", "memory unit", "KB"),
    "memory_bandwidth": ("memory bandwidth", "memory bandwidth unit", "GB/s"),
}


def read(values: list[Any]) -> Import | None:
    found = records(values, "test_name", "latency")
    return imported([_test(record, place) for place, record in found]) if found else None


def _test(record: Any, place: str) -> Test:
    name = required(record, "test_name", str, place)
    unit = optional(record, "latency unit", str, place) or "us"
    if not nanoseconds(unit):
        raise InputError(f"'latency unit' in {place} is {unit!r}, which is not a unit of time.")
    figures = {TIME: (unit, outcome(record.get("latency"), f"'latency' in {place}"))}
    for metric, (key, unit_key, usual) in _MEMORY.items():
        unit = optional(record, unit_key, str, place) or usual
        figures[metric] = unit, outcome(record.get(key), f"{key!r} in {place}")
    return Test(name, None, optional(record, "run", str, place).lower() == "backward", figures)


def write(rows: Sequence[Row]) -> str:
    return json_text(
        [
            {
                "test_name": row.name.removesuffix(BACKWARD) if row.training else row.name,
                "input_config": ", ".join(f"{key}: {value}" for key, value in row.params.items()),
                "runtime": str(mode).title()
                if (mode := row.params.get("mode")) in ("compile", "export")
                else "Eager",
                "run": "Backward" if row.training else "Forward",
                "latency": row.time_ns / 1e3,
                "latency unit": "us",
            }
            for row in rows
            if row.time_ns
        ]
    )
