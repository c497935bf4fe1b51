"""What a bisection found, as data and in words."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from torchrig.investigate.bisection import Outcome, Stretch
from torchrig.metrics.registry import CHECKS
from torchrig.report.figures import ratio, ratio_interval
from torchrig.results.document import Comparison
from torchrig.results.text import visible


def as_data(case: str, labels: Sequence[str], outcome: Outcome) -> dict[str, Any]:
    """`last_good` and `first_bad` are those of the first step, unless a doubt lies before it."""

    def stretch(each: Stretch) -> dict[str, Any]:
        return {
            "last_good": labels[each.good],
            "first_bad": labels[each.bad],
            "between": list(labels[each.good + 1 : each.bad]),
            "comparison": each.comparison,
        }

    first = first_step(outcome)
    return {
        "case": case,
        "metric": outcome.metric,
        "timed": outcome.timed,
        "last_good": first and labels[first.good],
        "first_bad": first and labels[first.bad],
        "ends": outcome.ends.comparison,
        "steps": list(map(stretch, outcome.steps)),
        "unresolved": list(map(stretch, outcome.unresolved)),
        "skipped": [{"label": labels[k], "reason": v} for k, v in sorted(outcome.skipped.items())],
    }


def first_step(outcome: Outcome) -> Stretch | None:
    earliest = min((*outcome.steps, *outcome.unresolved), key=lambda each: each.good, default=None)
    return earliest if earliest in outcome.steps else None


def lines(case: str, labels: Sequence[str], outcome: Outcome) -> Iterator[str]:
    change = partial(_in_words, metric=outcome.metric)
    yield f"{case}, from {labels[0]} to {labels[-1]}: {change(outcome.ends.comparison)}"
    if len(outcome.steps) > 1:
        yield f"It changed in {len(outcome.steps)} steps."
    for step in outcome.steps:
        yield ""
        yield f"last good  {labels[step.good]}"
        yield f"first bad  {labels[step.bad]}: {change(step.comparison)}"
        if between := labels[step.good + 1 : step.bad]:
            yield f"It may have changed earlier, in what was skipped: {', '.join(between)}."
    for each in outcome.unresolved:
        yield ""
        yield f"{labels[each.good]} to {labels[each.bad]}: {change(each.comparison)}"
        if each.comparison["verdict"] == "differs":
            yield (
                f"{labels[each.bad]} is the first that differs from {labels[each.good]}, but it "
                "was not seen to differ from its neighbour. The values may have drifted."
            )
        elif each.comparison["metric"] in CHECKS:
            yield "No single step was confirmed there."
        else:
            yield "No single step was confirmed there. Try another --margin, or a --budget."
    for place, reason in sorted(outcome.skipped.items()):
        yield f"Skipped {labels[place]}: {reason}"
    if outcome.others:
        yield f"The ends also differ in {' and '.join(outcome.others)}: choose that with --metric."
    if not outcome.timed:
        yield "Nothing was timed. For time or memory, choose that with --metric."


def text(case: str, labels: Sequence[str], outcome: Outcome) -> str:
    return "\n".join(map(visible, lines(case, labels, outcome)))


def _in_words(each: Comparison, metric: str) -> str:
    if each["status"] != "ok":
        return f"{each['baseline_status']} to {each['candidate_status']} ({each['reason']})"
    if metric == "failure":
        return "both run"
    if metric == "output":
        openings = {"differs": "", "unchecked": "the outputs could not be compared: "}
        opening = openings.get(each["verdict"] or "")
        return "the outputs agree" if opening is None else f"{opening}{each['reason']}"
    if metric == "warning":
        heard = (f"{warned['category']}: {warned['text']}" for warned in each.get("warnings", []))
        return "; ".join(heard) or "no new warning"
    interval = ratio_interval(each["low"], each["high"])
    return f"{each['verdict']}, {ratio(each['ratio'])}" + f" (95% CI {interval})" * bool(interval)
