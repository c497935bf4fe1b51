"""Judge every element of two arrays, a chunk at a time, by whatever evidence there is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from torchrig.metrics.outputs.tolerances import TOLERANCES, Tolerance

Array = NDArray[Any]
Source = Callable[[int, int], Array]  # from the first element and a count, in row-major order

_CHUNK = 1 << 16  # elements: few enough for the working arrays to stay in the cache
_NEIGHBOURS = 256  # elements in a row that count as each other's neighbours
# Of the neighbours' typical size: even float64's rounding leaves this much where terms cancel.
_NEGLIGIBLE = 1e-12
_MOSTLY_STEADY = 0.1  # of the neighbours; where fewer vary, they excuse no element that does not
# How many times the other arm's error, or the spread between runs, a difference may be. The
# largest of a million normal errors is five times their deviation, which leaves a factor of two.
_ERRORS = 10
_JITTERS = 4  # how many times the effect of the jitter, which is itself past real rounding
_EXACT_JITTERS = 0.01  # the same in float64, where only constants are still rounded
_UNLUCKY = 1e4  # an element that moves so much less than its neighbours is of another scale
# Rounding in a long computation has a long tail: this share of the elements may go so much further.
_TAIL_SHARE, _TAIL = 1e-3, 4
# A reference that is this far from both arms computed something else, such as other draws.
_STRAYED = 0.3


@dataclass(frozen=True)
class Standard:
    """What a pair of arrays is held to.

    `own` is the tolerance of their dtype, and `computed` that of the coarsest arithmetic behind
    them. `exact` is the one for their values in float64, and None if the inputs already differed.
    `atol` is added to every allowance. A user's `rtol` takes the place of all the rest.
    """

    own: Tolerance
    computed: Tolerance
    exact: Tolerance | None
    atol: float = 0
    rtol: float | None = None


@dataclass
class Evidence:
    """Both arms' values, and as it is gathered: the same in float64, the baseline's in float64
    with each jitter, and pairs of values that one arm gave in two runs.
    """

    baseline: Source
    candidate: Source
    references: tuple[Source, Source] | None = None
    jittered: list[Source] = field(default_factory=list)
    repeats: list[tuple[Source, Source]] = field(default_factory=list)


@dataclass
class Tally:
    """Counts of elements, each within the one before.

    The `suspect` are past a few roundings, and nothing so far accounts for the `unexplained`. The
    `certain` are past all doubt. `worst` is the place and both values of the worst of the last
    kind that has any. `nearer` counts, for each arm, the certain ones that float64 sides with.
    """

    suspect: int = 0
    unexplained: int = 0
    certain: int = 0
    worst: tuple[int, Any, Any] | None = None
    nearer: list[int] = field(default_factory=lambda: [0, 0])
    rises: int = 0
    falls: int = 0
    largest_error: float = 0
    largest_value: float = 0
    products: list[float] = field(default_factory=lambda: [0, 0, 0])  # a·b, a·a and b·b
    _rank: tuple[bool, bool, float] = (False, False, -1)


def tally(size: int, evidence: Evidence, standard: Standard) -> Tally:
    found = Tally()
    with np.errstate(all="ignore"):
        for start in range(0, size, _CHUNK):
            _Chunk(start, min(_CHUNK, size - start), evidence, standard).add_to(found)
    return found


class _Chunk:
    def __init__(self, start: int, count: int, evidence: Evidence, standard: Standard) -> None:
        self._start, self._count = start, count
        self._evidence, self._standard = evidence, standard
        self._raw = evidence.baseline(start, count), evidence.candidate(start, count)
        self._a, self._b = map(widened, self._raw)

    def add_to(self, found: Tally) -> None:
        a, b = finite(self._a), finite(self._b)
        for place, (x, y) in enumerate(((a, b), (a, a), (b, b))):
            found.products[place] += float(np.einsum("i,i", x, y.conj()).real)
        found.largest_value = max(found.largest_value, float(self._size.max()))
        if np.array_equal(*self._raw):
            return
        found.largest_error = max(found.largest_error, float(self._gap.max()))
        found.rises += int((b.real > a.real).sum())
        found.falls += int((b.real < a.real).sum())
        suspect, unexplained, certain = self._verdicts()
        found.suspect += int(suspect.sum())
        found.unexplained += int(unexplained.sum())
        found.certain += int(certain.sum())
        if named := [each for each in (certain, unexplained, suspect) if each.any()]:
            badness = np.where(named[0], self._gap, -1)
            place = int(badness.argmax())
            rank = bool(certain.any()), bool(unexplained.any()), float(badness[place])
            if rank > found._rank:
                found._rank = rank
                found.worst = self._start + place, self._raw[0][place], self._raw[1][place]
        if self._evidence.references and certain.any():
            before, after = self._references
            errors = distance(self._a, before), distance(self._b, after)
            # Where the arms differ in float64 too, it has no side.
            agreed = certain & (distance(before, after) < self._gap / _ERRORS)
            found.nearer[0] += int((agreed & (2 * errors[0] < errors[1])).sum())
            found.nearer[1] += int((agreed & (2 * errors[1] < errors[0])).sum())

    def _verdicts(self) -> tuple[Array, Array, Array]:
        standard, gap = self._standard, self._gap
        if self._raw[0].dtype.kind in "biu":
            # Compared as they are too, since float64 can't tell large integers apart.
            wrong = gap > standard.atol if standard.atol >= 1 else self._raw[0] != self._raw[1]
            return wrong, wrong, wrong
        if standard.rtol is not None:
            wrong = gap > standard.atol + standard.rtol * finite(np.abs(self._a))
            return wrong, wrong, wrong & self._is_past_spread
        gap = gap - standard.atol - standard.own.tiny
        suspect = gap > standard.own.tight * self._size
        if suspect.any():
            suspect &= gap > _NEGLIGIBLE * self._typical
        if not suspect.any():
            return suspect, suspect, suspect
        scale = np.maximum(self._size, self._typical)
        allowed = np.maximum(standard.computed.loose * scale, _JITTERS * self._sensitivity)
        if not self._evidence.references:
            unexplained = suspect & (gap > allowed)
            certain = unexplained & (gap > standard.computed.gross * scale)
            return suspect, unexplained, certain & self._is_past_spread
        allowed = np.maximum(allowed, self._rounding)
        imprecise = suspect & (gap > allowed)
        if self._evidence.jittered and imprecise.sum() <= _TAIL_SHARE * self._count:
            imprecise &= gap > _TAIL * allowed
        unexplained = imprecise | (suspect & self._is_other_work)
        return suspect, unexplained, unexplained & self._is_past_spread

    @cached_property
    def _gap(self) -> Array:
        return distance(self._a, self._b)

    @cached_property
    def _size(self) -> Array:
        size: Array = np.maximum(finite(np.abs(self._a)), finite(np.abs(self._b)))
        return size

    @cached_property
    def _typical(self) -> Array:
        """The lower quartile of the neighbours' different sizes, so that a mask counts once."""
        rows = np.sort(_rows(self._size), axis=1)
        distinct = np.diff(rows, axis=1, prepend=0) > 0
        ranks = distinct.cumsum(axis=1)
        places = (ranks > ranks[:, -1:] // 4).argmax(axis=1)
        quartiles: Array = rows[np.arange(len(rows)), places]
        return quartiles.repeat(_NEIGHBOURS)[: self._count]

    @cached_property
    def _references(self) -> list[Array]:
        return [self._read(source) for source in self._evidence.references or ()]

    @property
    def _rounding(self) -> Array:
        """What the better arm's own error makes plausible."""
        pairs = zip((self._a, self._b), self._references, strict=True)
        error = np.minimum(*(_around(finite(distance(*pair))) for pair in pairs))
        return np.where(error < _STRAYED * self._typical, _ERRORS * error, 0)

    @cached_property
    def _moves(self) -> Array:
        """How far the jitter moved each element."""
        if not (self._evidence.jittered and self._evidence.references):
            return np.zeros(self._count)
        moves = [
            distance(self._read(each), self._references[0]) for each in self._evidence.jittered
        ]
        largest: Array = np.max([finite(move) for move in moves], axis=0)
        return largest

    @cached_property
    def _sensitivity(self) -> Array | float:
        return _at_least_around(self._moves) if self._evidence.jittered else 0

    @property
    def _is_other_work(self) -> Array | bool:
        """Whether the arms differ in float64 as well, where rounding can't be the cause."""
        if (exact := self._standard.exact) is None:
            return False
        in_float64 = self._standard.computed == TOLERANCES["float64"]
        allowed = np.maximum(
            np.maximum(exact.tight * self._size, _NEGLIGIBLE * self._typical),
            (_JITTERS if in_float64 else _EXACT_JITTERS)
            * np.minimum(self._sensitivity, _UNLUCKY * self._moves),
        )
        return finite(distance(*self._references)) > allowed + self._standard.atol

    @property
    def _is_past_spread(self) -> Array | bool:
        if not self._evidence.repeats:
            return True
        gaps = [distance(*map(self._read, pair)) for pair in self._evidence.repeats]
        spread = np.max(gaps, axis=0)
        steady = (spread == 0) & (_around((spread > 0).astype(float)) ** 2 < _MOSTLY_STEADY)
        past: Array = steady | (self._gap > _ERRORS * _at_least_around(spread))
        return past

    def _read(self, source: Source) -> Array:
        return widened(source(self._start, self._count))


def widened(values: Array) -> Array:
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def finite(values: Array) -> Array:
    kept = np.isfinite(values)
    return values if kept.all() else np.where(kept, values, 0)


def distance(a: Array, b: Array) -> Array:
    """Infinite where only one is NaN or they are different infinities, and 0 where those match."""
    if a.dtype.kind == "c" or b.dtype.kind == "c":
        both: Array = np.hypot(distance(a.real, b.real), distance(a.imag, b.imag))
        return both
    gap: Array = np.abs(a - b)
    if not np.isnan(gap).any():
        return gap
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.where(np.isnan(gap), np.inf, gap))


def _rows(values: Array) -> Array:
    """A row for each group of neighbours. The last is filled up with its own values."""
    whole = len(values) - len(values) % _NEIGHBOURS
    rest = [np.resize(values[whole:], _NEIGHBOURS)] if whole < len(values) else []
    return np.concatenate([values[:whole], *rest]).reshape(-1, _NEIGHBOURS)


def _around(values: Array) -> Array:
    """For each element, the root mean square of its neighbours."""
    means: Array = np.sqrt(np.square(_rows(values)).mean(axis=1))
    return means.repeat(_NEIGHBOURS)[: len(values)]


def _at_least_around(values: Array) -> Array:
    larger: Array = np.maximum(values, _around(values))
    return larger
