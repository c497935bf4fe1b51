"""What a valid result obeys and a JSON schema can't say."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, cast

from torchrig.metrics.registry import CHECKS, OUTPUTS, WARNINGS
from torchrig.results.checks import is_check, is_timed
from torchrig.results.document import TIME, Arm, Comparison, Measurement, Metric, Result, Run
from torchrig.schemas import Violation

_LARGEST_INTEGER = 2**64
# Far from any measurement, and near enough to 1 that products and ratios stay finite.
SMALLEST, LARGEST = 1e-30, 1e30

# The fields that only one check has, and only with one of these verdicts.
_EVIDENCE = {
    "differences": (OUTPUTS.name, ("differs",)),
    "closer": (OUTPUTS.name, ("differs",)),
    "notes": (OUTPUTS.name, (*OUTPUTS.passing, *OUTPUTS.gates)),
    "warnings": (WARNINGS.name, tuple(WARNINGS.gates)),
}

_Measured = Mapping[tuple[str, str], Measurement]


def wild_number(node: Any) -> Violation | None:
    """The first NaN, infinity or oversized integer in an array or object."""
    for key, child in node.items() if type(node) is dict else enumerate(node):
        kind = type(child)
        if kind is int:
            if abs(child) > _LARGEST_INTEGER:
                return Violation((key,), "the integer needs more than 64 bits.")
        elif kind is float:
            if not math.isfinite(child):
                return Violation((key,), f"{child} is not a finite number.")
        elif (kind is dict or kind is list) and (found := wild_number(child)):
            return Violation((key, *found.path), found.message)
    return None


def first_inconsistency(result: Result) -> str | None:
    """None if a result that fits the schema also agrees with itself."""
    return next(_inconsistencies(result), None)


def _inconsistencies(result: Result) -> Iterator[str]:
    """Each check relies on those before it, so only the first item may be taken."""
    yield from _repeats("runs", "id", (run["id"] for run in result["runs"]))
    yield from _repeats("hosts", "id", (host["id"] for host in result["hosts"]))
    yield from _repeats("environments", "label", (e["label"] for e in result["environments"]))
    yield from _repeats("arms", "label", (arm["label"] for arm in result["arms"]))
    yield from _repeats("cases", "id", (case["id"] for case in result["cases"]))

    runs = {run["id"]: run for run in result["runs"]}
    arms = {arm["label"]: arm for arm in result["arms"]}
    environments = {each["label"] for each in result["environments"]}
    hosts = {host["id"] for host in result["hosts"]}
    for index, run in enumerate(result["runs"]):
        yield from (f"runs[{index}]: {fault}" for fault in _run(run))
    for index, arm in enumerate(result["arms"]):
        place = f"arms[{index}]"
        yield from _reference(place, "run", arm["run"], runs)
        yield from _reference(place, "environment", arm["environment"], environments)
        yield from _reference(place, "arm", arm["baseline"], arms)
    yield from _circles(arms)

    measured = {}
    for index, case in enumerate(result["cases"]):
        yield from _repeats(f"cases[{index}]", "arm", (m["arm"] for m in case["measurements"]))
        for position, each in enumerate(case["measurements"]):
            place = f"cases[{index}].measurements[{position}]"
            yield from _reference(place, "arm", each["arm"], arms)
            yield from _reference(place, "host", each.get("host"), hosts)
            yield from _reference(
                place, "definition", each.get("definition"), result["definitions"]
            )
            yield from (f"{place}: {fault}" for fault in _measurement(each))
            measured[case["id"], each["arm"]] = each

    cases = {case["id"] for case in result["cases"]}
    for index, comparison in enumerate(result["comparisons"]):
        place = f"comparisons[{index}]"
        yield from _reference(place, "case", comparison["case"], cases)
        yield from _reference(place, "arm", comparison["baseline"], arms)
        yield from _reference(place, "arm", comparison["candidate"], arms)
        yield from (f"{place}: {fault}" for fault in _figures(comparison))
        yield from (f"{place}: {fault}" for fault in _sides(comparison, measured, arms, runs))
        yield from (f"{place}: {fault}" for fault in _evidence(comparison))
    keys = [(c["case"], c["baseline"], c["candidate"], c["metric"]) for c in result["comparisons"]]
    yield from _repeats("comparisons", "comparison", keys)
    rows = dict(zip(keys, result["comparisons"], strict=True))
    for index, (key, comparison) in enumerate(rows.items()):
        outputs = rows.get((*key[:3], OUTPUTS.name))
        for fault in _with_outputs(comparison, outputs, result["format_version"]):
            yield f"comparisons[{index}]: {fault}"

    # Gates read the comparisons, so one that is left out would pass every gate.
    compared = {key[:3] for key in keys}
    for label, arm in arms.items():
        if baseline := arm["baseline"]:
            # Different runs are compared only in the cases that both have.
            needed = any if arm["run"] == arms[baseline]["run"] else all
            for name in (case["id"] for case in result["cases"]):
                has_figures = needed((name, side) in measured for side in (label, baseline))
                if has_figures and (name, baseline, label) not in compared:
                    yield f"comparisons: {name!r} has none of {label!r} with {baseline!r}."


def _repeats(place: str, kind: str, names: Iterable[Hashable]) -> Iterator[str]:
    for name, count in Counter(names).items():
        if count > 1:
            yield f"{place}: the {kind} {name!r} occurs {count} times."


def _reference(place: str, kind: str, name: str | None, known: Iterable[str]) -> Iterator[str]:
    if name is not None and name not in known:
        yield f"{place}: there is no {kind} {name!r}."


def _circles(arms: Mapping[str, Arm]) -> Iterator[str]:
    for label, arm in arms.items():
        seen = {label}
        while baseline := arm["baseline"]:
            if baseline in seen:
                yield f"arms: the baselines of {label!r} lead in a circle."
            seen.add(baseline)
            arm = arms[baseline]


def _run(run: Run) -> Iterator[str]:
    for date in (run["started"], run["finished"]):
        try:
            if date is not None:
                datetime.fromisoformat(date)
        except ValueError:
            yield f"{date!r} is not an ISO 8601 date."
    if "analysis" in run and not is_timed(run):
        yield "it was not timed, but has an analysis."
    if "plan" in run and (shard := run["plan"].get("shard")) and shard["index"] > shard["count"]:
        yield f"there is no shard {shard['index']} of {shard['count']}."


def _measurement(measurement: Measurement) -> Iterator[str]:
    yield from _repeats("rounds", "round", (each["round"] for each in measurement["rounds"]))
    for each in measurement["rounds"]:
        if len(each["blocks_ns"]) % each.get("processes", 1):
            yield f"the blocks of round {each['round']} don't divide among its processes."
    metrics = measurement["metrics"]
    if measurement["status"] == "ok" and measurement["rounds"] and TIME not in metrics:
        yield "it has rounds, but no time."
    if plot := measurement.get("sustained"):
        times = plot["steps"], plot["mean_ns"], plot["worst_ns"]
        sizes = (
            plot["memory_steps"],
            plot["host_bytes"],
            plot.get("device_bytes", plot["host_bytes"]),
        )
        if any(len(set(map(len, lists))) > 1 for lists in (times, sizes)):
            yield "the lists of its sustained run differ in length."
    for name, curve in measurement.get("curves", {}).items():
        if len({len(each) for each in cast(dict[str, list[Any]], curve).values()}) > 1:
            yield f"the lists of its curve {name!r} differ in length."
    for name, metric in metrics.items():
        yield from (f"the metric {name!r} {fault}" for fault in _metric(name, metric))


def _metric(name: str, metric: Metric) -> Iterator[str]:
    values = [metric["value"], *metric.get("samples", ())]
    if any(value and not SMALLEST <= abs(value) <= LARGEST for value in values):
        yield f"is outside {SMALLEST} to {LARGEST}."
    if ("low" in metric) != ("high" in metric) or metric.get("low", 0) > metric.get("high", 0):
        yield "needs both low and high, in that order, or neither."
    if name == TIME and (metric["unit"], metric["better"]) != ("ns", "lower"):
        yield "must be in ns, with lower as better."
    if name == TIME and min(*values, metric.get("low", 1)) <= 0:
        yield "must be above 0."


def _figures(comparison: Comparison) -> Iterator[str]:
    ratio, low, high = comparison["ratio"], comparison["low"], comparison["high"]
    verdict = comparison["verdict"]
    if comparison["status"] != "ok" and (ratio is not None or verdict is not None):
        yield f"its status is {comparison['status']}, so it can have no ratio or verdict."
    if comparison["status"] == "ok" and verdict is None:
        yield "its status is ok, so it needs a verdict."
    if verdict is not None and (verdict == "unpaired") == comparison["paired"]:
        yield f"the verdict {verdict} contradicts 'paired'."
    if comparison["paired"] and verdict and (check := CHECKS.get(comparison["metric"])):
        if verdict not in (*check.passing, *check.gates) or ratio is not None:
            yield f"{check.name} can't have the verdict {verdict}, or a ratio."
    elif verdict in {word for each in CHECKS.values() for word in (*each.passing, *each.gates)} - {
        "same"
    }:
        yield f"{comparison['metric']} can't have the verdict {verdict}."
    elif ratio is None and verdict not in (None, "undecided", "unpaired"):
        yield f"the verdict {verdict} needs a ratio."
    if ratio is not None and not SMALLEST <= ratio <= LARGEST:
        yield f"its ratio is outside {SMALLEST} to {LARGEST}."
    if (low, high) != (None, None) and not (ratio and low and high and low <= high):
        yield "an interval needs a ratio, and 0 < low <= high."


def _evidence(row: Comparison) -> Iterator[str]:
    """A check's verdict has what explains it, and nothing that speaks against it."""
    name, verdict = row["metric"], row["verdict"]
    for field, (owner, verdicts) in _EVIDENCE.items():
        if row.get(field) and not (is_check(row) and name == owner and verdict in verdicts):
            yield f"{name} with the verdict {verdict} can't have {field}."
    if not is_check(row) or verdict is None:
        return
    if name == WARNINGS.name and verdict in WARNINGS.gates and not row.get("warnings"):
        yield f"the verdict {verdict} needs its warnings."
    if name == OUTPUTS.name:
        if verdict in OUTPUTS.gates and not (row["reason"] or "").strip():
            yield f"the verdict {verdict} needs a reason."
        if _agree(row) != (None if verdict == "unchecked" else verdict in OUTPUTS.passing):
            yield f"the verdict {verdict} contradicts its 'outputs'."
    if any(e.get("elements", 0) > e["of"] for e in row.get("differences", ()) if "of" in e):
        yield "more elements differ than there are."


