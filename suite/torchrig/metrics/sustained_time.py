"""The mean time of a step over one long run, with all that the median of blocks leaves out."""

import math
from collections.abc import Sequence

from torchrig.metrics.kinds import Evidence
from torchrig.metrics.screened import ScreenedMetric
from torchrig.metrics.step_time import STEP_TIME
from torchrig.stats.verdicts import Rule

_CLEAR_CHANGE = 3  # thresholds; a change of steady time that the first round can't have made up


class _SustainedTime(ScreenedMetric):
    def differs(self, baseline: Evidence, candidate: Evidence, rule: Rule) -> bool:
        """Only by what the steady time, which is judged anyway, does not explain."""
        change = self._screened_change(baseline, candidate)
        if change is None:
            return False
        steady, threshold = STEP_TIME.observations(baseline, candidate)[0], self._threshold(rule)
        if abs(change - steady) > _CLEAR_CHANGE * threshold:
            return True
        return not _explains(steady, change, threshold)

    def differs_in_the_tail(
        self, baseline: Evidence, candidate: Evidence, medians: Sequence[float | None], rule: Rule
    ) -> bool:
        """By what the runs' own medians don't explain. One round's steady time can be far off."""
        change, (before, after) = self._screened_change(baseline, candidate), medians
        if change is None or not before or not after:
            return False
        return not _explains(math.log(after / before), change, self._threshold(rule))


def _explains(typical: float, change: float, threshold: float) -> bool:
    return min(0, typical) - threshold <= change <= max(0, typical) + threshold


SUSTAINED_TIME = _SustainedTime(
    *("sustained_time", "ns", "slower", "slower", "faster"),
    title="sustained time",
    least_margin=0,
    noise=0.05,
)
