"""A result as a flat list of findings: what every format has a row for."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Final

from torchrig.metrics.every_round import PER_TOKEN
from torchrig.metrics.kinds import SampledMetric
from torchrig.metrics.leak import LEAK
from torchrig.metrics.registry import METRICS, OUTPUTS, metric_named
from torchrig.metrics.screened import ScreenedMetric
from torchrig.report.cost_figures import CONTEXT, cost_names, from_to, screened_titles, written
from torchrig.report.figures import change, leaked, number, ratio, value_of
from torchrig.report.rates import rates, tokens_a_second
from torchrig.report.text import counted
from torchrig.results.checks import is_check, is_mended, is_without_outputs
from torchrig.results.document import (
    FAILURES,
    FIRST_CALL,
    TIME,
    Agreement,
    Comparison,
    Measurement,
    Metric,
    Result,
)

CHANGES: Final = ("slower", "larger", "faster", "smaller")
MISMATCHED: Final = "mismatched"
WARNED: Final = "warned"
UNCHECKED: Final = "unchecked"
NOTED: Final = "notes"
MENDED: Final = "mended"
PASSED: Final = "passed"  # a test or a program of which no output was compared

# A report's word for a check's verdict. One that is not here, such as no new warning, has none.
_CHECKED: Final[dict[str, str]] = {
    "differs": MISMATCHED,
    "new": WARNED,
    **{verdict: verdict for verdict in (UNCHECKED, *OUTPUTS.passing)},
}

# Each outcome, harm first, with a mark so that colour is never the only signal.
MARKS: Final = {
    MISMATCHED: "≠",
    "failed": "✗",
    "slower": "▲",
    "larger": "▲",
    WARNED: "!",
    "undecided": "?",
    UNCHECKED: "?",
    NOTED: "•",
    "faster": "▼",
    "smaller": "▼",
    MENDED: "✓",
    "unpaired": "~",
    "missing": "∅",
    "unsupported": "∅",
    "same": "=",
    "close": "≈",
    "identical": "=",
    PASSED: "✓",
    "measured": "•",
}
_RANKS = {outcome: rank for rank, outcome in enumerate(MARKS)}

_ROUNDING = 0.005  # two figures and a ratio that disagree by less look right in three digits


@dataclass(frozen=True, slots=True)
class Problem:
    """Why there is no figure. `arms` is empty where no one arm is at fault."""

    status: str
    arms: tuple[str, ...]
    reason: str
    traceback: str


@dataclass(frozen=True, slots=True)
class Finding:
    """One metric of one case: in two arms, or in `arm` alone if `comparison` is None."""

    case: str
    metric: str
    arm: str
    status: str
    before: Metric | None
    after: Metric | None
    comparison: Comparison | None
    problems: tuple[Problem, ...]
    rates: dict[str, float] | None = None  # of `arm`, for a time
    beside: dict[str, "Finding"] = field(default_factory=dict)  # a time's other columns, by title
    # One finding of a case carries these: that of its time, or if it has none, of its outputs.
    checks: dict[str, Comparison] = field(default_factory=dict)  # by name
    against_eager: dict[str, Agreement] = field(default_factory=dict)  # by arm
    own: Metric | None = None  # the arm's own figure, where `after` had to follow the ratio
    context: tuple[str, ...] = ()  # figures with no verdict that help to explain this one
    related: "Finding | None" = None  # another row of the case that tells of the same thing
    also: tuple[str, ...] = ()  # other cases with much the same row

    @property
    def paired(self) -> bool:
        return self.comparison is not None and self.comparison["paired"]

    @property
    def screened(self) -> bool:
        return self.paired and isinstance(METRICS.get(self.metric), ScreenedMetric)

    @property
    def is_leak(self) -> bool:
        return self.paired and self.metric == LEAK.name

    @property
    def is_check(self) -> bool:
        return self.comparison is not None and is_check(self.comparison)

    @property
    def baseline(self) -> str | None:
        return self.comparison["baseline"] if self.comparison else None

    @property
    def outcome(self) -> str:
        """A key of MARKS. A time's checks come on top of it, in `outcomes`."""
        if self.comparison and is_mended(self.comparison):
            return MENDED
        if self.status != "ok":
            return "failed" if self.status in FAILURES else self.status
        if not self.comparison:
            return "measured"
        unjudged = "undecided" if self.comparison["paired"] else "unpaired"
        verdict = self.comparison["verdict"] or unjudged
        return _word(self.comparison) or verdict

    @property
    def fails_in_baseline(self) -> bool:
        """Such a failure is not the candidate's doing, so it is listed after those that are."""
        return self.comparison is not None and self.comparison["baseline_status"] in FAILURES

    @property
    def rank(self) -> int:
        return _RANKS[self.outcome]

    @property
    def outcomes(self) -> list[str]:
        checked = map(_word, self.checks.values())
        found = [self.outcome, *filter(None, checked), *[MISMATCHED] * self.mismatched]
        return list(dict.fromkeys(found))

    @property
    def ratio(self) -> float | None:
        return self.comparison["ratio"] if self.comparison and self.status == "ok" else None

    @property
    def floor(self) -> float:
        """Its ratio counts a smaller figure as this much."""
        metric = METRICS.get(self.metric)
        return metric.floor if self.paired and isinstance(metric, SampledMetric) else 0

    @property
    def floored(self) -> bool:
        return any(side and side["value"] < self.floor for side in (self.before, self.after))

    @property
    def shown_ratio(self) -> float | None:
        """One that was taken against a floor would contradict the figures beside it."""
        return None if self.floored else self.ratio

    @property
    def figures(self) -> tuple[str, str]:
        return written(self.metric, self.before), written(self.metric, self.after)

    @property
    def interval(self) -> tuple[float | None, float | None]:
        if self.comparison is None or self.shown_ratio is None:
            return None, None
        return self.comparison["low"], self.comparison["high"]

    @property
    def size(self) -> float:
        """How far the ratio is from 1, with halving and doubling equally far."""
        if self.ratio is None:
            return -1
        return abs(math.log(self.ratio)) if self.ratio else math.inf

    @property
    def harm(self) -> float:
        """The size, which is negative for a change for the better."""
        if self.ratio is None:
            return 0
        return self.size if (self.ratio > 1) == (self.better != "higher") else -self.size

    @property
    def prominence(self) -> tuple[int, bool, float]:
        """To sort by: harm before gains, and then the largest, or the worst that could be."""
        if self.outcome == "undecided" and self.comparison:
            return self.rank, False, -(self.highest_cost or math.inf)
        size = max(self.size, self.related.size if self.related else -1)
        return self.rank, self.harm < 0 or self.fails_in_baseline, -size

    @property
    def unit(self) -> str:
        known = self.after or self.before
        return known["unit"] if known else ""

    @property
    def better(self) -> str:
        known = self.after or self.before
        return known["better"] if known else ""

    @property
    def outputs(self) -> Agreement | None:
        """With the baseline's, unless only those with eager's differ or only they are known."""
        paired = self.comparison["outputs"] if self.comparison else None
        eager = self.against_eager.get(self.arm)
        if eager is None or (paired and (eager["agree"] or not paired["agree"])):
            return paired
        return {**eager, "reason": ", ".join(filter(None, ["against eager", eager.get("reason")]))}

    @property
    def mismatched(self) -> bool:
        return self.outputs is not None and not self.outputs["agree"]

    @property
    def remark(self) -> str:
        """What a row's figures don't say, such as how bad an undecided case could be."""
        if not self.comparison or self.problems or self.is_check:
            return "; ".join(self.evidence)
        parts = [self.comparison["reason"] or ""]
        if self.is_leak and self.after and self.ratio:
            parts = [f"leaks {self.figures[1]} a step" * (self.outcome == "larger")]
        if self.outcome == "undecided" and self.ratio:
            needed = self.comparison["rounds_needed"]
            forecast = f"about {counted(needed or 0, 'more round')} would probably decide"
            parts = [self.worst_case, forecast if needed else "the estimate sits on the margin"]
        if self.also:
            parts.append(f"much the same in {counted(len(self.also), 'other case')}")
        return "; ".join(filter(None, [*parts, *self.evidence]))

    @property
    def evidence(self) -> list[str]:
        """The related row, and the figures that have no verdict."""
        if self.metric == PER_TOKEN.name and self.after and not self.problems:
            speeds = filter(None, map(tokens_a_second, (self.before, self.after)))
            return [f"{' → '.join(speeds)} tokens a second"]
        if not (other := self.related):
            return list(self.context)
        figures = from_to(other.metric, other.before, other.after)
        verdict = other.worst_case if other.outcome == "undecided" else other.outcome
        told = f"{screened_titles()[other.metric]} {figures} ({verdict})"
        return [told, *dict.fromkeys((*self.context, *other.context))]

    @property
    def highest_cost(self) -> float | None:
        """The end of its interval at which the candidate is worst, as a ratio of costs."""
        metric, row = metric_named(self.metric), self.comparison
        if not (row and row["low"] and row["high"]):
            return None
        return max(map(metric.cost_ratio, (row["low"], row["high"]))) if metric else row["high"]

    @property
    def worst_case(self) -> str:
        """How bad an undecided row could be: the upper end of its interval."""
        metric = metric_named(self.metric)
        if not (self.before and (high := self.highest_cost)):
            return "could be worse by any amount"
        if high <= 1:
            return f"could be {metric.better if metric else 'better'} or the same"
        most = high * max(self.before["value"], self.floor)
        if self.is_leak:
            return f"could leak up to {leaked(most)} a step"
        if self.floored:
            return f"could take up to {value_of({**self.before, 'value': most})}"
        return f"could be up to {change(high, metric.worse if metric else 'worse', '')}"

    @property
    def column(self) -> str | None:
        """The title under which its metric is shown beside a time, if it is."""
        return METRICS[self.metric].column if self.metric in METRICS else None

    @property
    def negligible(self) -> str | None:
        """Words for two figures that are too small for their ratio to mean anything."""
        metric = METRICS.get(self.metric)
        return (
            metric.negligible(self.before, self.after)
            if metric and self.before and self.after
            else None
        )

    @property
    def brief(self) -> str:
        """For a column of another finding's row: the value, or else the ratio, with its mark."""
        if self.comparison is None:
            return value_of(self.after)
        if self.negligible:
            return self.negligible
        figure = self.figures[1] if self.floored else ratio(self.ratio)
        return "" if self.ratio is None else f"{MARKS[self.outcome]} {figure}"

    def describe(self, problem: Problem) -> str:
        """What happened and where, to go before the reason."""
        if not problem.arms:
            return "not compared"
        status, arm = problem.status.replace("_", " "), problem.arms[0]
        if not self.comparison or problem.reason.endswith(f" in {arm}"):
            return status
        return f"{status} in {'both' if len(problem.arms) > 1 else arm}"


