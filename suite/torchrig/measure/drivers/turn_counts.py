"""How many turns a case gets in a round: enough for the noise that its earlier rounds showed.

Only earlier rounds decide, so no round's observation is chosen by how it came out.
"""

import math
from collections.abc import Sequence
from statistics import fmean, median

from torchrig.measure.run_state import CaseRecord, Noise
from torchrig.plan.planning import Arm
from torchrig.stats.intervals import Sample

_MEDIAN_LOSS = math.pi / 2  # a median needs so many times the turns of a mean
_SHARE_OF_DISTANCE = 1 / 5  # a round's error, against the margin or a change's distance from it
_SHARE_OF_ROOM = 1 / 3  # against what is left of the margin, since `same` needs less certainty
_SHARE_OF_ROUNDS = 1 / 3  # and against the noise between rounds, which more turns can't lower
_FEWEST_ROUNDS = 3  # that say what that noise is


def turns_needed(record: CaseRecord, arms: Sequence[Arm], margin: float) -> float:
    """For the neediest of its comparisons. It is infinite while nothing is known."""
    candidates = [record.arms[arm.label] for arm in arms if arm.baseline]
    needs = [_needed(each.noise, math.log1p(margin)) for each in candidates if not each.settled]
    return max(needs, default=math.inf)


def _needed(rounds: Sequence[Noise], margin: float) -> float:
    if not rounds:
        return math.inf
    observations = [each.observation for each in rounds]
    past = abs(fmean(observations)) - margin
    error = max(_SHARE_OF_DISTANCE * max(margin, past), _SHARE_OF_ROOM * -past)
    if len(rounds) >= _FEWEST_ROUNDS:
        error = max(error, _SHARE_OF_ROUNDS * Sample.of(observations).deviation)
    return _MEDIAN_LOSS * (median(each.spread for each in rounds) / error) ** 2
