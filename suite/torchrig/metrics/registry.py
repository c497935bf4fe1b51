"""Every metric that gets a verdict. Scheduling, assembly, gates, reports and exports read this."""

from torchrig.metrics.every_round import (
    CPU_TIME,
    FIRST_TOKEN,
    PER_TOKEN,
    RoundMetric,
    printed_metric,
)
from torchrig.metrics.kinds import Check, Evidence, RatioMetric, SampledMetric
from torchrig.metrics.leak import LEAK
from torchrig.metrics.peak_memory import PEAK_DEVICE_MEMORY, PEAK_HOST_MEMORY
from torchrig.metrics.screened import ScreenedMetric
from torchrig.metrics.startup import COLD_START, IMPORT_TIME
from torchrig.metrics.step_time import STEP_TIME
from torchrig.metrics.sustained_memory import SUSTAINED_MEMORY
from torchrig.metrics.sustained_time import SUSTAINED_TIME

SUSTAINED = SUSTAINED_TIME, LEAK, SUSTAINED_MEMORY  # a sample of these needs a sustained run

# Where several share a column of a report, the last one that a case has is shown.
METRICS: dict[str, RatioMetric] = {
    metric.name: metric
    for metric in (
        STEP_TIME,
        CPU_TIME,
        FIRST_TOKEN,
        PER_TOKEN,
        PEAK_HOST_MEMORY,
        PEAK_DEVICE_MEMORY,
        *SUSTAINED,
        IMPORT_TIME,
        *COLD_START,
    )
}

OUTPUTS = Check(
    "outputs", ("identical", "close"), {"differs": "mismatch", "unchecked": "unchecked"}
)
WARNINGS = Check("warnings", ("same",), {"new": "warnings"})
CHECKS = {check.name: check for check in (OUTPUTS, WARNINGS)}


def metric_named(name: str) -> RatioMetric | None:
    return METRICS.get(name) or printed_metric(name)


def metrics_of(arm: Evidence) -> list[RatioMetric]:
    """The usual ones, and the rates and times that this arm's program prints."""
    return [*METRICS.values(), *filter(None, map(printed_metric, arm.samples))]


def sampled_metrics() -> list[SampledMetric]:
    """Those that every round samples, until they are decided."""
    sampled = (metric for metric in METRICS.values() if isinstance(metric, SampledMetric))
    return [metric for metric in sampled if not isinstance(metric, ScreenedMetric | RoundMetric)]


def screened_metrics() -> list[ScreenedMetric]:
    return [metric for metric in METRICS.values() if isinstance(metric, ScreenedMetric)]
