"""The search for the place in a line of environments at which a case changed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from torchrig.errors import InputError
from torchrig.metrics import registry
from torchrig.metrics.new_warnings import new_warnings
from torchrig.results.document import TIME, Comparison

METRICS = ("failure", TIME, "memory", "output", "warning", "startup")  # the first that differs
UNTIMED = ("failure", "output", "warning")  # what a check can find
_CHECKS = {"output": registry.OUTPUTS.name, "warning": registry.WARNINGS.name}
# Releases differ a little all the time. A step is at least this share of the whole log change.
_STEP_SHARE = 1 / 8
_SIGNS = {"slower": 1, "larger": 1, "faster": -1, "smaller": -1, "same": 0}
_SIGNS |= {"differs": 1, "new": 1, "identical": 0, "close": 0}

Link = Sequence[Comparison]  # all that one run says of two neighbouring arms
# Runs the environments at some places together, at a margin. Gives a link for each but the first.
# With no margin it is a check, and nothing is timed.
RunTrial = Callable[[Sequence[int], float | None], list[Link]]


class UnusableError(Exception):
    """An environment between the ends can't be installed, measured or compared."""


@dataclass(frozen=True)
class Change:
    """`sign` is 1 for worse, -1 for better, 0 for no change, and None if that is not known."""

    sign: int | None
    comparison: Comparison


@dataclass(frozen=True)
class Stretch:
    """Two places, and what the run that paired them saw."""

    good: int
    bad: int
    comparison: Comparison


@dataclass
class Outcome:
    """`steps` are confirmed between neighbours. In an `unresolved` stretch, none could be."""

    metric: str
    ends: Change
    others: list[str]
    timed: bool
    steps: list[Stretch] = field(default_factory=list)
    unresolved: list[Stretch] = field(default_factory=list)
    skipped: dict[int, str] = field(default_factory=dict)


def change_in(link: Link, metric: str) -> Change:
    row = _with_statuses(link)
    statuses = row["baseline_status"], row["candidate_status"]
    if metric == "failure":
        sign = (statuses[1] != "ok") - (statuses[0] != "ok")
        return Change(None if "missing" in statuses else sign, row)
    gate = registry.METRICS[TIME].gate if metric == TIME else metric
    known = filter(None, (registry.metric_named(each["metric"]) for each in link))
    names = [each.name for each in known if each.gate == gate]
    names = [_CHECKS[metric]] if metric in _CHECKS else names
    judged = [each for each in link if each["metric"] in names and each["status"] == "ok"]
    changes = [Change(_SIGNS.get(each["verdict"] or ""), each) for each in judged]
    # Of several figures, one that changed speaks first, and then one that is undecided.
    return max(
        changes, key=lambda each: (bool(each.sign), each.sign is None), default=Change(None, row)
    )


def _with_statuses(link: Link) -> Comparison:
    """That of time or, in a check, that of outputs."""
    rows = {each["metric"]: each for each in link}
    return rows.get(TIME) or rows[registry.OUTPUTS.name]


def bisect(
    count: int,
    run_trial: RunTrial,
    metric: str | None,
    margins: Sequence[float | None],
    skip: Callable[[int, str], None],
) -> Outcome:
    """Place 0 is good and the last is bad. Nothing is searched unless they differ.

    The ends are run at each of `margins` in turn, until they show a difference.
    """
    for margin in margins:
        (link,) = run_trial((0, count - 1), margin)
        row = _with_statuses(link)
        statuses = row["baseline_status"], row["candidate_status"]
        if "ok" not in statuses and row["status"] != "missing":
            raise InputError(f"The case runs at neither end: {row['reason']}")
        differing = [name for name in METRICS if change_in(link, name).sign]
        chosen = metric or next(iter(differing), "output" if margin is None else TIME)
        if chosen in differing:
            break
    others = [name for name in differing if name != chosen]
    outcome = Outcome(chosen, change_in(link, chosen), others, timed=margin is not None)
    whole = Stretch(0, count - 1, outcome.ends.comparison)
    if outcome.ends.sign and chosen in _CHECKS:
        _CheckSearch(run_trial, outcome, skip).through(whole)
    elif outcome.ends.sign:
        _Search(run_trial, outcome, margin, skip).between(whole)
    return outcome


def margins_for(metric: str | None, margin: float, from_check: bool) -> list[float | None]:
    """None stands for a check. A case `from_check` is timed only if the metric needs that."""
    if metric in _CHECKS or (from_check and metric in (None, *UNTIMED)):
        return [None]
    return [None, margin] if metric == "failure" else [margin]


