"""The memory that a long run takes after the peak has been read, as a cache does that fills."""

from torchrig.metrics.leak import Readings, host_growth
from torchrig.metrics.screened import ScreenedMetric

_FLOOR_MIB = 64  # garbage and the allocator's free lists come and go by tens of MiB


def most_added(readings: Readings) -> int:
    """On the host and the device together."""
    first = readings[0][1]
    return max(
        host_growth(first, held) + (held["device"] or 0) - (first["device"] or 0)
        for _, held in readings
    )


SUSTAINED_MEMORY = ScreenedMetric(
    *("sustained_memory", "bytes", "memory", "larger", "smaller"),
    floor=_FLOOR_MIB << 20,
    floor_text=f"{_FLOOR_MIB} MiB",
    title="further memory over a long run",
)
