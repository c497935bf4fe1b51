"""The rule that turns each round's log ratio into a verdict. See docs/explanation/method.md."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median, quantiles
from typing import Literal

from torchrig.stats.intervals import Sample

RULE = "t-looks-1"  # stored with the verdicts; any change to them needs a new name
ALPHA = 0.05
FIRST_LOOK = 8  # with fewer rounds the deviation is too uncertain to lean on

# The last look gets most: the cases that reach it are the ones short of power.
_SHARES = {FIRST_LOOK: 0.3, 12: 0.2, 20: 0.5}
_DOUBLINGS = 8
_DOUBLINGS_SHARE = 0.2
_FORECAST_LIMIT = 1000  # rounds; an estimate that needs more sits on the margin
_POWER = 0.8
_CAUTION = 1.25  # on the deviation of the rounds so far, which may well be too low
_QUARTILES_APART = 1.349  # standard deviations, in a normal distribution

Verdict = Literal["slower", "faster", "same", "undecided"]
Prospect = Literal["soon", "late", "undecided"]


@dataclass(frozen=True)
class Look:
    rounds: int
    alpha: float


@dataclass(frozen=True)
class Rule:
    margin: float
    comparisons: int
    looks: tuple[Look, ...]

    def alpha_at(self, rounds: int) -> float:
        """A run cut short between looks spends the share of the look that it never reached."""
        return next((look for look in self.looks if look.rounds >= rounds), self.looks[-1]).alpha


@dataclass(frozen=True)
class Judgement:
    """Bounds are log ratios. `settled` means that more rounds are not needed."""

    verdict: Verdict
    settled: bool = False
    change: tuple[float, float] | None = None
    equivalence: tuple[float, float] | None = None


def plan_looks(rounds: int | None = None, open_ended: bool = False) -> tuple[Look, ...]:
    """Divide ALPHA over the looks: one after exactly `rounds`, or the usual sequence."""
    if rounds is not None:
        return (Look(rounds, ALPHA),)
    shares = dict(_SHARES)
    if open_ended:
        shares = {at: share * (1 - _DOUBLINGS_SHARE) for at, share in shares.items()}
        for doubling in range(1, _DOUBLINGS + 1):
            shares[max(_SHARES) * 2**doubling] = _DOUBLINGS_SHARE / 2**doubling
    return tuple(Look(at, ALPHA * share) for at, share in shares.items())


def observation(baseline: Sequence[float], candidate: Sequence[float]) -> float:
    """One round's number: the median log ratio of blocks that ran next to each other."""
    return median(math.log(c / b) for b, c in zip(baseline, candidate, strict=True))


def spread(baseline: Sequence[float], candidate: Sequence[float]) -> float:
    """The standard deviation of those log ratios, from their quartiles."""
    logs = [math.log(c / b) for b, c in zip(baseline, candidate, strict=True)]
    if len(logs) < 2:
        return math.inf
    low, _, high = quantiles(logs)
    return (high - low) / _QUARTILES_APART


def judge(observations: Sequence[float], rule: Rule) -> Judgement:
    if len(observations) < FIRST_LOOK:
        return Judgement("undecided")
    return _judge(Sample.of(observations), rule, rule.alpha_at(len(observations)))


def _judge(sample: Sample, rule: Rule, alpha: float) -> Judgement:
    margin = math.log1p(rule.margin)
    change = sample.interval(alpha / 2 / rule.comparisons)
    low, high = equivalence = sample.interval(alpha)
    if -margin < low and high < margin:
        return Judgement("same", True, change, equivalence)
    # Stopping while the interval spans the margin would catch small changes on a lucky look.
    if change[0] > 0 and sample.mean > margin:
        return Judgement("slower", low > margin, change, equivalence)
    if change[1] < 0 and sample.mean < -margin:
        return Judgement("faster", high < -margin, change, equivalence)
    return Judgement("undecided", False, change, equivalence)


def rounds_needed(observations: Sequence[float], rule: Rule) -> int | None:
    """How many more rounds would decide if mean and deviation held; None if too many."""
    done = len(observations)
    if done < 2:
        return FIRST_LOOK - done
    sample, alpha = Sample.of(observations), rule.alpha_at(done)
    size = max(done + 1, FIRST_LOOK)
    while size <= _FORECAST_LIMIT:
        if _judge(replace(sample, size=size), rule, alpha).verdict != "undecided":
            return size - done
        size += 1 + size // 20
    return None


def likely_last_round(observations: Sequence[float], rule: Rule) -> int:
    """The look that would settle it if mean and deviation held, or the second if it is early."""
    looks = [look for look in rule.looks[: len(_SHARES)] if look.rounds > len(observations)]
    if not looks:
        return next((x for x in rule.looks if x.rounds > len(observations)), rule.looks[-1]).rounds
    if len(observations) < 3:
        return looks[:2][-1].rounds
    sample = Sample.of(observations)
    return next((x for x in looks if _projected(sample, x, rule).settled), looks[-1]).rounds


def _projected(sample: Sample, look: Look, rule: Rule) -> Judgement:
    return _judge(replace(sample, size=look.rounds), rule, look.alpha)


def prospect(observations: Sequence[float], rule: Rule) -> Prospect:
    """If it went on like this: settled at the next look, decided by the last one, or neither."""
    ahead = [look for look in rule.looks if look.rounds > len(observations)] or [rule.looks[-1]]
    last = ([look for look in ahead if look.rounds <= max(_SHARES)] or ahead[:1])[-1]
    seen = Sample.of(observations)
    cautious = replace(seen, deviation=_CAUTION * seen.deviation)
    if _projected(cautious, ahead[0], rule).settled:
        return "soon"
    return "undecided" if _projected(cautious, last, rule).verdict == "undecided" else "late"


def smallest_change(deviation: float, rule: Rule) -> float:
    """The log ratio whose interval excludes 0 at the last look in about four runs of five."""
    look = rule.looks[-1]
    sample = Sample(look.rounds, 0.0, deviation)
    return sample.interval(look.alpha / 2 / rule.comparisons)[1] + sample.interval(1 - _POWER)[1]
