"""The kinds of awkward input, each as the phrase that a finding uses."""

from torchrig.results.document import ORDINARY as ORDINARY

BOUND = "at a bound or a tie"
ZEROS = "with signed zeros"
INFINITE = "with infinities"
NAN = "with NaN"
LARGE = "with large values"
TINY = "with tiny values"
MASKED = "with a row that is all masked"

VECTOR = "at a size near the vector width"
GRAIN = "at a size near the parallel grain"
LONG = "in a long reduction"
STRIDED = "with strides that are not contiguous"
EMPTY = "with an empty tensor"
SCALAR = "with a 0-dimensional tensor"

MIXED = "with mixed dtypes"
AUTOCAST = "under autocast"
NUMBER = "with a number in place of a tensor"
FRACTION = "with a fractional argument"
ARGUMENT = "with an argument of 0 or 1"

OF_VALUES = (BOUND, LARGE, TINY, MASKED, INFINITE, NAN, ZEROS)
# The plainest first, since a change that it shows is told with it and no other.
KINDS = (
    *(ORDINARY, *OF_VALUES, VECTOR, LONG, GRAIN, STRIDED, SCALAR, EMPTY),
    *(NUMBER, FRACTION, ARGUMENT, MIXED, AUTOCAST),
)
