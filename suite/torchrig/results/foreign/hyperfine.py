"""hyperfine's --export-json, whose times are in seconds whatever --time-unit says."""

from collections.abc import Iterator
from typing import Any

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
from torchrig.results.foreign.repetitions import with_deviation, with_samples


def read(values: list[Any]) -> Import | None:
    results = document(values).get("results")
    if not isinstance(results, list):
        return None
    if not any(
        isinstance(each, dict) and "command" in each and each.keys() & {"mean", "times"}
        for each in results
    ):
        return None
    names = Namesakes()
    readings = [
        reading
        for number, each in enumerate(results, 1)
        for reading in _readings(each, f"result {number}", names)
    ]
    warnings = names.warnings()
    if brief := [each["command"] for each in results if 0 in (each.get("times") or ())]:
        warnings += (
            f"Commands with a run that took no longer than the shell's start: {len(brief)}, such "
            f"as {brief[0]}. Time them with hyperfine --shell=none.",
        )
    return Import("hyperfine", readings, warnings=warnings)


def _readings(result: Any, place: str, names: Namesakes) -> Iterator[Reading]:
    """`memory_usage_byte` is left: it is the largest of this and all earlier commands."""
    command = required(result, "command", str, place)
    params = facts(optional(result, "parameters", dict, place))
    name, times = names.numbered(command, params), optional(result, "times", list, place)
    seen = _failure(optional(result, "exit_codes", list, place)) or outcome(
        required(result, "mean", object, place), f"the mean of {place}"
    )
    seen = with_deviation(with_samples(seen, times), result.get("stddev"), len(times))
    yield Reading(name, TIME, "s", seen, params=params)
    user, system = (outcome(result.get(key), f"{key!r} in {place}") for key in ("user", "system"))
    if isinstance(user, Figure) and isinstance(system, Figure):
        yield Reading(name, "cpu_time", "s", Figure(user.value + system.value), params=params)


def _failure(codes: list[Any]) -> Failure | None:
    """With --ignore-failure, hyperfine times a command that fails like any other."""
    bad = [code for code in codes if code not in (0, "0")]
    if not bad:
        return None
    share = f"in {len(bad)} of {len(codes)} runs"
    if bad[0] is None:
        return Failure("crashed", f"ended by a signal {share}")
    return Failure("failed", f"exit code {' or '.join(dict.fromkeys(map(str, bad)))} {share}")
