"""The work done in a second, for cases that declare their work."""

from torchrig.report.figures import number
from torchrig.results.document import TIME, Case, Measurement, Metric

UNITS = {"samples": "samples/s", "flops": "FLOP/s", "bytes": "B/s"}


def nanoseconds(measurement: Measurement) -> float | None:
    time = measurement["metrics"].get(TIME)
    usable = measurement["status"] == "ok" and time and time["unit"] == "ns" and time["value"] > 0
    return time["value"] if time and usable else None


def tokens_a_second(per_token: Metric | None) -> str:
    is_time = per_token and per_token["unit"] == "ns" and per_token["value"] > 0
    return number(1e9 / per_token["value"]) if per_token and is_time else ""


def rates(case: Case, measurement: Measurement) -> dict[str, float]:
    """By unit."""
    time, work = nanoseconds(measurement), case.get("work", {})
    if not time:
        return {}
    return {unit: work[name] * 1e9 / time for name, unit in UNITS.items() if work.get(name, 0) > 0}