def _word(row: Comparison) -> str | None:
    if row["verdict"] in OUTPUTS.passing and is_without_outputs(row):
        return PASSED
    return _CHECKED.get(str(row["verdict"]))


def agreement(outputs: Agreement) -> str:
    """The reason and the errors behind an output check, as far as they are known."""
    errors = {
        "largest error": outputs.get("max_abs_error"),
        "relative": outputs.get("max_rel_error"),
    }
    parts = [f"{name} {number(value)}" for name, value in errors.items() if value is not None]
    if "cosine" in outputs:
        parts.append(f"cosine {outputs['cosine']:.6f}")
    return "; ".join(filter(None, [outputs.get("reason"), ", ".join(parts)]))


def find(result: Result, every_metric: bool = False) -> list[Finding]:
    """Every comparison, then what was measured and is in none of them.

    Costs with no verdict, a column that did not change, checks that another finding carries, and
    the other figures of a case that could not be compared, are detail: they are findings of their
    own only with `every_metric`.
    """
    measured = {(c["id"], m["arm"]): m for c in result["cases"] for m in c["measurements"]}
    cases = {case["id"]: case for case in result["cases"]}
    findings = []
    compared: dict[tuple[str, str], set[str]] = {}
    explained = set()
    checks: dict[tuple[str, str | None, str], dict[str, Comparison]] = {}
    failed = {
        (each["case"], each["baseline"], each["candidate"])
        for each in result["comparisons"]
        if each["metric"] == TIME and each["status"] != "ok"
    }
    for comparison in result["comparisons"]:
        pair = comparison["case"], comparison["baseline"], comparison["candidate"]
        if is_check(comparison) and comparison["status"] == "ok":
            checks.setdefault(pair, {})[comparison["metric"]] = comparison
        elif is_check(comparison):
            if pair in failed:
                continue  # a failure is told once
            failed.add(pair)
        sides = [(comparison["case"], comparison[side]) for side in ("baseline", "candidate")]
        findings.append(finding_of(comparison, *map(measured.get, sides)))
        for side in sides:
            if not is_check(comparison):
                compared.setdefault(side, set()).add(comparison["metric"])
            if comparison["status"] != "ok":
                explained.add(side)
    costs = cost_names()
    for side, measurement in measured.items():
        if side not in explained or (every_metric and measurement["status"] == "ok"):
            detail = set() if every_metric else _detail(measurement, costs)
            findings += _alone(side[0], measurement, detail | compared.get(side, set()))
    beside: dict[tuple[str, str | None, str], dict[str, Finding]] = {}
    for name, metric in METRICS.items():
        for each in findings:
            if metric.column and each.metric == name:
                beside.setdefault(_pair(each), {})[metric.column] = each
    timed = {_pair(each) for each in findings if each.metric == TIME}
    # A column that alone leaves its case in doubt needs a row, or no count would show the doubt.
    decided = {_pair(e) for e in findings if e.metric == TIME and e.outcome in (*CHANGES, "same")}

    def completed(each: Finding) -> Finding:
        if each.metric == TIME and each.after:
            case = cases[each.case]
            work = rates(case, measured[each.case, each.arm]) if "work" in case else None
            if work and each.own:
                pace = each.own["value"] / each.after["value"]
                work = {unit: rate * pace for unit, rate in work.items()}
            each = replace(each, rates=work, beside=beside.get(_pair(each), {}))
        elif each.metric != (OUTPUTS.name if each.is_check else TIME):
            return each
        sides = (measured.get((each.case, arm or "")) for arm in (each.arm, each.baseline))
        eager = {
            side["arm"]: side["against_eager"]
            for side in sides
            if side and side["status"] == "ok" and "against_eager" in side
        }
        return replace(each, checks=checks.get(_pair(each), {}), against_eager=eager)

    def is_detail(each: Finding) -> bool:
        if each.is_check:
            return not each.problems and (_pair(each) in timed or each.metric != OUTPUTS.name)
        return (
            each.column is not None
            and each.outcome not in CHANGES
            and not (each.outcome == "undecided" and _pair(each) in decided)
            and not (each.problems and each.comparison and each.comparison["paired"])
            and (_pair(each) in timed or (each.case, each.arm) in compared)
        )

    return [completed(each) for each in findings if every_metric or not is_detail(each)]


