"""What an answer says of a case: each harm, doubt and gain, as a clause with a name in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final

from torchrig.metrics.every_round import FIRST_TOKEN, PER_TOKEN, printed_metric
from torchrig.metrics.registry import METRICS, OUTPUTS, metric_named
from torchrig.metrics.startup import IMPORT_TIME
from torchrig.metrics.sustained_time import SUSTAINED_TIME
from torchrig.report.checks import gathered, statements
from torchrig.report.conformance import priority
from torchrig.report.cost_figures import title_of
from torchrig.report.figures import change
from torchrig.report.findings import MENDED, MISMATCHED, UNCHECKED, WARNED, Finding
from torchrig.report.text import counted, quoted, visible_lines
from torchrig.results.checks import has_compared
from torchrig.results.document import COMPILE, FIRST_CALL, FLAKY, TEST, TIME, Comparison
from torchrig.stats.verdicts import FIRST_LOOK

HARMS: Final = (MISMATCHED, "failed", "slower", "larger")
DOUBTS: Final = (UNCHECKED, "undecided", "missing", "unpaired")
GAINS: Final = ("faster", "smaller", MENDED)

_FAILS = {
    "failed": "fails",
    "crashed": "crashes",
    "timeout": "times out",
    "out_of_memory": "runs out of memory",
}
# What follows "is 2 times slower", and the like.
_WHERE = {
    TIME: "",
    SUSTAINED_TIME.name: " over a long run",
    FIRST_CALL: " on its first call",
    COMPILE: " to compile",
    "setup_time": " to set up",
    FIRST_TOKEN.name: " to its first token",
    PER_TOKEN.name: " for each token",
}
_HAS = ("has a regression", "has changed", "has a fix that changes its results")  # by gravity
_NO_CHANGE = 0.0005  # it would be written as 0.0%
_REPAIR = "repair or leave out the cases that the baseline can't run"
_ONE_RUN = "measure both sides in one run, with an -e for each"


@dataclass(frozen=True, slots=True)
class Point:
    """Names in its texts are `quoted`. `remedy` is what would settle a doubt."""

    outcome: str
    cases: tuple[str, ...]
    metric: str
    clause: str
    detail: str = ""
    weight: float = 0  # among those with its outcome, the heaviest comes first
    remedy: str = ""
    rounds: int = 0  # as many in all would probably decide
    only_differs: bool = False  # it fails the answer, though nothing says that it is worse

    @property
    def blamed(self) -> tuple[str, ...]:
        """Slow imports are one finding about an arm, and not one about each of its cases."""
        return () if self.metric == IMPORT_TIME.name else self.cases

    @property
    def text(self) -> str:
        return f"{self.clause} ({self.detail})" if self.detail else self.clause


def points_of(rows: Sequence[Finding], timed: bool) -> list[Point]:
    """From all the findings of one case in one pair of arms."""
    found = [point for each in rows for point in (*_checked(each), *_row(each))]
    if any(_is_early(each) for each in rows):
        # Then nothing is decided, and time stands for all but what a screen has seen.
        told = {TIME, *(each.metric for each in rows if each.screened)} - {IMPORT_TIME.name}
        found = [each for each in found if each.outcome != "undecided" or each.metric in told]
    if all(each.paired and each.status == "ok" for each in rows):
        case, metrics = rows[0].case, {each.metric for each in rows}
        for metric in sorted({OUTPUTS.name, *[TIME] * timed} - metrics):
            clause = f"{quoted(case)} has no comparison of {metric}"
            found.append(Point("missing", (case,), metric, clause, remedy="run it again"))
    return list({(each.outcome, each.clause): each for each in found}.values())


def warning_points(findings: Sequence[Finding]) -> Iterator[Point]:
    """One for each warning, however many cases give it."""
    for each, found in gathered(findings).get(WARNED, ()):
        cases = tuple(found)
        who = f"{len(cases):,} cases give" if len(cases) > 1 else f"{quoted(cases[0])} gives"
        detail = f"{quoted(each.what)}: {quoted(visible_lines(each.text)[0])}"
        yield Point(WARNED, cases, "warnings", f"{who} a new warning", detail, len(cases))


def _is_early(finding: Finding) -> bool:
    rounds = finding.comparison["rounds"] if finding.comparison else 0
    return (finding.metric, finding.outcome) == (TIME, "undecided") and rounds < FIRST_LOOK


def _checked(finding: Finding) -> Iterator[Point]:
    name, cases = quoted(finding.case), (finding.case,)
    for each in statements(finding):
        text = quoted(visible_lines(each.text)[0]) if each.text else ""
        if each.outcome == MISMATCHED:
            own = " than in eager mode" * ("eager" in each.what)
            clause = f"{name} gives other outputs{own}"
            weight, only_differs = float(not own), False
            if (row := finding.checks.get(OUTPUTS.name)) and "findings" in row and not own:
                use, runs, gravity = priority(row)
                clause = f"{name}{', which your cases call,' * ('called' in row)} "
                clause += _HAS[min(gravity, len(_HAS) - 1)]
                weight, only_differs = -use - runs / 2 - gravity / 10, gravity > 0
            yield Point(
                MISMATCHED, cases, OUTPUTS.name, clause, text, weight, only_differs=only_differs
            )
        elif each.outcome == UNCHECKED:
            clause = f"the outputs of {name} could not be checked"
            if each.text.startswith(FLAKY):
                clause, text = f"{name} is flaky", quoted(each.text.removeprefix(FLAKY))
            yield Point(UNCHECKED, cases, OUTPUTS.name, clause, text, remedy=_to_check(each.text))


def _to_check(reason: str) -> str:
    if "format 1" in reason or "earlier torchrig" in reason:
        return "run it again, since this torchrig compares all outputs"
    if reason.startswith(FLAKY):
        return "make the flaky tests steady, or leave them out with -k"
    if "do other work" in reason or "never compared" in reason:
        return "check the outputs in a run whose arms are these two and do the same work"
    return "remove what keeps an output from being compared, or have the case ignore that part"


def _row(finding: Finding) -> Iterator[Point]:
    if not (row := finding.comparison):
        return
    if finding.problems:
        yield from _not_compared(finding, row)
    elif finding.outcome == "unpaired":
        yield _unpaired(finding)
    elif finding.outcome == "undecided":
        yield _undecided(finding, row)
    elif finding.outcome in ("slower", "larger", *GAINS):
        yield _changed(finding)


def _not_compared(finding: Finding, row: Comparison) -> Iterator[Point]:
    """Only what the baseline could do counts against the candidate."""
    before, after, name = row["baseline_status"], row["candidate_status"], quoted(finding.case)
    baselines = visible_lines(finding.problems[0].reason)[0]
    reason = visible_lines(finding.problems[-1].reason)[0]
    outcome, remedy = UNCHECKED, _REPAIR
    part = finding.paired and finding.metric != TIME and not finding.is_check
    during = f" while its {_title(finding)} is measured" * part
    if before == after == "unsupported":
        outcome, remedy, what = "unsupported", "", "is supported in neither arm"
    elif finding.outcome == MENDED:
        outcome, remedy, what = MENDED, "", "is mended"
    elif has_compared(row, TEST) and "unsupported" in (before, after) and after not in _FAILS:
        remedy, arm = "", "candidate" if after == "unsupported" else "baseline"
        what = f"does not run in the {arm}"
    elif before == "ok" and after in (*_FAILS, "unsupported"):
        outcome, remedy, what = "failed", "", _FAILS.get(after, "is no longer supported") + during
    elif after in _FAILS:
        what = "fails in both arms" if before in _FAILS else f"{_FAILS[after]}, with no baseline"
    elif before in (*_FAILS, "unsupported") and after != "missing":
        what = f"{_FAILS.get(before, 'is not supported')} in the baseline{during}"
        reason = baselines
    elif before in _FAILS and finding.paired:
        outcome, what = "missing", f"{_FAILS[before]} in the baseline, so it was not compared"
        reason = baselines
    else:
        outcome, what = "missing", "was not compared"
        remedy = "finish the run, with --resume" if finding.paired else _ONE_RUN
    detail = quoted(reason) if reason else ""
    if before in _FAILS and after in _FAILS and baselines != reason:
        detail = f"{quoted(baselines)} in the baseline, and {detail} in the candidate"
    yield Point(outcome, (finding.case,), finding.metric, f"{name} {what}", detail, remedy=remedy)


def _changed(finding: Finding) -> Point:
    before, after = finding.figures
    clause, details = _change(finding), [f"{before} → {after}"]
    if finding.is_leak:
        details = [f"{before} before"] * bool(finding.before and finding.before["value"])
    elif finding.floored:
        details = []
    weight = finding.size
    if (other := finding.related) and other.outcome == finding.outcome:
        weight = max(weight, other.size)
        if other.metric == SUSTAINED_TIME.name and other.size > 2 * finding.size and other.ratio:
            clause += f" in a typical step and {change(other.ratio, 'slower', 'faster')}"
            clause += _where(other)
    detail = "; ".join([*details, *finding.evidence])
    return Point(finding.outcome, _cases(finding), finding.metric, clause, detail, weight)


def _change(finding: Finding) -> str:
    subject, (before, after), ratio = _subject(finding), finding.figures, finding.shown_ratio
    if finding.is_leak and finding.outcome == "larger":
        return f"{subject} leaks {after} a step"
    if finding.is_leak:
        return f"{subject} {'no longer leaks' if after == 'none' else f'leaks only {after} a step'}"
    if (printed := printed_metric(finding.metric)) and ratio:
        slower = change(printed.cost_ratio(ratio), "slower", "faster")
        return f"{subject} is {slower}{_where(finding)}"
    if finding.unit == "ns" and ratio:
        return f"{subject} is {change(ratio, 'slower', 'faster')}{_where(finding)}"
    if finding.unit == "ns":
        return f"{subject} takes {after} instead of {before}{_where(finding)}"
    if ratio:
        return f"{subject} needs {change(ratio, 'more', 'less')} {_title(finding)}"
    return f"{subject} needs {after} of {_title(finding)} instead of {before}"


def _undecided(finding: Finding, row: Comparison) -> Point:
    cases, needed = _cases(finding), row["rounds_needed"]
    if not finding.ratio:
        clause = f"{_subject(finding)} has no verdict on its {_title(finding)}"
        detail = quoted(visible_lines(row["reason"])[0]) if row["reason"] else ""
        remedy = _REPAIR if finding.screened else "run it again with enough rounds"
        return Point("undecided", cases, finding.metric, clause, detail, remedy=remedy)
    clause = f"{_subject(finding)} {finding.worst_case}{_where(finding)}"
    needed = needed or max(0, FIRST_LOOK - row["rounds"])  # so few say little of the estimate
    return Point(
        *("undecided", cases, finding.metric, clause),
        detail=f"undecided after {counted(row['rounds'], 'round')}",
        weight=finding.highest_cost or float("inf"),
        remedy="" if needed else "choose another --margin, since an estimate sits on this one",
        rounds=row["rounds"] + needed if needed else 0,
    )


def _unpaired(finding: Finding) -> Point:
    name, detail = quoted(finding.case), quoted(" → ".join(finding.figures))
    if not finding.ratio:
        what = f"has no ratio of {_title(finding)}"
    elif finding.size < _NO_CHANGE:
        what = f"reads the same in {_title(finding)}"
    elif finding.metric == TIME:
        what = f"reads {change(finding.ratio, 'slower', 'faster')}"
    else:
        way = "better" if finding.harm < 0 else "worse"
        what = f"reads {change(finding.ratio, 'higher', 'lower')} in {_title(finding)}"
        detail += f", which is {way}"
    cases, clause = (finding.case,), f"{name} {what}"
    return Point("unpaired", cases, finding.metric, clause, detail, finding.harm, _ONE_RUN)


def _cases(finding: Finding) -> tuple[str, ...]:
    return finding.case, *finding.also


def _subject(finding: Finding) -> str:
    if finding.metric != IMPORT_TIME.name:
        return quoted(finding.case)
    cases = counted(len(_cases(finding)), "case") if finding.also else quoted(finding.case)
    return f"importing, for {cases},"


def _where(finding: Finding) -> str:
    if finding.metric == IMPORT_TIME.name or finding.is_leak:
        return ""
    return _WHERE.get(finding.metric, f" in {_title(finding)}")


def _title(finding: Finding) -> str:
    if finding.paired and (metric := metric_named(finding.metric)):
        return title_of(metric) if finding.metric in METRICS else quoted(title_of(metric))
    return quoted(finding.metric)
