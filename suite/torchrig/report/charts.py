"""The page's line charts, as data: scaling, throughput against latency, and trends."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, NotRequired, TypedDict

from torchrig.report.cost_figures import cost_names
from torchrig.report.figures import quantity, ratio, scale
from torchrig.report.notes import margins
from torchrig.report.rates import UNITS, rates
from torchrig.results.document import TIME, Case, Measurement, Metric, Result
from torchrig.results.text import visible
from torchrig.results.trend import trends
from torchrig.results.values import spell

THREADS = "threads"

_SIZED = 300  # cases; with more, one chart of every workload is a blot


class Dot(NamedTuple):
    x: float | str
    y: float
    case: int  # its place in the result
    text: str
    low: float | None = None
    high: float | None = None
    loose: bool = False  # reached by an unpaired step


class Chart(TypedDict):
    title: str
    x: str
    y: str
    joined: bool
    lines: list[tuple[str, list[Dot]]]
    margin: NotRequired[float | None]  # for multiples of the first point; None if no run had one


def _short(value: float) -> float:
    """More digits than a screen has pixels would only make the page larger."""
    return float(f"{value:.5g}")


def _axes(case: Case, measurement: Measurement) -> Iterator[tuple[str, float]]:
    for name, value in case["params"].items():
        if name != THREADS and isinstance(value, int | float) and not isinstance(value, bool):
            yield name, value
    # The count read back also covers `all`, and the default that an id leaves out.
    threads = measurement.get(THREADS, case["params"].get(THREADS))
    if isinstance(threads, int):
        yield THREADS, threads


def scaling(result: Result) -> list[Chart]:
    """A chart for each metric of each set of cases that differ in one number alone."""
    Key = tuple[str, str, str]
    costs = cost_names()
    series: dict[Key, dict[str, list[tuple[float, int, Metric]]]] = {}
    for index, case in enumerate(result["cases"]):
        names: dict[str, str] = {}
        for each in case["measurements"]:
            for axis, x in _axes(case, each) if each["status"] == "ok" else ():
                if axis not in names:
                    fixed = [
                        f"{k}={spell(v)}" for k, v in sorted(case["params"].items()) if k != axis
                    ]
                    names[axis] = case["workload"] + f"[{','.join(fixed)}]" * bool(fixed)
                for name, metric in each["metrics"].items():
                    if name not in costs or not each["rounds"]:
                        what = "" if name == TIME else f": {name}"
                        key = (f"{names[axis]} over {axis}{what}", axis, metric["unit"])
                        points = series.setdefault(key, {}).setdefault(each["arm"], [])
                        points.append((x, index, metric))
    charts = []
    for (title, axis, unit), arms in series.items():
        if all(len({x for x, _, _ in points}) < 2 for points in arms.values()):
            continue
        divisor, shown = scale(max(m["value"] for p in arms.values() for _, _, m in p), unit)
        lines = [
            (
                visible(arm),
                [
                    Dot(
                        x,
                        _short(metric["value"] / divisor),
                        index,
                        quantity(metric["value"], unit),
                        _short(metric["low"] / divisor) if "low" in metric else None,
                        _short(metric["high"] / divisor) if "high" in metric else None,
                    )
                    for x, index, metric in sorted(points, key=lambda point: point[:2])
                ],
            )
            for arm, points in arms.items()
        ]
        charts.append(
            Chart(title=visible(title), x=visible(axis), y=shown, joined=True, lines=lines)
        )
    return charts


def throughput(result: Result) -> list[Chart]:
    """For each kind of work, a chart of every workload and one of each."""
    found: dict[str, dict[str, list[tuple[str, int, float, float]]]] = {
        unit: defaultdict(list) for unit in UNITS.values()
    }
    for index, case in enumerate(result["cases"]):
        for each in case["measurements"]:
            for unit, rate in rates(case, each).items():
                point = (each["arm"], index, each["metrics"][TIME]["value"], rate)
                found[unit][case["workload"]].append(point)
    charts = []
    for unit, workloads in found.items():
        sets = list(workloads.items())
        everything = [point for _, points in sets for point in points]
        if len(sets) > 1 and len({point[1] for point in everything}) <= _SIZED:
            sets.insert(0, ("every workload", everything))
        for workload, points in sets:
            across, x = scale(max(point[2] for point in points), "ns")
            up, y = scale(max(point[3] for point in points), unit)
            lines = defaultdict(list)
            for arm, index, time, rate in points:
                text = f"{quantity(rate, unit)} at {quantity(time, 'ns')}"
                lines[visible(arm)].append(
                    Dot(_short(time / across), _short(rate / up), index, text)
                )
            title = visible(f"{workload}: {unit}")
            charts.append(
                Chart(title=title, x=f"latency, {x}", y=y, joined=False, lines=list(lines.items()))
            )
    return charts


def history(result: Result) -> list[Chart]:
    """A chart for each trend, worst first. Points may share a release, so each names its arm."""
    places = {case["id"]: index for index, case in enumerate(result["cases"])}
    charts, known = [], margins(result)
    for trend in sorted(trends(result), key=lambda each: -each.points[-1].relative):
        dots = [
            Dot(
                visible(point.at),
                _short(point.relative),
                places[trend.case],
                f"{ratio(point.relative, 3)} in {visible(point.arm)}, "
                f"measured as {quantity(point.time_ns, 'ns')}"
                + ("" if point.paired else "; an unpaired step"),
                loose=not point.paired,
            )
            for point in trend.points
        ]
        title = visible(f"{trend.case} {trend.series}".strip())
        lines = [(visible(trend.series) or TIME, dots)]
        margin = max((known[p.arm] for p in trend.points if p.arm in known), default=None)
        across, up = trend.axis, "time / first"
        charts.append(Chart(title=title, x=across, y=up, joined=True, lines=lines, margin=margin))
    return charts
