"""The further evaluations that tell rounding from other work."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torchrig.conformance.arms import Arm
from torchrig.conformance.arrays import Input, Values, is_inexact
from torchrig.conformance.samples import Sample
from torchrig.metrics.outputs.tolerances import TOLERANCES, precision_of
from torchrig.protocol import Evaluation

_JITTERS = 3
NUDGE = 1e-15  # a few roundings of float64, so that each step of the arithmetic rounds otherwise


@dataclass(frozen=True)
class References:
    """`wide` is each arm's result in float64, and `other` that in another precision than its own.

    The baseline's is also there `jittered` by as much as the sample's own dtype rounds, and each
    arm's is there `nudged`.
    """

    wide: tuple[Evaluation, Evaluation]
    other: tuple[Evaluation, Evaluation]
    jittered: list[Evaluation]
    nudged: tuple[list[Evaluation], list[Evaluation]]


def widened(sample: Sample) -> Sample:
    return sample.in_precision("float64", "complex128")


def is_wide(sample: Sample) -> bool:
    return bool(sample.inexact_dtypes) and precision_of(sample.inexact_dtypes) == "float64"


def gather(samples: Sequence[Sample], old: Arm, new: Arm) -> list[References]:
    """All are evaluated eagerly, so a compiled result is held against the eager one."""
    plans = [_plan(each) for each in samples]
    olds = iter(old.evaluate([e for both, own in plans for e in (*both, *own)], True, eager=True))
    news = iter(new.evaluate([each for both, _ in plans for each in both], True, eager=True))
    found = []
    for sample, (both, own) in zip(samples, plans, strict=True):
        before, jittered = ([next(olds) for _ in part] for part in (both, own))
        after, other = [next(news) for _ in both], int(is_wide(sample))
        nudged = before[1 + other :], after[1 + other :]
        found.append(
            References((before[0], after[0]), (before[other], after[other]), jittered, nudged)
        )
    return found


def _plan(sample: Sample) -> tuple[list[Sample], list[Sample]]:
    """What both arms evaluate, and what the baseline alone does."""
    wide = widened(sample)
    narrow = [sample.in_precision("float32", "complex64")] * is_wide(sample)
    if not any(is_inexact(each.dtype) for each in sample.inputs.values()):
        return [wide, *narrow], []
    jitter = TOLERANCES[precision_of(sample.inexact_dtypes)].jitter
    is_composed = sample.gradient or not sample.elementwise
    nudged = [_jittered(wide, NUDGE, turn) for turn in range(2 * is_composed)]
    return [wide, *narrow, *nudged], [_jittered(wide, jitter, turn) for turn in range(_JITTERS)]


def _jittered(sample: Sample, share: float, turn: int) -> Sample:
    """The second turn moves each element the other way from the first."""
    random = np.random.RandomState(turn // 2)

    def moved(values: Values) -> Values:
        signs = random.choice([-1, 1], len(values)) * random.uniform(0.5, 1, len(values))
        result: Values = values * (1 + share * signs * (-1) ** turn)
        return result

    def change(given: Input) -> Input:
        with np.errstate(all="ignore"):
            values = moved(np.ascontiguousarray(given.values.ravel()).view(np.float64))
        return given.holding(values.view(given.dtype))

    return sample.given({k: change(v) for k, v in sample.inputs.items() if is_inexact(v.dtype)})