class _CheckSearch:
    """Each trial is against the good end, since many steps that are each close can add up."""

    def __init__(
        self, run_trial: RunTrial, outcome: Outcome, skip: Callable[[int, str], None]
    ) -> None:
        self._run_trial, self._outcome, self._skip = run_trial, outcome, skip

    def through(self, stretch: Stretch) -> None:
        """Find its first change, and go on from there while the rest holds another."""
        outcome = self._outcome
        good, first = self._narrowed(stretch)
        step = self._change(good, first.bad, stretch)
        if step.sign:
            outcome.steps.append(Stretch(good, first.bad, step.comparison))
        else:
            outcome.unresolved.append(first)
        if first.bad < stretch.bad:
            change = self._change(first.bad, stretch.bad, stretch)
            rest = Stretch(first.bad, stretch.bad, change.comparison)
            if change.sign:
                self.through(rest)
            elif change.sign is None:
                outcome.unresolved.append(rest)

    def _narrowed(self, stretch: Stretch) -> tuple[int, Stretch]:
        """The last place that agrees with the good end, and the stretch up to the next."""
        good, first, skipped = stretch.good, stretch, self._outcome.skipped
        while inside := [place for place in range(good + 1, first.bad) if place not in skipped]:
            middle = inside[len(inside) // 2]
            try:
                change = self._change(stretch.good, middle, stretch)
                if change.sign is None:
                    row = change.comparison
                    raise UnusableError(f"{row['verdict'] or row['status']}: {row['reason']}")
            except UnusableError as error:
                skipped[middle] = str(error)
                self._skip(middle, str(error))
                continue
            if change.sign:
                first = Stretch(stretch.good, middle, change.comparison)
            else:
                good = middle
        return good, first

    def _change(self, good: int, bad: int, within: Stretch) -> Change:
        """Only the warnings that are new over all of `within` count."""
        change = change_in(self._run_trial((good, bad), None)[0], self._outcome.metric)
        if not (heard := change.comparison.get("warnings")):
            return change
        others = new_warnings(within.comparison.get("warnings", []), heard)
        followed = [each for each in heard if each not in others]
        reason = "; ".join(f"{each['category']}: {each['text']}" for each in followed)
        row: Comparison = {**change.comparison, "warnings": followed, "reason": reason}
        return Change(int(bool(followed)), row)


class _Search:
    def __init__(
        self,
        run_trial: RunTrial,
        outcome: Outcome,
        margin: float | None,
        skip: Callable[[int, str], None],
    ) -> None:
        self._run_trial, self._outcome, self._margin, self._skip = run_trial, outcome, margin, skip
        whole = outcome.ends.comparison["ratio"] if outcome.metric not in UNTIMED else None
        share = math.expm1(_STEP_SHARE * abs(math.log(whole or 1)))
        self._step = None if margin is None else max(margin, share)

    def between(self, stretch: Stretch) -> None:
        good, bad, outcome = stretch.good, stretch.bad, self._outcome
        while inside := [place for place in range(good + 1, bad) if place not in outcome.skipped]:
            middle = inside[len(inside) // 2]
            try:
                return self._follow(stretch, middle, self._halves(good, middle, bad))
            except UnusableError as error:
                outcome.skipped[middle] = str(error)
                self._skip(middle, str(error))
        change = change_in(self._run_trial((good, bad), self._margin)[0], outcome.metric)
        confirmed = outcome.steps if change.sign == outcome.ends.sign else outcome.unresolved
        return confirmed.append(Stretch(good, bad, change.comparison))

    def _halves(self, *places: int) -> list[Change]:
        metric = self._outcome.metric
        halves = [change_in(link, metric) for link in self._run_trial(places, self._step)]
        middle = halves[0].comparison
        if metric != "failure" and middle["candidate_status"] != "ok":
            raise UnusableError(f"{middle['candidate_status']}: {middle['reason']}")
        return halves

    def _follow(self, stretch: Stretch, middle: int, halves: list[Change]) -> None:
        """Both halves may have changed. One that is undecided is never guessed."""
        places, wanted = ((stretch.good, middle), (middle, stretch.bad)), self._outcome.ends.sign
        if all(each.sign not in (wanted, None) for each in halves):
            self._outcome.unresolved.append(stretch)  # it is spread over both
        for (good, bad), change in zip(places, halves, strict=True):
            half = Stretch(good, bad, change.comparison)
            if change.sign == wanted:
                self.between(half)
            elif change.sign is None:
                self._outcome.unresolved.append(half)
