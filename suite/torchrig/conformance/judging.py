"""What, if anything, two arms do differently with each of some samples."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Literal

from torchrig.conformance import elements
from torchrig.conformance.arms import Arm
from torchrig.conformance.elements import Suspect
from torchrig.conformance.references import References, gather
from torchrig.conformance.samples import Sample
from torchrig.conformance.unspecified import Rules
from torchrig.protocol import Evaluation, Part
from torchrig.results.document import Aspect

CLOSE: Literal["close"] = "close"
# What an error's text has of its sample, and not of its cause.
_INCIDENTAL = re.compile(
    r"'\w+'|\[[^\]]*\]|\([^)]*\)|-?[\d.]+(e[-+]?\d+)?|\b(c10::)?[A-Z][a-z]+\b|\W"
)
_DEVICES_OWN = re.compile(
    r"not implemented for|Could not run|not supported|\b(cpu|cuda|device)\b", re.IGNORECASE
)


@dataclass(frozen=True, eq=False)
class Difference:
    """`shown` is an expression that is `old` in one arm and `new` in the other.

    Differences with the same aspect and `cause` are one change. One that `is_harmless` is a call
    that works now, or one that a device lacks.
    """

    sample: Sample
    aspect: Aspect
    shown: str
    old: str
    new: str
    cause: str = ""
    is_harmless: bool = False
    suspect: Suspect | None = None
    references: References | None = None


Judgement = Difference | Literal["close"] | None


@dataclass(frozen=True)
class Judge:
    old: Arm
    new: Arm
    rules: Rules

    @property
    def share_a_generator(self) -> bool:
        return self.old.device == self.new.device and not (self.old.compiles or self.new.compiles)

    def judge(self, samples: Sequence[Sample], fresh: bool = False) -> list[Judgement]:
        return self.weigh(samples, *self.evaluate(samples, fresh))

    def evaluate(self, samples: Sequence[Sample], fresh: bool = False) -> list[list[Evaluation]]:
        return [arm.evaluate(samples, values=True, fresh=fresh) for arm in (self.old, self.new)]

    def weigh(
        self, samples: Sequence[Sample], olds: Sequence[Evaluation], news: Sequence[Evaluation]
    ) -> list[Judgement]:
        """Evaluations need their values. Float64 is asked only about those that are in doubt."""
        triples = [
            (replace(sample, draws="draws" in old or "draws" in new), old, new)
            for sample, old, new in zip(samples, olds, news, strict=True)
        ]
        samples = [sample for sample, *_ in triples]
        found: list[Any] = [self._of_form(*each) or self._suspects(*each) for each in triples]
        doubts = [at for at, each in enumerate(found) if isinstance(each, list) and each]
        references = dict(
            zip(doubts, gather([samples[at] for at in doubts], self.old, self.new), strict=True)
        )
        return [
            self._of_values(*triples[at], each, references.get(at))
            if isinstance(each, list)
            else each
            for at, each in enumerate(found)
        ]

    def _of_form(self, sample: Sample, old: Evaluation, new: Evaluation) -> Difference | None:
        if old["status"] != "ok" or new["status"] != "ok":
            return self._of_status(sample, old, new)
        for before, after in zip_longest(old["parts"], new["parts"]):
            if before is None or after is None or before["path"] != after["path"]:
                return _of_other_parts(sample, before, after)
            path = before["path"]
            if before.get("text") != after.get("text"):
                return Difference(
                    sample, "form", _kind_of(before, after), *map(_told, (before, after))
                )
            if before.get("dtype") != after.get("dtype") and not self._casts_by_device(sample):
                dtypes = (f"torch.{each['dtype']}" for each in (before, after))
                return Difference(sample, "form", f"{path}.dtype", *dtypes, cause="dtype")
            if before.get("shape") != after.get("shape") and not self._draws_apart(sample):
                shapes = (str(each["shape"]) for each in (before, after))
                return Difference(sample, "form", f"list({path}.shape)", *shapes, cause="shape")
        return None

    def _casts_by_device(self, sample: Sample) -> bool:
        return sample.autocast and self.old.device != self.new.device

    def _draws_apart(self, sample: Sample) -> bool:
        return sample.draws and not self.share_a_generator

    def _of_status(self, sample: Sample, old: Evaluation, new: Evaluation) -> Difference | None:
        statuses = old["status"], new["status"]
        if statuses[0] == statuses[1] or "missing" in statuses:
            return None
        ends = [_ending(each) for each in (old, new)]
        if new["status"] in ("crashed", "timeout"):
            if old["status"] in ("crashed", "timeout"):
                return None
            return Difference(sample, "crash", "", *ends, cause=new["status"])
        if old["status"] in ("crashed", "timeout"):
            return Difference(sample, "crash", "", *ends, cause="mended", is_harmless=True)
        if old["status"] == "failed":
            return Difference(sample, "error", "", *ends, cause="accepted", is_harmless=True)
        lacks = self.old.device != self.new.device and bool(_DEVICES_OWN.search(new["reason"]))
        cause = _INCIDENTAL.sub("", new["reason"].partition(":")[2])[:60]
        return Difference(
            sample, "error", "", *ends, cause="lacking" if lacks else cause, is_harmless=lacks
        )

    def _suspects(self, sample: Sample, old: Evaluation, new: Evaluation) -> list[Suspect] | None:
        if old["status"] != "ok" or new["status"] != "ok":
            return None
        if self._draws_apart(sample) or self._casts_by_device(sample):
            return []
        coarse = [*self.old.coarse, *self.new.coarse]
        found = (
            elements.suspect(sample, place, before, after, coarse, self.rules.signs_zeros)
            for place, (before, after) in enumerate(zip(old["parts"], new["parts"], strict=True))
            if before.get("hash") != after.get("hash") and self.rules.compares(sample, before)
        )
        return [each for each in found if each]

    def _of_values(
        self,
        sample: Sample,
        old: Evaluation,
        new: Evaluation,
        suspects: list[Suspect],
        references: References | None,
    ) -> Judgement:
        aspect: Aspect = "stream" if sample.draws else "gradient" if sample.gradient else "values"
        for each in suspects:
            if certain := elements.certain(sample, each, references):
                told = certain.shown, *certain.texts
                return Difference(sample, aspect, *told, suspect=certain, references=references)
        if old.get("draws") != new.get("draws") and self.share_a_generator:
            draws = ("the same" if "draws" not in e else "" for e in (old, new))
            return Difference(
                sample,
                "stream",
                NEXT_DRAW,
                *(d or f"{e['draws']:.4f}" for d, e in zip(draws, (old, new), strict=True)),
            )
        pairs = list(zip(old["parts"], new["parts"], strict=True))
        if not sample.gradient and (layout := _of_layout(sample, pairs)):
            return layout
        compared = (
            pair for pair in pairs if "hash" in pair[0] and self.rules.compares(sample, pair[0])
        )
        is_close = any(before["hash"] != after.get("hash") for before, after in compared)
        return CLOSE if is_close and not self._draws_apart(sample) else None


NEXT_DRAW = "torch.rand((), device=device).item()"


def _ending(found: Evaluation) -> str:
    if found["status"] == "ok":
        return "works"
    verb = {"failed": "raises", "crashed": "crashes:", "timeout": "hangs:"}[found["status"]]
    return f"{verb} {found['reason']}"


def _kind_of(before: Part, after: Part) -> str:
    return before["path"] if "text" in before and "text" in after else f"type({before['path']})"


def _told(part: Part) -> str:
    return part.get("text", "a tensor")


def _of_other_parts(sample: Sample, before: Part | None, after: Part | None) -> Difference:
    """One arm changes an input, or gives another sort of result."""
    changed = [each["path"] for each in (before, after) if each and each["path"] in sample.inputs]
    if not changed:
        return Difference(sample, "form", "result", "one sort of result", "another", cause="sort")
    states = (
        "changed" if each and each["path"] == changed[0] else "as it was"
        for each in (before, after)
    )
    return Difference(sample, "form", changed[0], *states, cause="input")


def _of_layout(sample: Sample, pairs: Sequence[tuple[Part, Part]]) -> Difference | None:
    """The stride of an axis of one element means nothing."""
    for before, after in (pair for pair in pairs if "strides" in pair[0] and "strides" in pair[1]):
        path, steps = (
            before["path"],
            zip(before["shape"], before["strides"], after["strides"], strict=False),
        )
        if any(size > 1 and old != new for size, old, new in steps):
            strides = (str(tuple(each["strides"])) for each in (before, after))
            return Difference(sample, "strides", f"{path}.stride()", *strides)
        if before.get("shares") != after.get("shares"):
            name = before.get("shares") or after["shares"]
            shown = f"{path}.untyped_storage().data_ptr() == {name}.untyped_storage().data_ptr()"
            sharing = (str(each.get("shares") == name) for each in (before, after))
            return Difference(sample, "strides", shown, *sharing, cause=f"shares {name}")
    return None
