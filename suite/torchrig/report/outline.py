"""The tables and lists of a text report, in order and cut to length, for any markup."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from torchrig.report.checks import gathered
from torchrig.report.figures import interval_of, quantity, ratio, ratio_interval, value_of
from torchrig.report.findings import MARKS, MISMATCHED, NOTED, WARNED, Finding
from torchrig.report.summary import Group, Kind
from torchrig.report.text import visible_lines
from torchrig.results.document import TIME
from torchrig.results.text import visible
from torchrig.results.trend import Point, Trend

TRACEBACK_LINES = 4  # the failing call and the error; the page has the rest

_WARNED_CASES = 3  # a warning is one finding, and these are examples; the page has the rest

_TITLES = {WARNED: "new warnings"}

_BARS = "▁▂▃▄▅▆▇█"
_MOST_BARS = 16
_LEAST_SPAN = math.log(1.25)  # or a flat history's noise would fill the height


@dataclass(frozen=True)
class Row:
    case: str
    cells: tuple[str, ...]
    remark: str = ""


@dataclass(frozen=True)
class Table:
    outcome: str
    subject: str
    columns: tuple[str, ...]
    rows: list[Row]
    left_out: int
    footnote: str = ""
    heading: str = "case"
    lead: str = ""  # a line before the rows


@dataclass(frozen=True)
class Entry:
    """Cases with the same thing to say, each with its figure if one side alone has one."""

    cases: list[tuple[str, str]]
    more_cases: int
    what: str
    reason: list[str]
    traceback: list[str]

    @property
    def count(self) -> int:
        return len(self.cases) + self.more_cases


@dataclass(frozen=True)
class Listing:
    outcome: str
    entries: list[Entry]
    left_out: int

    @property
    def title(self) -> str:
        return _TITLES.get(self.outcome, self.outcome)


def outline(group: Group, limit: int, quiet_limit: int) -> list[Table | Listing]:
    """Harm comes first. `quiet_limit` cuts the lists of what did not change."""
    by_outcome: dict[str, list[Finding]] = defaultdict(list)
    for finding in group.findings:
        if finding.problems or not finding.is_check:
            by_outcome[finding.outcome].append(finding)
    checked = check_listings(group, limit, quiet_limit)
    parts: list[Table | Listing] = []
    for outcome in MARKS:
        if outcome in checked:
            parts.append(checked[outcome])
        if not (findings := by_outcome[outcome]):
            continue
        if findings[0].problems:
            parts.append(_problems(outcome, findings, limit))
            continue
        kinds: dict[Kind, list[Finding]] = defaultdict(list)
        for finding in sorted(findings, key=lambda each: each.screened):
            kinds[Kind.of(finding)].append(finding)
        most = max(1, (quiet_limit if outcome == "same" else limit) // len(kinds))
        parts += [_table(outcome, kind, members, most) for kind, members in kinds.items()]
    return parts


def _table(outcome: str, kind: Kind, findings: list[Finding], limit: int) -> Table:
    left_out = max(0, len(findings) - limit)
    if outcome != "same" or left_out:
        findings = sorted(findings, key=lambda each: each.prominence)
    shown = findings[:limit]
    if outcome == "measured":
        columns = {TIME if kind.name == TIME else "value": [value_of(each.after) for each in shown]}
        if any(intervals := [interval_of(each.after) for each in shown]):
            columns["95% interval"] = intervals
        if any(rates := [_rate(each) for each in shown]):
            columns["rate"] = rates
    else:
        columns = {
            "before": [each.figures[0] for each in shown],
            "after": [each.figures[1] for each in shown],
            "ratio": [ratio(each.shown_ratio) for each in shown],
            "95% CI" + "*" * (not kind.paired): [ratio_interval(*each.interval) for each in shown],
        }
        if all(each.floored for each in shown):
            columns = {title: columns[title] for title in ("before", "after")}
        if outcome == "same":
            del columns["before"]  # it says nothing new, and the longest table's ids need the room
    for title in dict.fromkeys(title for each in shown for title in each.beside):
        if any(
            briefs := [each.beside[title].brief if title in each.beside else "" for each in shown]
        ):
            columns[title] = briefs
    rows = [
        Row(visible(each.case), tuple(cells), visible(each.remark))
        for each, *cells in zip(shown, *columns.values(), strict=True)
    ]
    subject = "" if kind.name == TIME else kind.name
    footnote = "" if kind.paired else "* leaves out the drift between runs"
    return Table(outcome, subject, tuple(columns), rows, left_out, footnote)


def _rate(finding: Finding) -> str:
    """There is room for one. A step that declares its bytes is bound by them, not by its FLOPs."""
    rates = finding.rates or {}
    unit = "B/s" if "B/s" in rates else next(iter(rates), None)
    return quantity(rates[unit], unit) if unit else ""


def check_listings(group: Group, limit: int, quiet_limit: int) -> dict[str, Listing]:
    """By outcome. Each text is told once, with its cases."""
    found = gathered(group.findings)
    listings = {}
    for outcome in filter(found.__contains__, MARKS):
        alike = found[outcome]
        most_texts = quiet_limit if outcome == NOTED else limit
        most = max(1, (limit if outcome == MISMATCHED else quiet_limit) // len(alike))
        if outcome == WARNED:
            most = _WARNED_CASES
        entries = [
            Entry(
                [(visible(case), during) for case, during in list(cases.items())[:most]],
                max(0, len(cases) - most),
                visible(each.what),
                visible_lines(each.text) if each.text else [],
                [],
            )
            for each, cases in alike[:most_texts]
        ]
        left_out = sum(len(cases) for _, cases in alike[most_texts:])
        listings[outcome] = Listing(outcome, entries, left_out)
    return listings


def _problems(outcome: str, findings: list[Finding], limit: int) -> Listing:
    alike: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    figures: dict[str, str] = {}
    for each in sorted(findings, key=lambda each: each.fails_in_baseline):
        if outcome == "missing" and bool(each.before) != bool(each.after):
            figure = f"{visible(each.metric)} {value_of(each.before or each.after)}"
            figures.setdefault(each.case, figure)
        for problem in each.problems:
            alike[each.describe(problem), problem.reason][each.case] = problem.traceback
    entries = []
    most_cases = max(1, limit // len(alike))
    for (what, reason), cases in list(alike.items())[:limit]:
        traceback = next(iter(cases.values()))
        entries.append(
            Entry(
                [(visible(case), figures.get(case, "")) for case in list(cases)[:most_cases]],
                max(0, len(cases) - most_cases),
                visible(what),
                visible_lines(reason) if reason else [],
                visible_lines(traceback)[-TRACEBACK_LINES:] if traceback else [],
            )
        )
    return Listing(outcome, entries, sum(map(len, list(alike.values())[limit:])))


def trend_tables(trends: Sequence[Trend], limit: int) -> list[Table]:
    """A table for each stretch of history, with the cases that moved furthest first."""
    stretches: dict[str, list[Trend]] = defaultdict(list)
    for trend in trends:
        first, last = (trend.points[index].at for index in (0, -1))
        if trend.axis == "date":
            first, last = first[:10], last[:10]
        stretches[visible(f"{trend.series} {first} to {last}".strip())].append(trend)
    tables = []
    most = max(1, limit // max(1, len(stretches)))
    for subject, members in stretches.items():
        members.sort(key=lambda trend: -abs(math.log(trend.points[-1].relative)))
        rows = [
            Row(
                visible(trend.case),
                (
                    _bars(trend.points),
                    ratio(trend.points[-1].relative),
                    "paired" if all(point.paired for point in trend.points) else "unpaired",
                ),
            )
            for trend in members[:most]
        ]
        columns = (TIME, "ratio", "steps")
        tables.append(Table("trend", subject, columns, rows, len(members) - len(rows)))
    return tables


def _bars(points: Sequence[Point]) -> str:
    count = min(len(points), _MOST_BARS)
    picked = [points[round(i * (len(points) - 1) / (count - 1))] for i in range(count)]
    logs = [math.log(point.relative) for point in picked]
    span = max(max(logs) - min(logs), _LEAST_SPAN)
    return "".join(_BARS[round((log - min(logs)) / span * (len(_BARS) - 1))] for log in logs)
