"""Figures that come with each round's time: a program's, and those of generated tokens."""

from dataclasses import dataclass
from functools import cache

from torchrig.metrics.kinds import Evidence, SampledMetric
from torchrig.results.document import Metric, Verdict
from torchrig.stats.verdicts import Judgement

RATE, DURATION = "rate:", "time:"  # before the name of a series that a program prints


@dataclass(frozen=True)
class RoundMetric(SampledMetric):
    """`title` names it in a sentence."""

    floor: float = 1e-30
    title: str = ""


class _Rate(RoundMetric):
    """More is better, and its ratio is still that of the candidate to the baseline."""

    def figure(self, arm: Evidence) -> Metric | None:
        figure = super().figure(arm)
        return {**figure, "better": "higher"} if figure else None

    def verdict(self, judgement: Judgement) -> Verdict:
        words = {"slower": self.better, "faster": self.worse}
        return words.get(judgement.verdict, judgement.verdict)

    def cost_ratio(self, ratio: float) -> float:
        return 1 / ratio


def _time(name: str, title: str) -> RoundMetric:
    return RoundMetric(name, "ns", "slower", "slower", "faster", title=title)


CPU_TIME = _time("cpu_time", "CPU time")
FIRST_TOKEN = _time("first_token", "time to the first token")
PER_TOKEN = _time("per_token", "time for each further token")


@cache
def printed_metric(name: str) -> RoundMetric | None:
    """Only the program knows their unit."""
    kind = _Rate if name.startswith(RATE) else RoundMetric if name.startswith(DURATION) else None
    return kind and kind(name, "", "slower", "slower", "faster", title=name.partition(":")[2])
