"""pytest-benchmark's JSON. It leaves out a test that was skipped, or whose timed call raised."""

from typing import Any

from torchrig.results.document import TIME
from torchrig.results.foreign.readings import (
    Import,
    Reading,
    document,
    facts,
    optional,
    outcome,
    required,
)
from torchrig.results.foreign.repetitions import STRETCHES, with_deviation, with_samples

_WALL_CLOCKS = ("perf_counter", "time", "monotonic", "default_timer")
_UNSAVED = "UNSERIALIZABLE["  # what follows may hold an address, which differs in each run


def read(values: list[Any]) -> Import | None:
    top = document(values)
    if not (isinstance(top.get("benchmarks"), list) and "machine_info" in top):
        return None
    machine = optional(top, "machine_info", dict, "the file")
    cpu = machine["cpu"] if isinstance(machine.get("cpu"), dict) else {}
    hardware = {
        "cpu": cpu.get("brand_raw") or cpu.get("brand"),
        "cores": cpu.get("count"),
        "os": " ".join(str(machine[key]) for key in ("system", "release") if machine.get(key)),
        "machine": machine.get("machine"),
        "node": machine.get("node"),
    }
    return Import(
        "pytest-benchmark",
        [_reading(each, f"benchmark {n}") for n, each in enumerate(top["benchmarks"], 1)],
        version=optional(top, "version", str, "the file") or None,
        started=optional(top, "datetime", str, "the file"),
        python=optional(machine, "python_version", str, "'machine_info'"),
        hardware=facts(hardware),
    )


def _reading(benchmark: Any, place: str) -> Reading:
    stats = required(benchmark, "stats", dict, place)
    name = optional(benchmark, "fullname", str, place) or required(benchmark, "name", str, place)
    seen = outcome(required(stats, "mean", object, f"'stats' in {place}"), f"the mean of {place}")
    data, rounds = stats.get("data"), stats.get("rounds")
    if isinstance(data, list) and len(data) == rounds:
        seen = with_samples(seen, data, STRETCHES)
    timer = optional(optional(benchmark, "options", dict, place), "timer", str, place)
    params = facts(optional(benchmark, "params", dict, place))
    return Reading(
        name,
        TIME,
        "s",
        with_deviation(seen, stats.get("stddev"), rounds, STRETCHES),
        workload=name.partition("[")[0],
        params={key: each for key, each in params.items() if _UNSAVED not in str(each)},
        clock="wall" if timer.rpartition(".")[2] in _WALL_CLOCKS else timer,
    )
