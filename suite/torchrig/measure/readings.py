"""Metrics beyond the time: what a device reported, and the rates and latencies of single steps."""

from collections.abc import Mapping
from statistics import fmean, median, pstdev, quantiles

from torchrig.measure.run_state import ArmRecord
from torchrig.results.document import Metric

# A resumed journal may hold the device's peak among its costs.
_COST_UNITS = {"peak_device_memory": "bytes", "energy": "J", "compile": "ns"}
_COST_UNITS |= dict.fromkeys(("reserved_device_memory", "device_workspaces"), "bytes")
_COST_UNITS |= dict.fromkeys(("sustained_p50", "sustained_p99", "sustained_worst"), "ns")
_COST_UNITS |= {"first_call": "ns", "import_time": "ns", "device_leak": "bytes"}
_COST_UNITS |= {"graphs": "", "graph_breaks": ""}
_RATE = "samples/s"


def cost_metrics(costs: Mapping[str, float]) -> dict[str, Metric]:
    return {
        name: _higher(value, "%") if name == "gpu_busy" else _lower(value, _COST_UNITS[name])
        for name, value in costs.items()
    }


def reading_metrics(arm: ArmRecord) -> dict[str, Metric]:
    readings = [each for block in arm.readings for each in block]
    metrics: dict[str, Metric] = {}
    if clocks := [each["sm_clock"] for each in readings if "sm_clock" in each]:
        metrics["sm_clock"] = _higher(median(clocks), "MHz")
    if throttled := [bool(each["throttled"]) for each in readings if "throttled" in each]:
        metrics["throttled_blocks"] = _lower(100 * fmean(throttled), "%")
    if readings and "ns" in readings[0] and arm.inspection and "samples" in arm.inspection["work"]:
        metrics |= _throughput(arm)
    if readings and "latency_ns" in readings[0]:
        metrics |= _latency(arm)
    return metrics


def _throughput(arm: ArmRecord) -> dict[str, Metric]:
    """All samples over all time. The mean of the steps' rates would hide a slow step."""
    assert arm.inspection is not None
    batch = arm.inspection["work"]["samples"]
    steps = [(batch * each["steps"], ns / 1e9) for each in arm.rounds for ns in each["blocks_ns"]]
    rates = [samples / seconds for samples, seconds in steps]
    samples, seconds = map(sum, zip(*steps, strict=True))
    return {
        "throughput": _higher(samples / seconds, _RATE),
        "throughput_min": _higher(min(rates), _RATE),
        "throughput_max": _higher(max(rates), _RATE),
        "throughput_deviation": _lower(pstdev(rates), _RATE),
        "devices": _lower(arm.inspection["devices"], ""),
    }


def _latency(arm: ArmRecord) -> dict[str, Metric]:
    """Each instance gives the least, the greatest and the mean of each call."""
    least, greatest, means = zip(
        *(each["latency_ns"] for block in arm.readings for each in block), strict=True
    )
    cuts = quantiles(means, n=100, method="inclusive") if len(means) > 1 else means * 99
    figures = {
        "latency": fmean(means),
        "latency_min": min(least),
        "latency_max": max(greatest),
        "latency_p50": cuts[49],
        "latency_p99": cuts[98],
    }
    return {name: _lower(value, "ns") for name, value in figures.items()}


def _lower(value: float, unit: str) -> Metric:
    return {"unit": unit, "better": "lower", "value": value}


def _higher(value: float, unit: str) -> Metric:
    return {"unit": unit, "better": "higher", "value": value}
