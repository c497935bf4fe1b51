"""What the page's script draws from. Figures are worded here, so every format agrees on them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from torchrig.metrics.every_round import PER_TOKEN
from torchrig.metrics.registry import METRICS, OUTPUTS, SUSTAINED
from torchrig.report import charts, notes
from torchrig.report.checks import Statement, difference_cells, gathered, statements
from torchrig.report.commands import Commands
from torchrig.report.cost_figures import written
from torchrig.report.curves import curves_of
from torchrig.report.figures import interval_of, quantity, ratio, ratio_interval, scale, value_of
from torchrig.report.findings import (
    MARKS,
    MISMATCHED,
    PASSED,
    UNCHECKED,
    WARNED,
    Finding,
    agreement,
    find,
)
from torchrig.report.page_conformance import operators
from torchrig.report.rates import rates, tokens_a_second
from torchrig.report.summary import Group, Kind, counted_under, summarise
from torchrig.report.sustained import sustained_run
from torchrig.report.text import visible_lines
from torchrig.results.document import (
    FAILURES,
    Case,
    Comparison,
    Measurement,
    Metric,
    Result,
    step_time,
)
from torchrig.results.releases import Pair, lacking_comparisons, neighbours
from torchrig.results.text import visible

DECIMALS = 3

_CONDITIONS = ("threads", "allocator", "timing", "turns", "host")


def page_data(result: Result, recorded: Sequence[Group]) -> dict[str, Any]:
    steps = neighbours(result)
    derived = _derived(result, steps)
    groups = [*recorded, *derived]
    pairs = {(group.baseline, group.arm): index for index, group in enumerate(groups)}
    places = {case["id"]: index for index, case in enumerate(result["cases"])}
    margins, commands = notes.margins(result), Commands(result)
    ranks = sorted({each.prominence for group in groups for each in group.findings})
    orders = {prominence: order for order, prominence in enumerate(ranks)}
    differing = defaultdict(list)
    for each in (row for row in result["comparisons"] if "differences" in row):
        differing[each["case"]].append(each)
    return {
        "marks": MARKS,
        "arms": [visible(arm["label"]) for arm in result["arms"]],
        "groups": [
            {
                "title": group.title,
                "arm": visible(group.arm),
                "baseline": group.baseline and visible(group.baseline),
                "margin": margins.get(group.arm),
                "derived": index >= len(recorded),
                "counts": group.counts,
                "means": [(m.kind.name, ratio(m.ratio, DECIMALS), m.scope) for m in group.means],
            }
            for index, group in enumerate(groups)
        ],
        "steps": [pairs[pair] for pair in steps if pair in pairs],
        "conformance": operators(result, [each for group in recorded for each in group.findings]),
        "statements": [
            {"outcome": outcome, "what": visible(each.what), "text": _lines(each.text)}
            | {"group": index, "cases": [(places[case], when) for case, when in cases.items()]}
            for index, group in enumerate(recorded)
            for outcome, found in _statements(group).items()
            for each, cases in found
        ],
        "findings": [
            _finding(finding, places[finding.case], index, counted)
            | {"order": orders[finding.prominence]}
            for index, group in enumerate(groups)
            for finding, counted in zip(group.findings, counted_under(group.findings), strict=True)
        ],
        "cases": [_case(case, commands, differing[case["id"]]) for case in result["cases"]],
        "charts": {
            "scaling": charts.scaling(result),
            "throughput": charts.throughput(result),
            "trend": charts.history(result),
        },
    }


def _derived(result: Result, steps: Sequence[Pair]) -> list[Group]:
    """The steps between releases that the result has no comparisons for."""
    if not (rows := lacking_comparisons(result, steps)):
        return []
    return summarise([each for each in find({**result, "comparisons": rows}) if each.comparison])


def _statements(group: Group) -> dict[str, list[tuple[Statement, dict[str, str]]]]:
    """What changed in an operator is told under Conformance."""
    others = gathered([each for each in group.findings if not _has_changes(each)])
    return others | {WARNED: gathered(group.findings).get(WARNED, [])}


def _has_changes(finding: Finding) -> bool:
    return any("findings" in row for row in finding.checks.values())


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    """Most fields are empty in most rows, and the page is smaller without them."""
    return {name: value for name, value in fields.items() if value not in (None, "", [])}


def remark(finding: Finding) -> str:
    """One line on why a finding is not plainly a ratio and a verdict."""
    parts = []
    for problem in finding.problems:
        what, reason = finding.describe(problem), visible_lines(problem.reason)[0]
        parts.append(f"{what}: {reason}" if reason else what)
    for each in statements(finding):
        if each.outcome in (MISMATCHED, UNCHECKED):
            parts.append(f"{each.what}: {visible_lines(each.text)[0]}".removesuffix(": "))
    return visible("; ".join(filter(None, [*parts, finding.remark])))


def _finding(finding: Finding, case: int, group: int, counted: list[str]) -> dict[str, Any]:
    kind, outputs, (low, high) = Kind.of(finding), finding.outputs, finding.interval
    check = finding.checks.get(OUTPUTS.name)
    interval = ratio_interval(low, high, DECIMALS) if finding.comparison else ""
    if interval and not kind.paired:
        interval += ", drift left out"
    return _present(
        {
            "case": case,
            "group": group,
            "metric": visible(finding.metric),
            "kind": kind.name if finding.status == "ok" else None,
            "better": finding.better,
            "outcome": finding.outcome,
            "outcomes": finding.outcomes,
            "counted": counted,
            "baselineFault": finding.comparison and _fault(finding.comparison["baseline_status"]),
            "before": _figure(finding.metric, finding.before),
            "after": _figure(finding.metric, finding.after),
            "own": written(finding.metric, finding.own),
            "sustained": _is_sustained(finding) or None,
            "ratio": finding.shown_ratio,
            "low": low,
            "high": high,
            "ratioText": ratio(finding.shown_ratio, DECIMALS),
            "interval": interval if finding.comparison else interval_of(finding.after),
            "rounds": finding.comparison and (finding.comparison["rounds"] or None),
            "beside": {title: _column(each) for title, each in finding.beside.items()} or None,
            "remark": remark(finding),
            "agree": None if PASSED in finding.outcomes else outputs and outputs["agree"],
            "outputs": visible(agreement(outputs)) if outputs and outputs["agree"] else None,
            "statements": [
                (each.outcome, visible(f"{each.what} {each.during}".strip()), _lines(each.text))
                for each in statements(finding)
                if not _has_changes(finding)
            ],
            "closer": check and visible(check.get("closer") or ""),
            "differences": [
                [visible(cell) for cell in difference_cells(each)]
                for row in finding.checks.values()
                for each in row.get("differences", ())
            ],
        }
    )


def _lines(text: str) -> str:
    return "\n".join(visible_lines(text))


def _column(finding: Finding) -> tuple[float | None, str, str]:
    """What it sorts by, what it shows, and that in words."""
    key = finding.ratio if finding.comparison else finding.after["value"] if finding.after else None
    change = " to ".join(filter(None, map(value_of, (finding.before, finding.after))))
    change += f" (both {finding.negligible})" * bool(finding.negligible)
    return key, finding.brief, f"{Kind.of(finding).name}: {finding.outcome}, {change}"


def _fault(status: str) -> str | None:
    return None if status == "ok" else "failed" if status in FAILURES else status


def _figure(name: str, metric: Metric | None) -> tuple[float, str] | None:
    return (metric["value"], written(name, metric)) if metric else None


def _is_sustained(finding: Finding) -> bool:
    """Whether the plots of the sustained run show it."""
    rows = filter(None, (finding, finding.related))
    return any(each.screened and METRICS[each.metric] in SUSTAINED for each in rows)


def _case(case: Case, commands: Commands, differing: list[Comparison]) -> dict[str, Any]:
    rounds = [
        [(each["round"], step_time(each)) for each in side["rounds"]]
        for side in case["measurements"]
    ]
    divisor, unit = scale(max((time for side in rounds for _, time in side), default=0), "ns")
    about = [case.get("label"), case.get("sub_label"), case.get("description")]
    return _present(
        {
            "id": visible(case["id"]),
            "about": visible(" · ".join(filter(None, about))),
            "warnings": [visible(warning) for warning in case["warnings"]],
            "commands": commands.of(case),
            "unit": unit,
            "sustained": sustained_run(case),
            "curves": curves_of(case, differing),
            "arms": [
                _measurement(case, side, [(n, float(f"{t / divisor:.4g}")) for n, t in times])
                for side, times in zip(case["measurements"], rounds, strict=True)
            ],
        }
    )


def _measurement(case: Case, side: Measurement, rounds: list[tuple[int, float]]) -> dict[str, Any]:
    metrics = [
        (visible(name), written(name, metric), interval_of(metric))
        for name, metric in side["metrics"].items()
    ]
    metrics += [("throughput", quantity(r, unit), "") for unit, r in rates(case, side).items()]
    if speed := tokens_a_second(side["metrics"].get(PER_TOKEN.name)):
        metrics.append(("tokens a second", speed, ""))
    conditions = [f"{name} {side.get(name)}" for name in _CONDITIONS if name in side]
    if not side["metrics"]:
        conditions = [each for each in conditions if not each.startswith(("timing", "turns"))]
    if faults := [each["page_faults"] for each in side["rounds"] if "page_faults" in each]:
        conditions.append(f"page faults {sum(faults):,}")
    return _present(
        {
            "arm": visible(side["arm"]),
            "status": side["status"].replace("_", " "),
            "reason": _lines(side.get("reason", "")),
            "traceback": _lines(side.get("traceback", "")),
            "metrics": metrics,
            "conditions": visible(", ".join(conditions)),
            "rounds": rounds,
        }
    )
