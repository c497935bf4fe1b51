"""From raw rounds to times, ratios and verdicts."""

import math
from collections.abc import Sequence
from statistics import median

from torchrig.errors import InputError
from torchrig.results.document import (
    TIME,
    Analysis,
    Comparison,
    Measurement,
    Metric,
    Result,
    Round,
    Verdict,
    step_times,
)
from torchrig.results.memory import floor_note, judge_peaks, peak_observations, peaks_of
from torchrig.stats.intervals import exponentiated
from torchrig.stats.verdicts import (
    ALPHA,
    FIRST_LOOK,
    RULE,
    Judgement,
    Look,
    Rule,
    judge,
    observation,
    rounds_needed,
)

_OF_MEMORY: dict[Verdict, Verdict] = {"slower": "larger", "faster": "smaller"}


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


def observations(baseline: Sequence[Round], candidate: Sequence[Round]) -> list[float]:
    """A log ratio for each round that both arms took part in."""
    by_number = {round_["round"]: round_ for round_ in baseline}
    return [
        observation(step_times(by_number[round_["round"]]), step_times(round_))
        for round_ in candidate
        if round_["round"] in by_number
    ]


def time_metric(rounds: Sequence[Round]) -> Metric:
    """The geometric mean, over rounds, of the median step time."""
    value, low, high = exponentiated([math.log(median(step_times(each))) for each in rounds])
    metric: Metric = {"unit": "ns", "better": "lower", "value": value}
    if low is not None and high is not None:
        metric["low"], metric["high"] = low, high
    return metric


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


def compare(case: str, baseline: Measurement, candidate: Measurement, rule: Rule) -> Comparison:
    """Compare the times of two arms of one run."""
    comparison = blank_comparison(case, baseline, candidate)
    if comparison["status"] != "ok":
        return comparison
    seen = observations(baseline["rounds"], candidate["rounds"])
    return _judged(comparison, seen, judge(seen, rule), rule)


def compare_memory(
    time: Comparison, baseline: Measurement, candidate: Measurement, rule: Rule
) -> list[Comparison]:
    """One for each peak that both arms have. `time` is the comparison of their times."""
    if time["status"] != "ok" or not time["paired"]:
        return []
    comparisons = []
    for name, seen in peak_observations(peaks_of(baseline), peaks_of(candidate)).items():
        early = time["rounds"] < FIRST_LOOK
        judgement = Judgement("undecided") if early else judge_peaks(seen, rule)
        each = _judged(blank_comparison(time["case"], baseline, candidate), seen, judgement, rule)
        verdict = _OF_MEMORY.get(judgement.verdict, judgement.verdict)
        each["metric"], each["verdict"] = name, verdict
        each["reason"] = floor_note(name, baseline, candidate)
        comparisons.append(each)
    return comparisons


def _judged(
    comparison: Comparison, seen: Sequence[float], judgement: Judgement, rule: Rule
) -> Comparison:
    comparison["rounds"], comparison["verdict"] = len(seen), judgement.verdict
    if seen:
        comparison["ratio"], comparison["low"], comparison["high"] = exponentiated(seen)
    if judgement.change and judgement.equivalence:
        comparison["bounds"] = {
            "change": [math.exp(bound) for bound in judgement.change],
            "equivalence": [math.exp(bound) for bound in judgement.equivalence],
        }
    if judgement.verdict == "undecided":
        comparison["rounds_needed"] = rounds_needed(seen, rule)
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
        raise InputError("--margin needs a result that torchrig measured: this one has no rounds.")
    run_of = {arm["label"]: arm["run"] for arm in result["arms"]}
    measured = {(c["id"], m["arm"]): m for c in result["cases"] for m in c["measurements"]}

    def again(old: Comparison) -> Comparison:
        case, rule = old["case"], rules.get(run_of[old["candidate"]])
        if not (old["paired"] and rule) or old["status"] != "ok":
            return old
        sides = measured[case, old["baseline"]], measured[case, old["candidate"]]
        time = compare(case, *sides, rule)
        anew = {each["metric"]: each for each in (time, *compare_memory(time, *sides, rule))}
        return {**old, **anew.get(old["metric"], old), "outputs": old["outputs"]}

    return {**result, "runs": runs, "comparisons": [again(c) for c in result["comparisons"]]}
