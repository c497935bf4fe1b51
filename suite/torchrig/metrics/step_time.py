"""The time of one steady step."""

import math
from statistics import fmean

from torchrig.metrics.kinds import Evidence, RatioMetric
from torchrig.results.document import TIME, Metric, Round, step_time, step_times_by_process
from torchrig.stats.intervals import exponentiated
from torchrig.stats.verdicts import observation


def round_observation(baseline: Round, candidate: Round) -> float:
    """A mean over processes, since a median would hide an arm that is slow in only some of them."""
    return fmean(map(observation, *map(step_times_by_process, (baseline, candidate))))


class _StepTime(RatioMetric):
    def figure(self, arm: Evidence) -> Metric | None:
        """The geometric mean, over rounds, of each round's step time."""
        if not arm.rounds:
            return None
        logs = [math.log(step_time(each)) for each in arm.rounds]
        value, low, high = exponentiated(logs)
        figure: Metric = {"unit": self.unit, "better": "lower", "value": value}
        if low is not None and high is not None:
            figure["low"], figure["high"] = low, high
        return figure

    def observations(self, baseline: Evidence, candidate: Evidence) -> list[float]:
        by_number = {each["round"]: each for each in baseline.rounds}
        return [
            round_observation(by_number[each["round"]], each)
            for each in candidate.rounds
            if each["round"] in by_number
        ]


STEP_TIME = _StepTime(TIME, "ns", gate="slower", worse="slower", better="faster")
