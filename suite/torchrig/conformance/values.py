"""What inputs hold: ordinary values in any dtype, and the awkward ones of each kind."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from torchrig.conformance import kinds
from torchrig.conformance.arrays import COMPLEX, Input, Values, cast, is_inexact, limits

PERIOD = 263  # a prime, so that no two rows of an input are alike
_INF, _NAN = math.inf, math.nan
# Where activations, rounding and the special functions have a corner, a step or a pole.
_BOUNDS = (0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0, 6.0, 1.5, 2.5, -2.5, 20.0)
_TERMS = 2**24  # the room that is left for a sum of large values
_SPRINKLED = 5  # one element in so many, where each result depends on many


@cache
def _draws(stream: int) -> Values:
    """From NumPy's frozen generator, so that they are the same in every release of it."""
    return np.random.RandomState(stream).random_sample(PERIOD)


def ordinary(like: Input, stream: int) -> Values:
    """Short decimals in the range of its values, which is what its call takes."""
    finite = like.used[np.isfinite(like.used)]
    if like.dtype != "float32" or not finite.size:
        return like.pattern if like.pattern.size else np.ones(1)
    low, high = float(finite.min()), float(finite.max())
    low, high = sorted((low / 2, high)) if low == high else (low, high)
    digits = 2 - math.floor(math.log10(high - low)) if high > low else 0
    return np.round(low + (high - low) * (0.01 + 0.98 * _draws(stream)), digits)


def positive(stream: int) -> Values:
    """So that a sum keeps growing, and what it drops adds up."""
    return np.round(0.25 + _draws(stream), 2)


def far_from_zero() -> Values:
    """Their squares cancel in float32, if a variance is taken in one pass."""
    return 1000 + positive(0)


def converted(given: Input, dtype: str, is_first: bool) -> Input:
    values = given.pattern
    if dtype in COMPLEX and values.dtype.kind != "c":
        if len(given.shape) > 1 and given.shape[-1] == given.shape[-2] and given.size < 1 << 16:
            whole = given.values  # a symmetric matrix becomes Hermitian, and a triangle stays one
            both = np.where(whole == 0, 0, np.triu(whole, 1) - np.tril(whole, -1))
            return given.holding(_complex(whole, both / 4), dtype)
        return given.holding(_complex(values, np.roll(values, 1)), dtype)
    if is_inexact(dtype):
        return given.holding(values, dtype)
    real = np.nan_to_num(values.real.astype(np.float64))
    if dtype == "bool":
        return given.holding(real > 0, dtype)
    whole = np.clip(np.rint(np.abs(real) if dtype == "uint8" else real), -127, 127)
    return given.holding(whole if is_first else np.where(whole == 0, 1, whole), dtype)  # a divisor


def _complex(real: Values, imaginary: Values) -> Values:
    """Not by multiplying with 1j, which makes NaN of an infinity."""
    values = np.empty(np.shape(real), np.complex128)
    values.real, values.imag = real, imaginary
    return values


def tables(dtype: str, numbers: Sequence[float], elementwise: bool) -> Iterator[tuple[str, Values]]:
    """Each kind with its values. `numbers` are the call's own, which may be bounds."""
    own = [each for each in dict.fromkeys(numbers) if abs(each) <= 100][:4]
    if not is_inexact(dtype):
        yield from _integer_tables(dtype, own)
        return
    yield kinds.BOUND, np.array([*own, *(-each for each in own), *_BOUNDS], float)
    yield kinds.BOUND, np.array([1.0, 0.5, 1.0, 1.0, 0.5] if not elementwise else [0.0, 1.0])
    yield kinds.ZEROS, np.array([-0.0, 0.0, *[1.0, -1.0] * elementwise, -0.0])
    yield kinds.INFINITE, np.array([-_INF, _INF, *[1.0, -1.0, 0.0, 2.5, -0.5] * elementwise])
    yield kinds.NAN, np.array([_NAN, *[1.0, 0.0, -2.5, _INF] * elementwise])
    if elementwise:
        yield from ((kinds.LARGE, _large(dtype)), (kinds.TINY, _tiny(dtype)))
        yield kinds.LARGE, np.round(np.geomspace(4, 2000, 60), 1) * np.resize([1, -1], 60)