def _pair(finding: Finding) -> tuple[str, str | None, str]:
    return finding.case, finding.baseline, finding.arm


def finding_of(
    comparison: Comparison, baseline: Measurement | None, candidate: Measurement | None
) -> Finding:
    before, after = (
        side["metrics"].get(comparison["metric"]) if side and side["status"] == "ok" else None
        for side in ((None, None) if is_check(comparison) else (baseline, candidate))
    )
    status = comparison["status"]
    finding = Finding(
        comparison["case"],
        comparison["metric"],
        comparison["candidate"],
        status,
        before,
        after,
        comparison,
        () if status == "ok" else _problems(comparison, baseline, candidate),
    )
    if finding.screened and baseline and candidate:
        context = (
            f"{title} {figures}"
            for name, title in CONTEXT.get(finding.metric, {}).items()
            if (figures := from_to(name, *(s["metrics"].get(name) for s in (baseline, candidate))))
        )
        finding = replace(finding, context=tuple(context))
    return _in_step(finding)


def _in_step(finding: Finding) -> Finding:
    """Make `after` the baseline's figure times the ratio, where the arm's own says otherwise.

    A ratio comes from readings taken side by side, and an arm's own figure from its readings
    alone. On a machine whose speed changes the two part, and the ratio is the one to believe.
    """
    before, own, ratio = finding.before, finding.after, finding.shown_ratio
    if not (finding.paired and before and own and ratio):
        return finding
    if math.isclose(before["value"] * ratio, own["value"], rel_tol=_ROUNDING):
        return finding
    after: Metric = {"unit": own["unit"], "better": own["better"], "value": before["value"] * ratio}
    low, high = finding.interval
    if "low" in own and low and high:
        after["low"], after["high"] = before["value"] * low, before["value"] * high
    return replace(finding, after=after, own=own)


