"""The bytes that each step leaves behind for good, on the host and the device together."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from torchrig.metrics.screened import ScreenedMetric
from torchrig.protocol import Held
from torchrig.results.document import Metric

_FLOOR = 512  # bytes a step; half of the least that must show
# Less growth than this in a third of a run is a table that was resized, or the rounding of pages.
_LEAST_ALLOCATED, _LEAST_RESIDENT = 16 << 10, 128 << 10
_EVEN = 4  # the two thirds of a steady leak differ by less than this factor
_OUTSIDE_THE_HEAP = 2  # resident pages speak only if they grow this many times faster

Readings = Sequence[tuple[int, Held]]  # each after so many steps


class Leak(NamedTuple):
    host: int
    device: int | None

    @property
    def total(self) -> int:
        return self.host + (self.device or 0)


def host_growth(first: Held, last: Held) -> int:
    """The heap's or the pages', whichever is greater."""
    return max(last["allocated"] - first["allocated"], last["resident"] - first["resident"])


def leak_of(readings: Readings) -> Leak:
    allocated, resident, device = _series(readings)
    in_heap, in_pages = _rate(allocated, _LEAST_ALLOCATED), _rate(resident, _LEAST_RESIDENT)
    host = in_pages if in_pages > _OUTSIDE_THE_HEAP * in_heap else in_heap
    return Leak(round(host), round(_rate(device, _LEAST_ALLOCATED)) if device else None)


def may_leak(readings: Readings) -> bool:
    """Whether anything grew after the first third, be it garbage that is yet to be collected."""
    leasts = _LEAST_ALLOCATED, _LEAST_RESIDENT, _LEAST_ALLOCATED
    for series, least in zip(_series(readings), leasts, strict=True):
        later = series[_nearest(series, 1 / 3) :] if series else []
        if len(later) > 1:
            grown = max(size for _, size in later[1:]) - min(size for _, size in later[:-1])
            if grown > max(least, _FLOOR / 2 * (later[-1][0] - later[0][0])):
                return True
    return False


def _series(readings: Readings) -> tuple[list[tuple[int, int]], ...]:
    return (
        [(step, held["allocated"]) for step, held in readings],
        [(step, held["resident"]) for step, held in readings],
        [(step, held["device"]) for step, held in readings if held["device"] is not None],
    )


def _rate(series: Sequence[tuple[int, int]], least: int) -> float:
    """A leak grows in the second third and in the last, by more than is ever given back.

    A cache that has filled, a single allocation and a buffer that is emptied all fail that.
    """
    marks = [_nearest(series, share) for share in (1 / 3, 2 / 3, 1)]
    sizes = [size for _, size in series[marks[0] :]]
    given_back = max(peak - size for peak, size in zip(accumulate(sizes, max), sizes, strict=True))
    rates = []
    for (begun, before), (ended, after) in pairwise(series[mark] for mark in marks):
        if after - before <= max(least, given_back):
            return 0
        rates.append((after - before) / (ended - begun))
    return min(rates) if max(rates) > _EVEN * min(rates) else sum(rates) / len(rates)


def _nearest(series: Sequence[tuple[int, int]], share: float) -> int:
    return min(range(len(series)), key=lambda at: abs(series[at][0] - share * series[-1][0]))


class _Leak(ScreenedMetric):
    def negligible(self, baseline: Metric, candidate: Metric) -> str | None:
        return "none" if max(baseline["value"], candidate["value"]) < self.floor else None


LEAK = _Leak(
    *("leak", "bytes", "memory", "larger", "smaller"),
    floor=_FLOOR,
    floor_text=f"{_FLOOR} bytes a step",
    title="leak",
)
