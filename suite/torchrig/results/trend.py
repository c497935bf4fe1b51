"""Each case's time over releases or dates."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from packaging.version import InvalidVersion, Version

from torchrig.results.checks import untimed_arms
from torchrig.results.document import TIME, Comparison, Environment, Measurement, Result
from torchrig.results.identity import content_key, obstacle

FEWEST_POINTS = 3  # two points say no more than their comparison does

Axis = Literal["release", "date"]


@dataclass(frozen=True)
class Point:
    arm: str
    at: str  # the torch release, or the run's start in ISO 8601
    time_ns: float  # as measured, with the drift between runs in it
    relative: float  # time / the first point's, by multiplying the steps
    paired: bool  # whether paired ratios alone lead here from the point before; True for the first


@dataclass(frozen=True)
class Trend:
    """A case has one for each target, and for each value of an --across axis."""

    case: str
    series: str  # such as "cpu" or "cuda mode=compile"; empty if neither is known
    axis: Axis
    points: tuple[Point, ...]


@dataclass(frozen=True)
class _Stop:
    """An arm's place in history."""

    arm: str
    run: str
    environment: str
    release: Version | None
    date: datetime | None


def trends(result: Result) -> list[Trend]:
    """The trends that have three or more points, oldest point first."""
    paired: dict[str, list[Comparison]] = defaultdict(list)
    for each in result["comparisons"]:
        if each["paired"] and each["metric"] == TIME and each["ratio"]:
            paired[each["case"]].append(each)
    histories = list(_histories(result))
    found = []
    for case in result["cases"]:
        timed = {
            each["arm"]: each
            for each in case["measurements"]
            if each["status"] == "ok" and TIME in each["metrics"] and _time(each) > 0
        }
        for series, axis, stops in histories:
            points = _points([s for s in stops if s.arm in timed], axis, timed, paired[case["id"]])
            if len(points) >= FEWEST_POINTS:
                found.append(Trend(case["id"], series, axis, points))
    return found


def series_of(result: Result) -> dict[str, str]:
    """By arm, the name of the history that it belongs to."""
    environments = {each["label"]: each for each in result["environments"]}
    tools = {run["id"]: run["tool"]["name"] for run in result["runs"] if run["state"] == "imported"}
    names = {}
    for arm in result["arms"]:
        environment = environments[arm["environment"]]
        words = [environment.get("target", ""), *(f"{k}={v}" for k, v in arm["params"].items())]
        if "target" in environment:  # or another tool's times would join ours on that target
            words.append(tools.get(arm["run"], ""))
        names[arm["label"]] = " ".join(words).strip()
    return names


def _histories(result: Result) -> Iterator[tuple[str, Axis, list[_Stop]]]:
    environments = {each["label"]: each for each in result["environments"]}
    dates = {run["id"]: _date(run["started"]) for run in result["runs"]}
    groups: dict[str, list[_Stop]] = defaultdict(list)
    untimed, names = untimed_arms(result), series_of(result)
    for arm in (arm for arm in result["arms"] if arm["label"] not in untimed):
        environment = environments[arm["environment"]]
        same = json.dumps([content_key(environment), arm["params"]], sort_keys=True)
        release = release_of(environment)
        stop = _Stop(arm["label"], arm["run"], same, release, dates[arm["run"]])
        groups[names[arm["label"]]].append(stop)
    earliest = datetime.min.replace(tzinfo=UTC)
    for series, stops in groups.items():
        stops.sort(key=lambda stop: stop.date or earliest)
        if len({stop.release for stop in stops} - {None}) > 1:
            released = [(stop.release, stop) for stop in stops if stop.release]
            yield series, "release", [stop for _, stop in sorted(released, key=lambda r: r[0])]
        elif len({stop.date for stop in stops} - {None}) > 1:
            yield series, "date", [stop for stop in stops if stop.date]


def _points(
    stops: Sequence[_Stop],
    axis: Axis,
    timed: Mapping[str, Measurement],
    paired: Sequence[Comparison],
) -> tuple[Point, ...]:
    if len(stops) < FEWEST_POINTS:
        return ()
    stops = [stop for stop in stops if not obstacle(timed[stop.arm], timed[stops[-1].arm], TIME)]
    arms = {stop.arm for stop in stops}
    paired = [each for each in paired if {each["baseline"], each["candidate"]} <= arms]
    baselines = {each["baseline"] for each in paired}

    # A baseline that an earlier run also measured joins the two runs, and is not a new point.
    links = [(each["baseline"], each["candidate"], each["ratio"] or 1) for each in paired]
    kept: dict[str, list[_Stop]] = defaultdict(list)
    repeats = set()
    for stop in stops:
        twins = [
            twin
            for twin in kept[stop.environment]
            if twin.run != stop.run and baselines & {twin.arm, stop.arm}
        ]
        if twins:
            links.append((twins[0].arm, stop.arm, 1))
            if stop.arm in baselines or axis == "release":
                repeats.add(stop.arm)
        kept[stop.environment].append(stop)
    levels = _levels([stop.arm for stop in stops], links)

    points: list[Point] = []
    for stop in stops:
        if stop.arm in repeats:
            continue
        at = str(stop.release) if axis == "release" or not stop.date else stop.date.isoformat()
        time, relative, chained = _time(timed[stop.arm]), 1.0, True
        if points:
            last = points[-1]
            (old_root, old), (root, new) = levels[last.arm], levels[stop.arm]
            chained = root == old_root
            relative = last.relative * (new / old if chained else time / last.time_ns)
        points.append(Point(stop.arm, at, time, relative, chained))
    return tuple(points)


def _levels(
    arms: Sequence[str], links: Sequence[tuple[str, str, float]]
) -> dict[str, tuple[str, float]]:
    """For each arm, the first arm that `links` join it to, and its time as a multiple of that's."""
    neighbours = defaultdict(list)
    for baseline, candidate, ratio in links:
        neighbours[baseline].append((candidate, ratio))
        neighbours[candidate].append((baseline, 1 / ratio))
    levels: dict[str, tuple[str, float]] = {}
    for root in arms:
        queue = [(root, 1.0)]
        for arm, level in queue:
            if arm not in levels:
                levels[arm] = root, level
                queue += [(other, level * ratio) for other, ratio in neighbours[arm]]
    return levels


def _time(measurement: Measurement) -> float:
    return measurement["metrics"][TIME]["value"]


def release_of(environment: Environment) -> Version | None:
    try:
        return Version(environment.get("torch") or "")
    except InvalidVersion:
        return None


def _date(text: str | None) -> datetime | None:
    try:
        date = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)
