"""The most memory that a step holds, on the host and on the device."""

from torchrig.metrics.kinds import SampledMetric
from torchrig.results.document import Metric

# That much of the host's memory is the libraries' own caches and the rounding of pages, which
# differ between processes that do the same work.
_HOST_FLOOR_MIB = 8


class _HostPeak(SampledMetric):
    def remark(self, baseline: Metric, candidate: Metric) -> str | None:
        floored = min(baseline["value"], candidate["value"]) < self.floor
        return f"a peak under {_HOST_FLOOR_MIB} MiB counts as that much" if floored else None

    def negligible(self, baseline: Metric, candidate: Metric) -> str | None:
        floored = max(baseline["value"], candidate["value"]) < self.floor
        return f"< {_HOST_FLOOR_MIB} MiB" if floored else None


PEAK_HOST_MEMORY = _HostPeak(
    "peak_host_memory", "bytes", "memory", "larger", "smaller", "memory", _HOST_FLOOR_MIB << 20
)
PEAK_DEVICE_MEMORY = SampledMetric(
    "peak_device_memory", "bytes", "memory", "larger", "smaller", "memory"
)
