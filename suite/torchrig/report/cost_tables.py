"""Start-up and the sustained run as tables, so that they show even where nothing differs."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from torchrig.metrics.leak import LEAK
from torchrig.metrics.startup import IMPORT_TIME
from torchrig.metrics.sustained_time import SUSTAINED_TIME
from torchrig.report.cost_figures import GRAPHS, from_to
from torchrig.report.figures import quantity
from torchrig.report.outline import Row, Table
from torchrig.report.summary import Group
from torchrig.results.document import COMPILE, FIRST_CALL, Metric, Result
from torchrig.results.text import visible

_START = {FIRST_CALL: "first call", COMPILE: "compile", "graphs": "graphs"}
_START |= {"graph_breaks": "breaks"}
_SUSTAINED = {SUSTAINED_TIME.name: "mean", "sustained_p50": "p50", "sustained_p99": "p99"}
_SUSTAINED |= {"sustained_worst": "worst", LEAK.name: "leak a step"}
_UNJUDGED = "* no verdict here; most figures are one reading"

_Sides = Sequence[Mapping[str, Metric]]  # each arm's figures, the baseline's first


def cost_tables(result: Result, group: Group, limit: int) -> list[Table]:
    """A pair's sustained runs are left to its findings, and to the page's plots."""
    cases = dict(_figures(result, group))
    # A built-in operator's first call is a few microseconds of noise, unless it is compiled.
    telling = {IMPORT_TIME.name, COMPILE, *GRAPHS}
    starts = {case: sides for case, sides in cases.items() if telling & set().union(*sides)}
    tables = [_table("start-up*", starts, _START, limit, _imports(list(starts.values())))]
    if group.baseline is None:
        runs = {case: sides for case, sides in cases.items() if SUSTAINED_TIME.name in sides[0]}
        tables.append(_table("sustained run*", runs, _SUSTAINED, limit, ""))
    return [each for each in tables if each.rows]


def _figures(result: Result, group: Group) -> Iterator[tuple[str, _Sides]]:
    """Where a finding has a figure, it is that one, so that a report never gives two."""
    arms = [group.arm] if group.baseline is None else [group.baseline, group.arm]
    rows = (row for each in group.findings for row in (each, each.related) if row)
    shown = {(row.case, row.metric): row.after for row in rows if row.own and row.after}
    if group.baseline is None and any(
        group.arm in (each["baseline"], each["candidate"]) for each in result["comparisons"]
    ):
        return
    for case in result["cases"]:
        ran = {m["arm"]: m for m in case["measurements"] if m["status"] == "ok" and m["rounds"]}
        if all(arm in ran for arm in arms):
            *others, own = (ran[arm]["metrics"] for arm in arms)
            yield case["id"], [*others, {k: shown.get((case["id"], k), v) for k, v in own.items()}]


def _table(
    title: str, cases: Mapping[str, _Sides], titles: Mapping[str, str], limit: int, lead: str
) -> Table:
    first = next(iter(titles))

    def cost(case: str) -> float:
        return max((side[first]["value"] for side in cases[case] if first in side), default=0)

    shown = sorted(cases, key=cost, reverse=True)[:limit]
    names = [name for name in titles if any(name in side for c in shown for side in cases[c])]
    rows = [
        Row(visible(case), tuple(from_to(n, *(side.get(n) for side in cases[case])) for n in names))
        for case in shown
    ]
    columns = tuple(titles[name] for name in names)
    return Table("costs", title, columns, rows, len(cases) - len(rows), _UNJUDGED, lead=lead)


def _imports(cases: Sequence[_Sides]) -> str:
    """It is much the same for all cases of an arm, so their median stands for them."""
    name = IMPORT_TIME.name
    known = [[side[name] for side in sides] for sides in cases if all(name in s for s in sides)]
    medians = (median(each["value"] for each in arm) for arm in zip(*known, strict=True))
    figures = " → ".join(quantity(each, IMPORT_TIME.unit) for each in medians)
    return f"import time: {figures}" if known else ""
