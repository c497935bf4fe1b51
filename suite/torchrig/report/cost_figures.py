"""The names of the costs beyond a steady step, and how their figures are written."""

from typing import Final

from torchrig.metrics.kinds import RatioMetric
from torchrig.metrics.leak import LEAK
from torchrig.metrics.registry import screened_metrics
from torchrig.metrics.sustained_time import SUSTAINED_TIME
from torchrig.report.figures import leaked, value_of
from torchrig.results.document import COMPILE, FIRST_CALL, Metric

DEVICE_LEAK: Final = "device_leak"

_STEPS = {"sustained_p50": "p50", "sustained_p99": "p99", "sustained_worst": "worst step"}
GRAPHS: Final = {"graphs": "graphs", "graph_breaks": "graph breaks"}

# The figures that get no verdict, with their titles, by the metric that they help to explain.
CONTEXT: Final = {
    SUSTAINED_TIME.name: _STEPS,
    LEAK.name: {DEVICE_LEAK: "on the device"},
    FIRST_CALL: GRAPHS,
    COMPILE: GRAPHS,
}


def screened_titles() -> dict[str, str]:
    return {metric.name: metric.title for metric in screened_metrics()}


def title_of(metric: RatioMetric) -> str:
    return getattr(metric, "title", "") or metric.name.replace("_", " ")


def cost_names() -> set[str]:
    return {*screened_titles(), *(name for figures in CONTEXT.values() for name in figures)}


def written(name: str, metric: Metric | None) -> str:
    """Any metric's figure. A leak's is for one step, which the text around it must say."""
    if metric and name in (LEAK.name, DEVICE_LEAK) and metric["unit"] == LEAK.unit:
        return leaked(metric["value"]) if metric["value"] else "none"
    if metric and name in GRAPHS and not metric["unit"]:
        return f"{metric['value']:,.0f}"
    return value_of(metric)


def from_to(name: str, *sides: Metric | None) -> str:
    """A figure in each arm, or nothing if no arm has it."""
    return " → ".join(written(name, side) or "none" for side in sides) if any(sides) else ""
