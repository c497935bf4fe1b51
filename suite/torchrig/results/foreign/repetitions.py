"""What a tool's repetitions, or its summary of them, say about the error of a figure."""

from dataclasses import replace
from itertools import pairwise
from statistics import fmean
from typing import Any

from torchrig.results.consistency import LARGEST, SMALLEST
from torchrig.results.foreign.readings import Failure, Figure
from torchrig.stats.intervals import Sample

# Timings from one loop in one process are not independent, so thousands of them count as this many.
STRETCHES = 20


def is_positive(value: Any) -> bool:
    return type(value) in (int, float) and SMALLEST <= value <= LARGEST


def with_samples(seen: Figure | Failure, values: Any, most: int | None = None) -> Figure | Failure:
    """Beyond `most` values, each sample is the mean of a stretch of consecutive ones."""
    if isinstance(seen, Failure) or not isinstance(values, list):
        return seen
    if not values or not all(map(is_positive, values)):
        return seen
    count = min(len(values), most or len(values))
    edges = [len(values) * place // count for place in range(count + 1)]
    return replace(seen, samples=tuple(fmean(values[a:b]) for a, b in pairwise(edges)))


def with_deviation(
    seen: Figure | Failure, deviation: Any, count: Any, most: int | None = None
) -> Figure | Failure:
    """A mean with the interval from its standard deviation, unless it has samples."""
    if isinstance(seen, Failure) or seen.samples:
        return seen
    if not (is_positive(deviation) and is_positive(count) and count >= 2):
        return seen
    sample = Sample(int(min(count, most or count)), seen.value, deviation)
    return replace(seen, interval=sample.interval())
