"""From two arms' profiles to each operator's share of the change."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean, median

from torchrig.protocol import Profiled
from torchrig.results.document import Explanation, Operator, Part, ShapeUse
from torchrig.stats.intervals import Sample

_SHAPES_KEPT = 5

_Key = tuple[str, str]  # an operator's name, and the shapes of its inputs
Rounds = Sequence[Sequence[Profiled]]


class _Side:
    """One arm's medians in each round."""

    def __init__(self, rounds: Rounds) -> None:
        self.times = [_medians(passes, column=3) for passes in rounds]
        self.calls = [_medians(passes, column=2) for passes in rounds]
        self.outside = [
            median(each["step_ns"] - sum(row[3] for row in each["operators"]) for each in passes)
            for passes in rounds
        ]


def explain(baseline: Rounds, candidate: Rounds) -> Explanation | None:
    """A share is of the change under the profiler, and is left out unless there is one."""
    count = min(len(baseline), len(candidate))
    if not count:
        return None
    sides = _Side(baseline[:count]), _Side(candidate[:count])
    by_name: dict[str, list[_Key]] = {}
    for key in sorted({key for side in sides for each in side.times for key in each}):
        by_name.setdefault(key[0], []).append(key)
    inside = [[sum(each.values()) for each in side.times] for side in sides]
    totals = [
        [a + b for a, b in zip(within, side.outside, strict=True)]
        for within, side in zip(inside, sides, strict=True)
    ]
    step = _part(totals, None)
    real = step["low"] is not None and step["high"] is not None and step["low"] * step["high"] > 0
    change = step["candidate"] - step["baseline"] if real else None
    operators = [_operator(name, keys, sides, change) for name, keys in by_name.items()]
    return {
        "rounds": count,
        "step": _part(totals, change),
        "inside": _part(inside, change),
        "outside": _part([side.outside for side in sides], change),
        "operators": sorted(operators, key=lambda each: -abs(each["candidate"] - each["baseline"])),
    }


def _medians(passes: Sequence[Profiled], column: int) -> dict[_Key, float]:
    tables = [Counter[_Key]() for _ in passes]
    for table, each in zip(tables, passes, strict=True):
        for row in each["operators"]:
            table[row[0], row[1]] += row[column]
    return {key: median(table[key] for table in tables) for key in set().union(*tables)}


def _operator(
    name: str, keys: list[_Key], sides: Sequence[_Side], change: float | None
) -> Operator:
    def summed(rounds: list[dict[_Key, float]], chosen: list[_Key]) -> list[float]:
        return [sum(each.get(key, 0) for key in chosen) for each in rounds]

    def calls(chosen: list[_Key]) -> list[float]:
        return [fmean(summed(side.calls, chosen)) for side in sides]

    shapes: list[ShapeUse] = [
        {"inputs": key[1], "baseline": before, "candidate": after, "calls": calls([key])}
        for key in keys
        for before, after in [[fmean(summed(side.times, [key])) for side in sides]]
    ]
    shapes.sort(key=lambda each: -abs(each["candidate"] - each["baseline"]))
    return {
        "name": name,
        **_part([summed(side.times, keys) for side in sides], change),
        "calls": calls(keys),
        "shapes": shapes[:_SHAPES_KEPT],
    }


def _part(sides: Sequence[Sequence[float]], change: float | None) -> Part:
    before, after = sides
    changes = [b - a for a, b in zip(before, after, strict=True)]
    low, high = Sample.of(changes).interval() if len(changes) > 1 else (None, None)
    return {
        "baseline": fmean(before),
        "candidate": fmean(after),
        "low": low,
        "high": high,
        "share": fmean(changes) / change if change else None,
    }
