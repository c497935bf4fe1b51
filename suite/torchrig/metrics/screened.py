"""Costs that are too dear to measure in every round. See docs/explanation/costs.md.

The first round takes one reading of each arm, the screen. Only where the two differ do rounds take
samples, in new processes, and only those samples get a verdict.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from torchrig.metrics.kinds import Evidence, SampledMetric
from torchrig.results.document import Metric
from torchrig.stats.verdicts import Judgement, Rule, judge

_FEWEST_TO_CLEAR = 2  # pairs of samples; one could be spoilt by a pause of the machine


@dataclass(frozen=True, kw_only=True)
class ScreenedMetric(SampledMetric):
    """`title` names it in a sentence. A change under `least_margin` never matters.

    Screens differ if their ratio is past the margin by `noise`. `floor_text` is its floor in words.
    """

    title: str
    least_margin: float = 0.1
    noise: float = 0.1
    floor_text: str = ""

    def remark(self, baseline: Metric, candidate: Metric) -> str | None:
        floored = min(baseline["value"], candidate["value"]) < self.floor
        return (
            f"under {self.floor_text} counts as that much" if floored and self.floor_text else None
        )

    def figure(self, arm: Evidence) -> Metric | None:
        if (screen := arm.screens.get(self.name)) is None:
            return None
        alone: Metric = {"unit": self.unit, "better": "lower", "value": screen}
        return {**(super().figure(arm) or alone), "screen": screen}

    def differs(self, baseline: Evidence, candidate: Evidence, rule: Rule) -> bool:
        """Whether the screens call for samples."""
        change = self._screened_change(baseline, candidate)
        return change is not None and abs(change) > self._threshold(rule)

    def is_cleared(self, observations: Sequence[float], rule: Rule) -> bool:
        """The samples don't bear the screen out. Giving up then can't cause a false alarm."""
        return (
            len(observations) >= _FEWEST_TO_CLEAR
            and abs(median(observations)) < math.log1p(self.rule_for(rule).margin)
            and self.judge(observations, rule).verdict == "undecided"
        )

    def rule_for(self, rule: Rule) -> Rule:
        return replace(rule, margin=max(rule.margin, self.least_margin))

    def judge(self, observations: Sequence[float], rule: Rule) -> Judgement:
        """Samples are dear, so any verdict ends them."""
        judgement = judge(observations, self.rule_for(rule))
        return replace(judgement, settled=judgement.verdict != "undecided")

    def _screened_change(self, baseline: Evidence, candidate: Evidence) -> float | None:
        before, after = baseline.screens.get(self.name), candidate.screens.get(self.name)
        if before is None or after is None:
            return None
        return math.log(max(after, self.floor) / max(before, self.floor))

    def _threshold(self, rule: Rule) -> float:
        return math.log1p(self.rule_for(rule).margin + self.noise)
