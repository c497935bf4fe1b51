"""The answer that every report begins with: pass, fail or inconclusive, for each candidate."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from torchrig.report.coverage import Coverage
from torchrig.report.figures import percent, value_of
from torchrig.report.findings import WARNED, Finding, find
from torchrig.report.folding import folded
from torchrig.report.notes import margins
from torchrig.report.points import DOUBTS, GAINS, HARMS, Point, points_of, warning_points
from torchrig.report.text import counted, listed, quoted, unquoted
from torchrig.results.checks import untimed_arms
from torchrig.results.document import FAILURES, TIME, Result
from torchrig.results.parts import split
from torchrig.results.shards import missing_shards

Outcome = Literal["pass", "fail", "inconclusive"]

# How many findings of each sort an answer names. With the sentences they fit a laptop's screen.
_NAMED = ((HARMS, 6), ((WARNED,), 2), (DOUBTS, 3), (GAINS, 1))
_ENDED = {"interrupted": "the run was interrupted", "failed": "the run failed before its end"}


@dataclass(frozen=True)
class Answer:
    """Names in its texts are `quoted`. An arm that is compared with none has no outcome."""

    candidate: str
    baseline: str | None
    outcome: Outcome | None
    reason: str
    tally: str = ""
    named: Sequence[Point] = ()
    more: int = 0  # harms and doubts that are not named
    settle: str = ""
    limits: str = ""
    counts: dict[str, int] | None = None

    @property
    def title(self) -> str:
        arms = [self.candidate] if self.baseline is None else [self.candidate, self.baseline]
        return " against ".join(map(quoted, arms))

    @property
    def sentence(self) -> str:
        verdict = f"{self.outcome.upper()}. " if self.outcome else ""
        return f"{self.title}: {verdict}{self.reason}"

    @property
    def rest(self) -> str:
        return f"… and {counted(self.more, 'more finding')} of harm or doubt" if self.more else ""

    @property
    def closing(self) -> list[str]:
        return list(filter(None, [self.settle, self.limits]))

    def as_data(self) -> dict[str, Any]:
        findings = [
            {"outcome": p.outcome, "cases": list(p.cases), "metric": p.metric}
            | {"text": unquoted(p.text)}
            for p in self.named
        ]
        return {
            "candidate": self.candidate,
            "baseline": self.baseline,
            "outcome": self.outcome,
            "sentence": unquoted(self.sentence),
            "tally": unquoted(self.tally),
            "counts": self.counts,
            "findings": findings,
            "more_findings": self.more,
            "settle": self.settle or None,
            "limits": self.limits or None,
        }


def answers(result: Result) -> list[Answer]:
    """One for each candidate, and then one for each arm that is in no comparison."""
    pairs: dict[tuple[str, str], list[Finding]] = {
        (arm["baseline"], arm["label"]): [] for arm in result["arms"] if arm["baseline"]
    }
    for each in find(result, every_metric=True):
        if each.baseline is not None:
            pairs.setdefault((each.baseline, each.arm), []).append(each)
    gaps, compared = _gaps(result), {arm for pair in pairs for arm in pair}
    return [
        *(_answer(result, *pair, rows, gaps) for pair, rows in pairs.items()),
        *(_alone(result, arm["label"]) for arm in result["arms"] if arm["label"] not in compared),
    ]


def _gaps(result: Result) -> dict[str, list[Point]]:
    """By arm, the doubts that concern its whole run."""
    gaps = {}
    for part in split(result):
        states = dict.fromkeys(run["state"] for run in part["runs"])
        found = [(_ENDED[s], "finish the run, with --resume") for s in states if s in _ENDED]
        if missing_shards(part):
            found.append(("some shards are missing", "report all the shards together"))
        for arm in part["arms"]:
            gaps[arm["label"]] = [Point("missing", (), "", text, remedy=r) for text, r in found]
    return gaps


def _answer(
    result: Result, baseline: str, arm: str, findings: list[Finding], gaps: dict[str, list[Point]]
) -> Answer:
    timed = arm not in untimed_arms(result)
    points = [
        point for rows in _by_case(folded(findings)).values() for point in points_of(rows, timed)
    ]
    points += warning_points(findings)
    coverage = Coverage(_by_case(findings), points)
    whole = list(dict.fromkeys([*gaps[baseline], *gaps[arm]]))
    if not coverage.cases:
        remedy = "choose cases that both arms can run"
        whole.append(Point("missing", (), "", "nothing was measured in both arms", remedy=remedy))
    harms, doubts = _ordered(points, HARMS), [*whole, *_ordered(points, DOUBTS)]
    tally = [f"{coverage.outputs()}.", *coverage.changes()]
    outcome: Outcome
    if harms:
        outcome, reason = "fail", _failing(harms)
    elif doubts:
        outcome, reason = "inconclusive", _doubting(doubts)
    else:
        outcome, reason = "pass", _passing(coverage, points, margins(result).get(arm))
        del tally[0]
    harmed = {case for each in harms for case in each.blamed}
    told = [p for p in points if p.outcome not in GAINS or not harmed.issuperset(p.cases)]
    named = [p for sort, most in _NAMED for p in _worst(_ordered(told, sort), most)]
    limits = coverage.limits(_screened(result, baseline, arm), timed)
    return Answer(
        *(arm, baseline, outcome, reason, " ".join(tally), named),
        more=len(harms)
        + len(doubts)
        - len(whole)
        - sum(p.outcome in HARMS + DOUBTS for p in named),
        settle=_settling(doubts, "the rest" if harms else "it"),
        limits=" ".join([*_one_sided(result, baseline, arm, findings), *limits]),
        counts=coverage.counts,
    )


def _by_case(findings: Sequence[Finding]) -> dict[str, list[Finding]]:
    cases = defaultdict(list)
    for each in findings:
        cases[each.case].append(each)
    return cases


def _one_sided(result: Result, baseline: str, arm: str, findings: Sequence[Finding]) -> list[str]:
    """A sentence on the cases that only one of two runs has."""
    compared = {each.case for each in findings}
    rest = (case for case in result["cases"] if case["id"] not in compared)
    counts = Counter(each["arm"] for case in rest for each in case["measurements"])
    parts = [
        f"{counted(counts[label], 'case')} that only the {side} has"
        for label, side in ((baseline, "baseline"), (arm, "candidate"))
        if counts[label]
    ]
    return [f"The comparison leaves out {' and '.join(parts)}."] * bool(parts)


def _screened(result: Result, *arms: str) -> set[str]:
    def screened_arms(case: Any) -> Iterator[str]:
        for side in case["measurements"]:
            if any("screen" in metric for metric in side["metrics"].values()):
                yield side["arm"]

    return {case["id"] for case in result["cases"] if set(arms) <= set(screened_arms(case))}


def _ordered(points: Sequence[Point], outcomes: Sequence[str]) -> list[Point]:
    chosen = (each for each in points if each.outcome in outcomes)
    return sorted(chosen, key=lambda each: (outcomes.index(each.outcome), -each.weight))


def _worst(points: Sequence[Point], most: int) -> list[Point]:
    """Each outcome gets a place, and then metrics and cases take turns, so that none is hidden."""
    seen: Counter[object] = Counter()
    traits = [(each.outcome, (each.outcome, each.metric), each.cases) for each in points]
    left = dict.fromkeys(range(len(points)))
    for _ in points[:most]:
        place = min(left, key=lambda at: (traits[at][0] in seen, sum(seen[t] for t in traits[at])))
        seen.update(traits[place])
        del left[place]
    return [each for place, each in enumerate(points) if place not in left]


def _clauses(points: Sequence[Point], others: str) -> str:
    """The worst two, and a count of the other cases."""
    named = _worst(points, 2)
    rest = {c for each in points for c in each.blamed} - {c for each in named for c in each.blamed}
    verb = "is" if len(rest) == 1 else "are"
    more = [f"{counted(len(rest), 'more case')} {verb} {others}"] * bool(rest)
    return listed([*(each.clause for each in named), *more])


def _failing(harms: Sequence[Point]) -> str:
    named = _worst(harms, 2)
    differs = any(each.only_differs and each not in named for each in harms)
    text = _clauses(harms, "different or worse" if differs else "worse")
    return f"{text[0].upper()}{text[1:]}."  # a name begins with its quotation, and stays as it is


def _doubting(doubts: Sequence[Point]) -> str:
    unpaired = [each for each in doubts if each.outcome == "unpaired"]
    if unpaired:
        return f"Figures from different runs get no verdict; at worst, {unpaired[0].clause}."
    if whole := [each.clause for each in doubts if not each.cases]:
        return f"{listed(whole).capitalize()}."
    return f"Nothing was shown to be worse, but {_clauses(doubts, 'in doubt')}."


def _passing(coverage: Coverage, points: Sequence[Point], margin: float | None) -> str:
    text = coverage.outputs()
    if coverage.compared:
        text += f", and {'none is' if len(coverage.cases) > 1 else 'is not'} {coverage.compared}"
        text += f" by more than {percent(margin)}" if margin else ""
    if warned := _ordered(points, (WARNED,)):
        several = f"there are {len(warned):,} new warnings"
        text += f", but {warned[0].clause if len(warned) == 1 else several}"
    return f"{text}."


def _settling(doubts: Sequence[Point], what: str) -> str:
    remedies = list(dict.fromkeys(each.remedy for each in doubts if each.remedy))
    if rounds := max((each.rounds for each in doubts), default=0):
        remedies.append(f"run the undecided cases again with about --rounds {rounds}")
    return f"To settle {what}: {'; '.join(remedies)}." if remedies else ""


def _alone(result: Result, arm: str) -> Answer:
    sides = {c["id"]: m for c in result["cases"] for m in c["measurements"] if m["arm"] == arm}
    ran = {case: each for case, each in sides.items() if each["status"] == "ok"}
    failed = [case for case, each in sides.items() if each["status"] in FAILURES]
    wrong = [case for case, m in ran.items() if not m.get("against_eager", {"agree": 1})["agree"]]
    clauses = [
        f"{quoted(cases[0])} and {len(cases) - 1:,} more {many}"
        if len(cases) > 1
        else f"{quoted(cases[0])} {one}"
        for cases, one, many in (
            (wrong, *(f"{verb} other outputs than in eager mode" for verb in ("gives", "give"))),
            (failed, "fails", "fail"),
        )
        if cases
    ]
    times = [(case, each["metrics"][TIME]) for case, each in ran.items() if TIME in each["metrics"]]
    if len(ran) == len(times) == 1:
        clauses.append(f"{quoted(times[0][0])} takes {value_of(times[0][1])}")
    elif ran:
        clauses.append(f"{counted(len(ran), 'case')} {'was' if len(ran) == 1 else 'were'} measured")
    else:
        clauses.append("nothing was measured" if clauses else "Nothing was measured")
    return Answer(arm, None, None, f"{listed(clauses)}. With no baseline, there is no verdict.")
