"""From raw rounds to times, ratios and verdicts."""

import math
from collections.abc import Sequence

from torchrig.errors import InputError
from torchrig.metrics.kinds import RatioMetric, Stored
from torchrig.metrics.registry import METRICS, metrics_of, screened_metrics
from torchrig.protocol import Failure
from torchrig.results.document import (
    TIME,
    Analysis,
    Comparison,
    Measurement,
    Result,
)
from torchrig.results.parts import without_answers
from torchrig.stats.intervals import exponentiated
from torchrig.stats.verdicts import (
    ALPHA,
    FIRST_LOOK,
    RULE,
    Judgement,
    Look,
    Rule,
    rounds_needed,
)


def describe_rule(rule: Rule) -> Analysis:
    return {
        "rule": RULE,
        "alpha": ALPHA,
        "margin": rule.margin,
        "comparisons": rule.comparisons,
        "looks": [{"rounds": look.rounds, "alpha": look.alpha} for look in rule.looks],
    }


def recorded_rule(analysis: Analysis) -> Rule:
    looks = tuple(Look(**look) for look in analysis["looks"])
    return Rule(analysis["margin"], analysis["comparisons"], looks)


def blank_comparison(case: str, baseline: Measurement, candidate: Measurement) -> Comparison:
    """A paired comparison of time with the two statuses filled in, and no figures."""
    worse = baseline if candidate["status"] == "ok" else candidate
    return {
        "case": case,
        "metric": TIME,
        "baseline": baseline["arm"],
        "candidate": candidate["arm"],
        "status": worse["status"],
        "baseline_status": baseline["status"],
        "candidate_status": candidate["status"],
        "reason": worse.get("reason"),
        "paired": True,
        "ratio": None,
        "low": None,
        "high": None,
        "verdict": None,
        "rounds": 0,
        "bounds": None,
        "rounds_needed": None,
        "outputs": None,
    }


def failed_comparison(
    time: Comparison, metric: str, baseline: Failure | None, candidate: Failure | None
) -> Comparison:
    """That of a metric which could not be read, in arms whose `time` stands."""
    sides: list[Measurement] = []
    for arm, failure in (time["baseline"], baseline), (time["candidate"], candidate):
        sides.append({"arm": arm, "status": "ok", "rounds": [], "metrics": {}})
        if failure:
            sides[-1]["status"] = failure["status"]
            sides[-1]["reason"] = f"while reading {metric}: {failure['reason']}"
    return {**blank_comparison(time["case"], *sides), "metric": metric}


def compare(
    case: str, baseline: Measurement, candidate: Measurement, rule: Rule
) -> list[Comparison]:
    """Two arms of one run: their times, and then every other metric that both have."""
    blank = blank_comparison(case, baseline, candidate)
    if blank["status"] != "ok":
        return [blank]
    comparisons: list[Comparison] = []
    for metric in metrics_of(Stored.of(baseline)):
        name = metric.name
        seen = metric.observations(Stored.of(baseline), Stored.of(candidate))
        if seen is None or metric.is_cleared(seen, rule):
            continue
        # A metric may need few samples, but none gets a verdict in a run that is too short.
        early = comparisons and comparisons[0]["rounds"] < FIRST_LOOK
        judgement = Judgement("undecided") if early else metric.judge(seen, rule)
        comparisons.append(_judged(blank.copy(), metric, seen, judgement, rule))
        if name in baseline["metrics"] and name in candidate["metrics"]:
            figures = baseline["metrics"][name], candidate["metrics"][name]
            comparisons[-1]["reason"] = metric.remark(*figures)
    return comparisons


def _judged(
    comparison: Comparison,
    metric: RatioMetric,
    seen: Sequence[float],
    judgement: Judgement,
    rule: Rule,
) -> Comparison:
    comparison["metric"], comparison["rounds"] = metric.name, len(seen)
    comparison["verdict"] = metric.verdict(judgement)
    if seen:
        comparison["ratio"], comparison["low"], comparison["high"] = exponentiated(seen)
    if judgement.change and judgement.equivalence:
        comparison["bounds"] = {
            "change": [math.exp(bound) for bound in judgement.change],
            "equivalence": [math.exp(bound) for bound in judgement.equivalence],
        }
    if judgement.verdict == "undecided":
        comparison["rounds_needed"] = rounds_needed(seen, metric.rule_for(rule))
    return comparison


def reanalyse(result: Result, margin: float) -> Result:
    """A copy whose paired verdicts are judged against another margin, and labelled so."""
    runs = [run.copy() for run in result["runs"]]
    rules = {}
    for run in runs:
        if old := run.get("analysis"):
            rule = recorded_rule({**old, "margin": margin})
            rules[run["id"]] = rule
            run["analysis"] = describe_rule(rule)
            run["analysis"]["original_margin"] = old.get("original_margin", old["margin"])
    if not rules:
        raise InputError("--margin needs a result that torchrig timed: this one has no rounds.")
    run_of = {arm["label"]: arm["run"] for arm in result["arms"]}
    measured = {(c["id"], m["arm"]): m for c in result["cases"] for m in c["measurements"]}

    rows = {_key(each): each for each in result["comparisons"]}
    for time in result["comparisons"]:
        case, run_id = time["case"], run_of[time["candidate"]]
        if time["paired"] and run_id in rules and (time["metric"], time["status"]) == (TIME, "ok"):
            sides = measured[case, time["baseline"]], measured[case, time["candidate"]]
            _renew(rows, time, compare(case, *sides, rules[run_id]))
    return {**without_answers(result), "runs": runs, "comparisons": list(rows.values())}


def _renew(
    rows: dict[tuple[str, ...], Comparison], time: Comparison, judged: Sequence[Comparison]
) -> None:
    """A screened cost has a row only while its samples get a verdict or are past the margin."""
    anew = {each["metric"]: each for each in judged}
    for name in dict.fromkeys([*METRICS, *anew]):
        old = rows.get(key := _key({**time, "metric": name}))
        if old and name != TIME and not old["rounds"]:  # it could not be measured
            continue
        if name in anew:
            rows[key] = {**old, **anew[name], "outputs": old["outputs"]} if old else anew[name]
        elif old and METRICS[name] in screened_metrics():
            del rows[key]


def _key(row: Comparison) -> tuple[str, ...]:
    return row["case"], row["baseline"], row["candidate"], row["metric"]
