"""Whether two results differ by more than rounding.

It uses the tolerances of every other comparison of outputs. But here neighbours are of unrelated
sizes by design, so an element's floor comes from its inputs, and not from its neighbours.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from torchrig.conformance import kinds
from torchrig.conformance.arrays import Values, decoded, is_inexact, limits
from torchrig.conformance.references import References
from torchrig.conformance.samples import Sample
from torchrig.conformance.unspecified import Rules
from torchrig.metrics.outputs.elements import distance, finite, widened
from torchrig.metrics.outputs.tolerances import TOLERANCES, precision_of
from torchrig.metrics.outputs.wording import told_apart
from torchrig.protocol import Evaluation, Part

_JITTERS = 4  # how many times the effect of the jitter, which is itself past real rounding
_ERRORS = 10  # how many times another error a difference must be, to be of another nature
_NOT_FINITE = (kinds.INFINITE, kinds.NAN, kinds.MASKED)
_HEADROOM = 4
_GARBAGE = 0.1  # a share of an element's size: with so much noise it has no digit to keep


@dataclass(frozen=True)
class Suspect:
    """One part of a result, at `place`. `worst` is the element that a finding shows."""

    place: int
    part: Part
    precision: str
    old: Values
    new: Values
    marked: Values
    worst: int = 0

    @property
    def index(self) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(self.worst, self.part["shape"] or [1])))

    @property
    def shown(self) -> str:
        index = list(self.index) if len(self.old) > 1 else ""
        return f"{self.part['path']}{index}.item()"

    @property
    def texts(self) -> tuple[str, str]:
        return told_apart(self.old[self.worst], self.new[self.worst])

    def read(self, found: Evaluation) -> Values | None:
        """The same part of another evaluation."""
        parts = found.get("parts", [])[self.place : self.place + 1]
        values = decoded(parts[0]) if parts and "data" in parts[0] else None
        return widened(values) if values is not None and len(values) == len(self.old) else None


def suspect(
    sample: Sample, place: int, before: Part, after: Part, coarse: list[str], rules: Rules
) -> Suspect | None:
    old, new = decoded(before), decoded(after)
    if old is None or new is None:
        return None
    own = [before["dtype"]] * is_inexact(before["dtype"])
    precision = precision_of([*sample.inexact_dtypes, *own, *coarse])
    with np.errstate(all="ignore"):
        marked = _past_rounding(sample, before, precision, (old, new), rules) if own else old != new
    if (
        sample.elementwise
        and sample.kind == kinds.ZEROS
        and rules.signs_zeros
        and not sample.gradient
    ):
        marked |= old.dtype.kind == "f" and (old == new) & (np.signbit(old) != np.signbit(new))
    return Suspect(place, before, precision, old, new, marked) if marked.any() else None


def _past_rounding(
    sample: Sample, part: Part, precision: str, both: tuple[Values, Values], rules: Rules
) -> Values:
    tolerance, (a, b) = TOLERANCES[precision], map(widened, both)
    size = np.maximum(finite(np.abs(a)), finite(np.abs(b)))
    scale = size if sample.elementwise else size.max()
    # Float64 draws other numbers, and a decomposition's gradient loses more than its inputs show.
    is_rough = sample.draws or (rules.factors and sample.gradient)
    share = tolerance.gross if is_rough else tolerance.loose
    cancels = is_rough or (sample.gradient and not sample.elementwise)
    floor = tolerance.loose if cancels else tolerance.tight
    floor = floor * np.minimum(1, _input_sizes(sample, part))
    largest, tiny, _ = limits(part["dtype"])
    marked: Values = distance(a, b) > share * scale + floor + max(tiny, tolerance.tiny)
    overflows = not sample.elementwise and sample.kind not in _NOT_FINITE
    if (
        sample.gradient or overflows or a.dtype.kind == "c"
    ):  # one way not to be finite is like another
        marked &= np.isfinite(a) | np.isfinite(b)
    # The last step before overflow is a rounding like any other. In a formula of several steps,
    # their order decides whether a value so near the edge survives.
    edge = largest if sample.elementwise and not sample.gradient else largest / _HEADROOM
    if a.dtype.kind != "c":
        at_the_edge = (np.isinf(a) | np.isinf(b)) & (size > edge * (1 - share))
        marked &= ~(at_the_edge & (np.sign(a) == np.sign(b)))
    return marked


def _input_sizes(sample: Sample, part: Part) -> Any:
    """Where terms of that size cancel, what is left of them is their rounding."""
    data = [each for each in sample.data.values() if each.size]
    if sample.elementwise and data and all(e.shape in ((), tuple(part["shape"])) for e in data):
        return reduce(np.maximum, (finite(np.abs(widened(e.values.ravel()))) for e in data))
    return max((np.median(finite(np.abs(widened(each.used)))) for each in data), default=1)


def certain(sample: Sample, found: Suspect, references: References | None) -> Suspect | None:
    with np.errstate(all="ignore"):
        old, new = widened(found.old), widened(found.new)
        gap, marked = distance(old, new), found.marked
        if references and (sample.inexact_dtypes or is_inexact(found.part["dtype"])):
            repeated = _is_repeated(found, references, gap)
            marked = marked & (
                (gap == 0) | repeated | ~_is_rounding(sample, found, references, gap)
            )
        share = finite(gap / np.maximum(finite(np.abs(old)), finite(np.abs(new))))
    # A finite difference is the easiest to read, unless it is slight.
    badness = np.where(marked, np.where(np.isfinite(gap), share, 0.5), -1)
    return replace(found, marked=marked, worst=int(badness.argmax())) if marked.any() else None


def _is_repeated(found: Suspect, references: References, gap: Values) -> Values:
    """In another precision each arm gives what it gave, so the two do other work."""
    others = [found.read(each) for each in references.other]
    if others[0] is None or others[1] is None:
        return np.zeros(len(gap), bool)
    pairs = zip((found.old, found.new), others, strict=True)
    moves = [distance(widened(own), other) for own, other in pairs if other is not None]
    scale = np.where(np.isfinite(gap), gap / _ERRORS, np.inf)
    repeated: Values = (moves[0] < scale) & (moves[1] < scale)
    return repeated


def _is_rounding(sample: Sample, found: Suspect, references: References, gap: Values) -> Values:
    wides = [found.read(each) for each in references.wide]
    if (exact := wides[0]) is None:
        return np.zeros(len(gap), bool)
    moved = _moves(found, exact, references.jittered)
    explained: Values = np.isinf(moved) | (gap <= _JITTERS * moved)
    # How an arm's own arithmetic amplifies float64's rounding, it amplifies that of any dtype.
    coarser = limits(found.precision).eps / limits("float64").eps
    for wide, nudged in zip(wides, references.nudged, strict=True):
        if wide is not None and nudged:
            noise = _moves(found, wide, nudged) * coarser
            if not sample.elementwise:  # by chance an element may not have moved at all
                noise = np.where(noise == 0, finite(noise).max(), noise)
            explained |= (noise > _GARBAGE * np.abs(wide)) & (gap <= _ERRORS * noise)
    errors = [distance(in_range(exact, found), widened(each)) for each in (found.old, found.new)]
    least = np.minimum(*errors)
    both_imprecise = (_ERRORS * least > gap) & (least < 3 * _GARBAGE * np.abs(exact))
    both_lost = np.isinf(least) & ~np.isfinite(found.old) & ~np.isfinite(found.new)
    if sample.kind in (kinds.LARGE, kinds.TINY):  # where neither arm's arithmetic can cope
        both_lost |= ~(least <= _GARBAGE * np.abs(exact))
    rounding: Values = explained | both_imprecise | both_lost
    return rounding


def in_range(values: Values, found: Suspect) -> Values:
    """As far as the part's dtype can hold them."""
    if not is_inexact(found.part["dtype"]) or values.dtype.kind == "c":
        return values
    overflows = np.abs(values) > limits(found.part["dtype"]).largest
    return np.where(overflows, np.copysign(np.inf, values), values)


def _moves(found: Suspect, start: Values, others: list[Evaluation]) -> Values:
    read = (found.read(each) for each in others)
    moves = [distance(start, each) for each in read if each is not None]
    largest: Values = np.max(moves, axis=0) if moves else np.zeros(len(start))
    return largest
