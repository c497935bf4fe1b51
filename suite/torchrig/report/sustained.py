"""A case's sustained run in each arm, as the page plots it."""

from typing import Any

from torchrig.metrics.leak import LEAK
from torchrig.metrics.sustained_time import SUSTAINED_TIME
from torchrig.report.cost_figures import CONTEXT, DEVICE_LEAK, written
from torchrig.report.figures import scale
from torchrig.results.document import Case, Metric
from torchrig.results.text import visible

_FIGURES = {SUSTAINED_TIME.name: "mean", **CONTEXT[SUSTAINED_TIME.name]}
_FIGURES |= {LEAK.name: "leak a step", DEVICE_LEAK: "of it on the device"}
_LEAST_SPAN = 1 << 20  # bytes; or a few pages of noise would fill the plot and look like a leak


def sustained_run(case: Case) -> dict[str, Any] | None:
    sides = [each for each in case["measurements"] if "sustained" in each]
    if not sides:
        return None
    plots = [each["sustained"] for each in sides]
    sizes = [size for p in plots for size in (*p["host_bytes"], *p.get("device_bytes", ()))]
    tick, time_unit = scale(max((ns for p in plots for ns in p["mean_ns"]), default=0), "ns")
    block, size_unit = scale(max([_LEAST_SPAN, *map(abs, sizes)]), "bytes")
    names = [name for name in _FIGURES if any(name in each["metrics"] for each in sides)]
    return {
        "timeUnit": time_unit,
        "sizeUnit": size_unit,
        "sizeRange": [min([0, *sizes]) / block, max([_LEAST_SPAN, *sizes]) / block],
        "titles": [_FIGURES[name] for name in names],
        "arms": [
            {
                "arm": visible(side["arm"]),
                "figures": [written(name, _first(side["metrics"].get(name))) for name in names],
                "steps": plot["steps"],
                "mean": _in(plot["mean_ns"], tick),
                "worst": _in(plot["worst_ns"], tick),
                "memorySteps": plot["memory_steps"],
                "host": _in(plot["host_bytes"], block),
                "device": _in(plot.get("device_bytes", []), block),
            }
            for side, plot in zip(sides, plots, strict=True)
        ],
    }


def _first(metric: Metric | None) -> Metric | None:
    """The plotted run is the screen's, and later samples come from other runs."""
    return {**metric, "value": metric.get("screen", metric["value"])} if metric else None


def _in(values: list[int], unit: float) -> list[float]:
    return [float(f"{value / unit:.4g}") for value in values]
