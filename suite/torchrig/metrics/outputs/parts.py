"""A program's outputs come in parts, such as a curve or a tensor. Together they get one verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, NamedTuple, TypeVar

from torchrig.metrics.outputs.comparison import unchecked
from torchrig.metrics.outputs.places import is_named
from torchrig.metrics.outputs.tolerances import TOLERANCES, Tolerance, precision_of
from torchrig.results.document import Difference, OutputCheck, OutputRules, Verdict

Seen = TypeVar("Seen")

_KEPT = 5  # differences, and notes
_LEAST_DRIFT = 1e-3  # of a value. Rounding adds up over a program's many steps


@dataclass(frozen=True)
class Runs(Generic[Seen]):
    """What several runs gave. The `jittered` are the baseline's, disturbed as by rounding."""

    baseline: list[Seen]
    candidate: list[Seen]
    jittered: list[Seen] = field(default_factory=list)

    @property
    def own(self) -> list[Seen]:
        return [*self.baseline, *self.jittered]


class Part(NamedTuple):
    """`text` is the reason or, beside agreement, a note. Notes of more `weight` come first."""

    verdict: Literal["identical", "close", "unchecked", "differs"]
    text: str = ""
    difference: Difference | None = None
    weight: float = 0


def allowance(dtypes: Sequence[str]) -> Tolerance:
    """For values that were computed in those, with no evidence of how far rounding moves them."""
    usual = TOLERANCES[name := precision_of(dtypes)]
    return usual if name == "float64" else usual._replace(loose=max(usual.loose, _LEAST_DRIFT))


def is_ignored(path: str, rules: OutputRules) -> bool:
    """A name may also stand for a key or a column in any file."""
    return any(is_named(path, n) or is_named(path, f"*.{n}") for n in rules.get("ignore", ()))


def conclusion(parts: Sequence[Part]) -> OutputCheck:
    wrong = [each for each in parts if each.verdict == "differs"]
    doubts = [each for each in parts if each.verdict == "unchecked"]
    agreeing = sorted((p for p in parts if p.verdict == "close"), key=lambda each: -each.weight)
    check: OutputCheck
    if wrong:
        others = len(wrong) - 1
        more = f"; {others:,} more {'parts differ' if others > 1 else 'part differs'}"
        reason = wrong[0].text + more * bool(others)
        check = {
            "verdict": "differs",
            "reason": reason,
            "outputs": {"agree": False, "reason": reason},
        }
        check["differences"] = [each.difference for each in wrong if each.difference][:_KEPT]
    elif doubts:
        check = unchecked(doubts[0].text)
    else:
        verdict: Verdict = "close" if agreeing else "identical"
        check = {"verdict": verdict, "reason": None, "outputs": {"agree": True}}
    notes = list(dict.fromkeys(each.text for each in agreeing if each.text))[:_KEPT]
    return {**check, "notes": notes} if notes else check
