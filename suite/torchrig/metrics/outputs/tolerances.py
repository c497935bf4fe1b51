"""How much of a difference rounding can be, for each kind of arithmetic."""

from collections.abc import Iterable
from typing import NamedTuple


class Tolerance(NamedTuple):
    """Shares of an element's size, but for `tiny`, which is absolute.

    `tight` is a few roundings, and needs no further evidence. `loose` is what another order of
    operations adds, and passes unless float64 shows that the arms compute different things. Past
    `gross`, values differ even where float64 can't be asked. `jitter` is several times what one
    operator's rounding does to its result. Under `tiny` the dtype itself loses digits.
    """

    tight: float
    loose: float
    gross: float
    jitter: float
    tiny: float


# From the finest to the coarsest.
TOLERANCES = {
    "float64": Tolerance(1e-12, 1e-9, 1e-6, 1e-13, 2.3e-308),
    "float32": Tolerance(1e-5, 2e-4, 1e-2, 1e-5, 1.2e-38),
    "float16": Tolerance(2e-3, 8e-3, 1.5e-2, 1e-3, 1.2e-7),
    "bfloat16": Tolerance(1.6e-2, 2.4e-2, 5e-2, 8e-3, 1.2e-38),
    "8 bits": Tolerance(0.13, 0.26, 0.5, 0.06, 0),
}
_ALIKE = {
    "complex128": "float64",
    "complex64": "float32",
    "complex32": "float16",
    "tf32": "float16",
}


def precision_of(dtypes: Iterable[str]) -> str:
    """The coarsest of them, as a key of TOLERANCES."""
    names = {_ALIKE.get(name, name) for name in dtypes}
    names = {name if name in TOLERANCES else "8 bits" for name in names}
    return max(names, key=list(TOLERANCES).index, default="float64")
