"""Compare arms that did not take turns."""

import math
from collections.abc import Iterator, Sequence

from torchrig.results.analysis import blank_comparison
from torchrig.results.consistency import LARGEST, SMALLEST
from torchrig.results.document import TIME, Case, Comparison, Measurement, Metric, step_time
from torchrig.results.identity import obstacle
from torchrig.stats.unpaired import unpaired_spread


def measurement_in(case: Case, arm: str) -> Measurement:
    """The case's measurement in `arm`, which is `missing` if there is none."""
    found = next((each for each in case["measurements"] if each["arm"] == arm), None)
    return found or _absent(arm, f"not measured in {arm}")


def unpaired_comparisons(
    cases: Sequence[Case], baseline: str, candidate: str
) -> Iterator[Comparison]:
    """For the cases that both have. Nobody asked the other run for the rest."""
    for case in cases:
        if {baseline, candidate} <= {each["arm"] for each in case["measurements"]}:
            sides = measurement_in(case, baseline), measurement_in(case, candidate)
            for metric in _metrics(*sides):
                yield unpaired_comparison(case["id"], *sides, metric)


def _metrics(baseline: Measurement, candidate: Measurement) -> list[str]:
    """Our own measurements are compared by time, as within a run; imports by all they share."""
    if baseline["rounds"] or candidate["rounds"]:
        return [TIME]
    shared = [name for name in baseline["metrics"] if name in candidate["metrics"]]
    return shared or list(baseline["metrics"] | candidate["metrics"]) or [TIME]


def unpaired_comparison(
    case: str, baseline: Measurement, candidate: Measurement, metric: str
) -> Comparison:
    baseline, candidate = (
        _absent(side["arm"], f"{side['arm']} has no {metric}")
        if side["status"] == "ok" and metric not in side["metrics"]
        else side
        for side in (baseline, candidate)
    )
    comparison = blank_comparison(case, baseline, candidate)
    comparison["metric"], comparison["paired"] = metric, False
    if comparison["status"] != "ok":
        return comparison
    if reason := obstacle(baseline, candidate, metric):
        return {**comparison, "status": "missing", "reason": reason}
    comparison["verdict"] = "unpaired"
    old, new = baseline["metrics"][metric]["value"], candidate["metrics"][metric]["value"]
    ratio = 1.0 if old == new else new / old if old > 0 else 0
    if not SMALLEST <= ratio <= LARGEST:
        return {**comparison, "reason": f"there is no ratio from {old:g} to {new:g}"}
    comparison["ratio"] = ratio
    samples = _samples(baseline, metric), _samples(candidate, metric)
    if all(samples):
        spread = unpaired_spread(*samples)
    else:
        spread = _summarised_spread(baseline["metrics"][metric], candidate["metrics"][metric])
    if spread:
        comparison["low"], comparison["high"] = ratio / spread, ratio * spread
    return comparison


def _summarised_spread(*sides: Metric) -> float | None:
    """Banerjee's interval, which needs only each side's own. It is a little wider than Welch's."""
    if not all(SMALLEST <= each.get("low", 0) <= each["high"] <= LARGEST for each in sides):
        return None
    return math.exp(math.hypot(*(math.log(each["high"] / each["low"]) / 2 for each in sides)))


def _samples(measurement: Measurement, metric: str) -> list[float]:
    if metric == TIME and measurement["rounds"]:
        return list(map(step_time, measurement["rounds"]))
    return measurement["metrics"][metric].get("samples", [])


def _absent(arm: str, reason: str) -> Measurement:
    return {"arm": arm, "status": "missing", "reason": reason, "rounds": [], "metrics": {}}