def _problems(
    comparison: Comparison, baseline: Measurement | None, candidate: Measurement | None
) -> tuple[Problem, ...]:
    """Each side's own story, told once where the two are alike."""
    stories: dict[tuple[str, str], tuple[tuple[str, ...], str]] = {}
    for arm, status, side in (
        (comparison["baseline"], comparison["baseline_status"], baseline),
        (comparison["candidate"], comparison["candidate_status"], candidate),
    ):
        if status == "ok":
            continue
        reason, traceback = (side.get("reason"), side.get("traceback")) if side else (None, None)
        if not reason and status == comparison["status"]:
            reason = comparison["reason"]
        arms, earlier = stories.get((status, reason or ""), ((), ""))
        stories[status, reason or ""] = ((*arms, arm), traceback or earlier)
    return tuple(
        Problem(status, arms, reason, traceback)
        for (status, reason), (arms, traceback) in stories.items()
    ) or (Problem(comparison["status"], (), comparison["reason"] or "", ""),)


def _detail(measurement: Measurement, costs: set[str]) -> set[str]:
    """Another tool's figure may have the name of one of our costs, but it has no rounds."""
    if measurement["rounds"]:
        return costs
    return {FIRST_CALL} if len(measurement["metrics"]) > 1 else set()


def _alone(case: str, measurement: Measurement, left_out: set[str]) -> Iterator[Finding]:
    arm, status = measurement["arm"], measurement["status"]
    if status != "ok":
        reason, traceback = measurement.get("reason", ""), measurement.get("traceback", "")
        problem = Problem(status, (arm,), reason, traceback)
        yield Finding(case, TIME, arm, status, None, None, None, (problem,))
        return
    for name, metric in measurement["metrics"].items():
        if name not in left_out:
            yield Finding(case, name, arm, status, None, metric, None, ())
