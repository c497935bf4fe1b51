"""What a bisection found, as data and in words."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from torchrig.investigate.bisection import Outcome, Stretch
from torchrig.investigate.lines import Line
from torchrig.metrics.registry import CHECKS
from torchrig.report.figures import ratio, ratio_interval
from torchrig.results.document import Comparison
from torchrig.results.text import visible


class Stage(NamedTuple):
    """One line and its search. Each after the first lies within a step of the one before."""

    line: Line
    outcome: Outcome


def as_data(case: str, stages: Sequence[Stage]) -> dict[str, Any]:
    """That of the last stage. Those before it are `within`."""
    return {"case": case, **_stage(*stages[-1]), "within": [_stage(*each) for each in stages[:-1]]}


def _stage(line: Line, outcome: Outcome) -> dict[str, Any]:
    """`last_good` and `first_bad` are those of the first step, unless a doubt lies before it."""
    names = [place.name for place in line.places]

    def stretch(each: Stretch) -> dict[str, Any]:
        return {
            "last_good": names[each.good],
            "first_bad": names[each.bad],
            "between": names[each.good + 1 : each.bad],
            "package": line.places[each.bad].package,
            "comparison": each.comparison,
        }

    first = first_step(outcome)
    return {
        "metric": outcome.metric,
        "timed": outcome.timed,
        "over": line.over,
        "package": first and line.places[first.bad].package,
        "last_good": first and names[first.good],
        "first_bad": first and names[first.bad],
        "between": names[first.good + 1 : first.bad] if first else [],
        "ends": outcome.ends.comparison,
        "steps": list(map(stretch, outcome.steps)),
        "unresolved": list(map(stretch, outcome.unresolved)),
        "skipped": [{"label": names[k], "reason": v} for k, v in sorted(outcome.skipped.items())],
    }


def first_step(outcome: Outcome) -> Stretch | None:
    earliest = min((*outcome.steps, *outcome.unresolved), key=lambda each: each.good, default=None)
    return earliest if earliest in outcome.steps else None


def lines(case: str, line: Line, outcome: Outcome) -> Iterator[str]:
    labels = line.labels
    noted = [
        f"{each.spec.label} ({each.note})" if each.note else each.spec.label for each in line.places
    ]
    change = partial(_in_words, metric=outcome.metric)
    yield f"{case}, from {labels[0]} to {labels[-1]}: {change(outcome.ends.comparison)}"
    if len(outcome.steps) > 1:
        yield f"It changed in {len(outcome.steps)} steps."
    for step in outcome.steps:
        yield ""
        yield f"last good  {noted[step.good]}"
        yield f"first bad  {noted[step.bad]}: {change(step.comparison)}"
        if between := labels[step.good + 1 : step.bad]:
            yield f"It may have changed earlier, in what was skipped: {', '.join(between)}."
            yield f"So the answer is a range, from {between[0]} to {labels[step.bad]}."
        else:
            yield from filter(None, [line.remark(step.bad)])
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


def text(case: str, stages: Sequence[Stage]) -> str:
    told = [each for stage in stages for each in ("", *lines(case, *stage))]
    outcome = stages[0].outcome
    if outcome.others:
        told.append(
            f"The ends also differ in {' and '.join(outcome.others)}: choose that with --metric."
        )
    if not outcome.timed:
        told.append("Nothing was timed. For time or memory, choose that with --metric.")
    return "\n".join(map(visible, told[1:]))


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
