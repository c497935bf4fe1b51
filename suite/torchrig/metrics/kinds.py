"""What a metric says about itself, so that nothing else needs to know it by name."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Protocol

from torchrig.results.document import Measurement, Metric, Round, Verdict
from torchrig.stats.verdicts import Judgement, Rule, judge


class Evidence(Protocol):
    """What one arm has shown of a case: timed rounds, and by metric its samples and screen."""

    @property
    def rounds(self) -> Sequence[Round]: ...

    @property
    def samples(self) -> Mapping[str, Sequence[float]]: ...

    @property
    def screens(self) -> Mapping[str, float]: ...


@dataclass(frozen=True)
class Stored:
    """The evidence in a result."""

    rounds: Sequence[Round]
    samples: Mapping[str, Sequence[float]]
    screens: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, measurement: Measurement) -> "Stored":
        metrics = measurement["metrics"].items()
        samples = {name: each["samples"] for name, each in metrics if each.get("samples")}
        screens = {name: each["screen"] for name, each in metrics if "screen" in each}
        return cls(measurement["rounds"], samples, screens)


@dataclass(frozen=True)
class RatioMetric(ABC):
    """A figure of which less is better, judged by the ratio of two arms in each round.

    `gate` is the name under which --fail-on trips on the verdict `worse`. A metric with a `column`
    is shown in that column of the time's row, and has a row of its own only when it changes.
    """

    name: str
    unit: str
    gate: str
    worse: Verdict
    better: Verdict
    column: str | None = None

    @abstractmethod
    def figure(self, arm: Evidence) -> Metric | None:
        """What the result stores, or None if this arm has no such figure."""

    @abstractmethod
    def observations(self, baseline: Evidence, candidate: Evidence) -> list[float] | None:
        """A log ratio for each round that both arms took part in, or None if one lacks them."""

    def rule_for(self, rule: Rule) -> Rule:
        """The run's rule, as it applies to this metric."""
        return rule

    def judge(self, observations: Sequence[float], rule: Rule) -> Judgement:
        return judge(observations, rule)

    def is_cleared(self, observations: Sequence[float], rule: Rule) -> bool:
        """Whether these need no verdict, and no more rounds."""
        return False

    def verdict(self, judgement: Judgement) -> Verdict:
        words = {"slower": self.worse, "faster": self.better}
        return words.get(judgement.verdict, judgement.verdict)

    def cost_ratio(self, ratio: float) -> float:
        """From a ratio of its figures, one that is above 1 if the candidate is worse."""
        return ratio

    def remark(self, baseline: Metric, candidate: Metric) -> str | None:
        """Why the ratio is not that of the two figures."""
        return None

    def negligible(self, baseline: Metric, candidate: Metric) -> str | None:
        """What to show in place of a ratio, if both figures are too small for one."""
        return None


@dataclass(frozen=True)
class Check:
    """A metric with no figure: its verdict is found once for a case, and needs no rounds.

    `gates` has the gate that each other verdict trips.
    """

    name: str
    passing: tuple[Verdict, ...]
    gates: Mapping[str, str]


@dataclass(frozen=True)
class SampledMetric(RatioMetric):
    """The worker reads it once in a round, after the blocks. Less than `floor` counts as that."""

    floor: float = 1

    def figure(self, arm: Evidence) -> Metric | None:
        if not (seen := arm.samples.get(self.name)):
            return None
        return {"unit": self.unit, "better": "lower", "value": median(seen), "samples": list(seen)}

    def observations(self, baseline: Evidence, candidate: Evidence) -> list[float] | None:
        before, after = baseline.samples.get(self.name), candidate.samples.get(self.name)
        if not before or not after:
            return None
        return [
            math.log(max(new, self.floor) / max(old, self.floor))
            for old, new in zip(before, after, strict=False)
        ]

    def judge(self, observations: Sequence[float], rule: Rule) -> Judgement:
        """Arms that were both under the floor, or exactly equal, need no more samples."""
        return judge(observations, rule) if any(observations) else Judgement("same", settled=True)

    def is_slight(self, arm: Evidence) -> bool:
        """So far under the floor that another sample would not pass it."""
        return max(arm.samples.get(self.name, [0])) < self.floor / 2
