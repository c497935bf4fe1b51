"""What a result keeps of a sustained run: a few figures, and enough points to plot it."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from torchrig.metrics.leak import host_growth
from torchrig.protocol import Held
from torchrig.results.document import SustainedPlot

P50 = "sustained_p50"
_POINTS = 50


def step_figures(steps_ns: Sequence[float]) -> dict[str, float]:
    """Each is the time of a step that was made."""
    ordered = sorted(steps_ns)
    ranks = {P50: 0.5, "sustained_p99": 0.99, "sustained_worst": 1}
    return {name: round(ordered[math.ceil(at * len(ordered)) - 1]) for name, at in ranks.items()}


def plot_of(
    steps_ns: Sequence[float], readings: Sequence[tuple[int, Held]], repeats: int
) -> SustainedPlot:
    """One call makes `repeats` steps."""
    edges = _spread(len(steps_ns))
    bins = [steps_ns[begin:end] for begin, end in pairwise(edges)]
    kept, first = [readings[at] for at in _spread(len(readings) - 1)], readings[0][1]
    plot: SustainedPlot = {
        "steps": [repeats * edge for edge in edges[1:]],
        "mean_ns": [round(fmean(each)) for each in bins],
        "worst_ns": [round(max(each)) for each in bins],
        "memory_steps": [repeats * step for step, _ in kept],
        "host_bytes": [host_growth(first, held) for _, held in kept],
    }
    if first["device"] is not None:
        plot["device_bytes"] = [(held["device"] or 0) - first["device"] for _, held in kept]
    return plot


def _spread(last: int) -> list[int]:
    return sorted({round(last * point / _POINTS) for point in range(_POINTS + 1)})