def _integer_tables(dtype: str, own: Sequence[float]) -> Iterator[tuple[str, Values]]:
    if dtype == "bool":
        yield from ((kinds.BOUND, np.array(each)) for each in ([True], [False], [True, False]))
        return
    low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).bits
    small = [*map(int, own), 1, 2, 3, -1, -2, 7, bits - 1, bits, bits + 1]
    yield kinds.BOUND, np.array([each for each in small if each and each >= low], dtype)
    yield kinds.BOUND, np.array([0, 1, 0, 2], dtype)
    large = [high, high - 1, high // 2 + 1, low + 1, 2**24 + 1, 2**53 + 1, 2, 3, -3, low]
    yield kinds.LARGE, np.array([each for each in large if each and low <= each <= high], dtype)


@cache
def _large(dtype: str) -> Values:
    """Around where exp, a square or a cube overflows, and where whole numbers thin out."""
    largest, _, eps = limits(dtype)
    exponent = math.log(largest)
    edges = [largest, largest / 2, 1 / eps + 1, 0.5 / eps + 0.5, 2.0**31, 2.0**32, 2.0**63, 1.0]
    edges += [exponent + each for each in (-1, -0.3, 0.3, 0.6, 1.5, 20)]
    edges += [exponent / 2 + 1, math.log2(largest) - 0.5, 0.5]
    edges += [largest ** (1 / root) * each for root in (2, 3) for each in (0.8, 1.5)]
    edges += [
        float(f"1e{n}") for n in np.unique(np.linspace(3, math.log10(largest), 24, dtype=int))
    ]
    return np.array([sign * each for each in edges if each <= largest for sign in (1, -1)])


@cache
def _tiny(dtype: str) -> Values:
    _, tiny, eps = limits(dtype)
    edges = [tiny, tiny / 4, tiny * eps, tiny * 4, eps, eps / 4, eps**2, 1.0, 1 - eps, 1 + eps]
    edges += [math.sqrt(tiny) * each for each in (0.01, 0.5, 2)]
    edges += [float(f"1e{n}") for n in np.unique(np.linspace(math.log10(tiny), -2, 16, dtype=int))]
    return np.array([sign * each for each in edges for sign in (1, -1)])


def crossed(table: Values, place: int, dtype: str) -> Values:
    """For the input at that place. The first two meet in every pair, if the table is short."""
    steps = np.arange(PERIOD)

    def column(number: int) -> Values:
        chosen: Values = table[(steps + number * (steps // len(table))) % len(table)]
        return chosen

    return _complex(column(2 * place), column(2 * place + 1)) if dtype in COMPLEX else column(place)


def sprinkled(given: Input, table: Values, place: int) -> Input:
    values = np.resize(given.pattern, min(given.size, PERIOD))
    chosen = values[min(place + 1, len(values) - 1) :: _SPRINKLED]
    chosen[:] = cast(np.resize(table, len(chosen)), given.dtype)
    return given.holding(values)


def scaled(given: Input, kind: str, root: int) -> Input:
    """So that the `root`th power of a value is about to overflow or underflow.

    They have one sign, or the order of a sum would decide whether it overflows.
    """
    largest, tiny, _ = limits(given.dtype)
    sizes = np.abs(np.nan_to_num(given.pattern, posinf=0, neginf=0)).astype(np.float64)
    sizes = 0.5 + sizes / (2 * sizes.max() or 1)
    if kind == kinds.LARGE:
        # Only float16 is added up in a dtype of a wider range, so that no order overflows.
        edge = largest / (2 if given.dtype == "float16" else _TERMS)
        return given.holding(sizes * (edge if root == 1 else 4 * largest ** (1 / root)))
    return given.holding(sizes * (tiny / 2 if root == 1 else tiny ** (1 / root) / 1e3))


def with_a_masked_row(given: Input, finite_too: bool) -> Iterator[Input]:
    masks: list[float] = [False, True] if given.dtype == "bool" else []
    if is_inexact(given.dtype):
        masks = [-_INF, *[-limits(given.dtype).largest] * finite_too]
    for mask in masks:
        values = given.values
        values.reshape(-1, given.shape[-1])[0] = mask
        yield given.holding(values)
