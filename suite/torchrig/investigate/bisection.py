"""The search for the place in a line of environments at which a case changed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from torchrig.errors import InputError
from torchrig.metrics import registry
from torchrig.results.document import TIME, Comparison

METRICS = ("failure", TIME, "memory", "output")  # without --metric, the first that differs
# Releases differ a little all the time. A step is at least this share of the whole log change.
_STEP_SHARE = 1 / 8
_SIGNS = {"slower": 1, "larger": 1, "faster": -1, "smaller": -1, "same": 0}

Link = Sequence[Comparison]  # all that one run says of two neighbouring arms
# Runs the environments at some places together, at a margin. Gives a link for each but the first.
RunTrial = Callable[[Sequence[int], float], list[Link]]


class UnusableError(Exception):
    """The middle environment of a trial can't be installed or measured."""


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
    steps: list[Stretch] = field(default_factory=list)
    unresolved: list[Stretch] = field(default_factory=list)
    skipped: dict[int, str] = field(default_factory=dict)


def change_in(link: Link, metric: str) -> Change:
    time = next(each for each in link if each["metric"] == TIME)
    statuses = time["baseline_status"], time["candidate_status"]
    if metric == "failure":
        sign = (statuses[1] != "ok") - (statuses[0] != "ok")
        return Change(None if "missing" in statuses else sign, time)
    if metric == "output":
        return Change(int(not time["outputs"]["agree"]) if time["outputs"] else None, time)
    names = [name for name, each in registry.METRICS.items() if metric in (name, each.gate)]
    judged = [each for each in link if each["metric"] in names and each["status"] == "ok"]
    changes = [Change(_SIGNS.get(each["verdict"] or ""), each) for each in judged]
    # Of two peaks, one that changed speaks first, and then one that is undecided.
    return max(
        changes, key=lambda each: (bool(each.sign), each.sign is None), default=Change(None, time)
    )


def bisect(
    count: int,
    run_trial: RunTrial,
    metric: str | None,
    margin: float,
    skip: Callable[[int, str], None],
) -> Outcome:
    """Place 0 is good and the last is bad. Nothing is searched unless they differ."""
    (link,) = run_trial((0, count - 1), margin)
    differing = [name for name in METRICS if change_in(link, name).sign]
    chosen = metric or next(iter(differing), TIME)
    outcome = Outcome(chosen, change_in(link, chosen), [n for n in differing if n != chosen])
    time = change_in(link, TIME).comparison
    if (
        "ok" not in (time["baseline_status"], time["candidate_status"])
        and time["status"] != "missing"
    ):
        raise InputError(f"The case runs at neither end: {time['reason']}")
    if outcome.ends.sign:
        _Search(run_trial, outcome, margin, skip).between(
            Stretch(0, count - 1, outcome.ends.comparison)
        )
    return outcome


class _Search:
    def __init__(
        self, run_trial: RunTrial, outcome: Outcome, margin: float, skip: Callable[[int, str], None]
    ) -> None:
        self._run_trial, self._outcome, self._margin, self._skip = run_trial, outcome, margin, skip
        whole = outcome.ends.comparison["ratio"] if outcome.metric in (TIME, "memory") else None
        self._step = max(margin, math.expm1(_STEP_SHARE * abs(math.log(whole or 1))))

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
        if metric == "output" and all(each.sign is None for each in halves):
            raise UnusableError("its outputs could not be compared")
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
