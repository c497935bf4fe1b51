"""The time of one steady step."""

import math
from statistics import median

from torchrig.metrics.kinds import Evidence, RatioMetric
from torchrig.results.document import TIME, Metric, step_times
from torchrig.stats.intervals import exponentiated
from torchrig.stats.verdicts import observation


class _StepTime(RatioMetric):
    def figure(self, arm: Evidence) -> Metric | None:
        """The geometric mean, over rounds, of the median step time."""
        if not arm.rounds:
            return None
        logs = [math.log(median(step_times(each))) for each in arm.rounds]
        value, low, high = exponentiated(logs)
        figure: Metric = {"unit": self.unit, "better": "lower", "value": value}
        if low is not None and high is not None:
            figure["low"], figure["high"] = low, high
        return figure

    def observations(self, baseline: Evidence, candidate: Evidence) -> list[float]:
        by_number = {each["round"]: each for each in baseline.rounds}
        return [
            observation(step_times(by_number[each["round"]]), step_times(each))
            for each in candidate.rounds
            if each["round"] in by_number
        ]


STEP_TIME = _StepTime(TIME, "ns", gate="slower", worse="slower", better="faster")