def _with_outputs(row: Comparison, outputs: Comparison | None, version: int) -> Iterator[str]:
    """`outputs` is the row of outputs for the same case and arms. Gates read only that one."""
    if not row["paired"]:
        return
    if outputs is None:
        if row["metric"] == WARNINGS.name or (version > 1 and _agree(row) is False):
            yield "its case has no comparison of outputs."
    elif row["metric"] == TIME and row["status"] == "ok" and _agree(row) != _agree(outputs):
        yield "its 'outputs' contradicts the comparison of outputs."


def _agree(row: Comparison) -> bool | None:
    return row["outputs"]["agree"] if row["outputs"] else None


def _sides(
    comparison: Comparison, measured: _Measured, arms: Mapping[str, Arm], runs: Mapping[str, Run]
) -> Iterator[str]:
    labels = comparison["baseline"], comparison["candidate"]
    if labels[0] == labels[1]:
        yield "it compares an arm with itself."
    if comparison.get("closer") not in (None, *labels):
        yield "closer names neither of its arms."
    if comparison["paired"] and arms[labels[0]]["run"] != arms[labels[1]]["run"]:
        yield "it is paired, but its arms are from different runs."
    if comparison["status"] != "ok":
        return
    sides = [measured.get((comparison["case"], label)) for label in labels]
    statuses = {comparison["baseline_status"], comparison["candidate_status"]}
    baseline, candidate = sides
    if (
        not baseline
        or not candidate
        or statuses | {baseline["status"], candidate["status"]} != {"ok"}
    ):
        yield "its status is ok, but not that of both its measurements."
        return
    metric = comparison["metric"]
    if comparison["ratio"] and not (
        metric in baseline["metrics"] and metric in candidate["metrics"]
    ):
        yield f"one of its measurements has no metric {metric!r}."
    if comparison["paired"] and metric == TIME:
        if "analysis" not in runs[arms[labels[1]]["run"]]:
            yield "it is paired, but its run has no analysis."
        if (number := uneven_round(baseline, candidate)) is not None:
            yield f"its arms have different numbers of blocks in round {number}."


def uneven_round(baseline: Measurement, candidate: Measurement) -> int | None:
    """The first round whose blocks can't be matched one to one."""
    before, after = (
        {each["round"]: (len(each["blocks_ns"]), each.get("processes", 1)) for each in rounds}
        for rounds in (baseline["rounds"], candidate["rounds"])
    )
    return next((number for number, it in after.items() if before.get(number, it) != it), None)
