"""What, if anything, two arms do differently with each of some samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Final, Literal

from torchrig.conformance import differences, elements
from torchrig.conformance.arms import Arm
from torchrig.conformance.differences import Difference
from torchrig.conformance.elements import Suspect
from torchrig.conformance.references import References, gather
from torchrig.conformance.samples import Sample
from torchrig.conformance.unspecified import Rules
from torchrig.protocol import Evaluation, Part
from torchrig.results.document import Aspect

CLOSE: Final = "close"

Judgement = Difference | Literal["close"] | None
Trial = tuple[Sample, Evaluation, Evaluation]


@dataclass(frozen=True)
class Judge:
    old: Arm
    new: Arm
    rules: Rules

    @property
    def compiles(self) -> bool:
        return self.old.compiles or self.new.compiles

    def can_compare(self, sample: Sample) -> bool:
        """Each device has its own generator and its own autocast, and so has compiled code."""
        if self.old.device != self.new.device:
            return not (sample.draws or sample.autocast)
        return not (sample.draws and self.compiles)

    def judge(self, samples: Sequence[Sample], fresh: bool = False) -> list[Judgement]:
        return self.weigh(self.evaluate(samples, fresh))

    def evaluate(self, samples: Sequence[Sample], fresh: bool = False) -> list[Trial]:
        olds, news = (arm.evaluate(samples, True, fresh) for arm in (self.old, self.new))
        return list(zip(samples, olds, news, strict=True))

    def weigh(self, trials: Sequence[Trial]) -> list[Judgement]:
        """Evaluations need their values. Float64 is asked only about those that are in doubt."""
        trials = [(replace(s, draws="draws" in a or "draws" in b), a, b) for s, a, b in trials]
        first = [self._at_first_sight(*each) for each in trials]
        doubts = [at for at, each in enumerate(first) if isinstance(each, list) and each]
        gathered = gather([trials[at][0] for at in doubts], self.old, self.new)
        references = dict(zip(doubts, gathered, strict=True))
        return [
            self._of_values(trials[at], each, references.get(at))
            if isinstance(each, list)
            else each
            for at, each in enumerate(first)
        ]

    def _at_first_sight(
        self, sample: Sample, old: Evaluation, new: Evaluation
    ) -> Difference | list[Suspect] | None:
        if old["status"] != "ok" or new["status"] != "ok":
            return differences.of_status(sample, old, new, self.old.device != self.new.device)
        if not self.can_compare(sample):
            return None
        if form := differences.of_form(sample, old["parts"], new["parts"]):
            return form
        coarse = [*self.old.coarse, *self.new.coarse, *self.rules.coarse]
        found = (
            elements.suspect(sample, place, before, after, coarse, self.rules)
            for place, before, after in self._unequal(sample, old, new)
        )
        return [each for each in found if each]

    def _unequal(
        self, sample: Sample, old: Evaluation, new: Evaluation
    ) -> list[tuple[int, Part, Part]]:
        return [
            (place, before, after)
            for place, (before, after) in enumerate(zip(old["parts"], new["parts"], strict=True))
            if before.get("hash") != after.get("hash") and self.rules.compares(sample, before)
        ]

    def _of_values(
        self, trial: Trial, suspects: list[Suspect], references: References | None
    ) -> Judgement:
        sample, old, new = trial
        aspect: Aspect = "stream" if sample.draws else "gradient" if sample.gradient else "values"
        is_singular = references and self.rules.is_singular(references.wide[0])
        for each in () if is_singular else suspects:
            if found := elements.certain(sample, each, references):
                return Difference(
                    sample, aspect, found.shown, found.texts, "", False, found, references
                )
        layout = (
            None if sample.gradient else differences.of_layout(sample, old["parts"], new["parts"])
        )
        return differences.of_draws(*trial) or layout or (CLOSE if self._unequal(*trial) else None)
