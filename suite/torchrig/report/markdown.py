"""The Markdown report, which fits a pull-request comment."""

from collections.abc import Iterable, Iterator, Sequence

from torchrig.report import notes
from torchrig.report.answer import Answer, answers
from torchrig.report.conformance import sections
from torchrig.report.cost_tables import cost_tables
from torchrig.report.differences import Difference, differences
from torchrig.report.explanations import explanation_tables
from torchrig.report.figures import ratio
from torchrig.report.findings import MARKS, MISMATCHED, WARNED, find
from torchrig.report.markup import block, code, grid, prose
from torchrig.report.outline import Listing, Table, outline, trend_tables
from torchrig.report.summary import Group, summarise
from torchrig.report.text import counted, unquoted, visible_lines
from torchrig.results.document import Result
from torchrig.results.text import visible
from torchrig.results.trend import trends

MOST_BYTES = 60_000  # GitHub refuses a comment of over 65,536 characters; leave room for a preface

_ROW_LIMITS = (50, 20, 8, 3)  # tried in turn, until the report fits
_SUBJECTS = 4
_FOLDED = ("same", "unsupported")
_CUT = "_Cut to fit a comment. The HTML and CSV reports have everything._"


def render(result: Result) -> str:
    groups = summarise(find(result))
    alerts = (f"> **Note:** {_note(each)}" for each in notes.alerts(result))
    opening = [*_answers(answers(result)), *_summary(groups), *alerts]
    history, warnings, differing = trends(result), notes.warnings(result), differences(result)
    closing = f"<sub>{' · '.join(map(prose, notes.circumstances(result)))}</sub>"
    for limit in _ROW_LIMITS:
        blocks = [
            *opening,
            *_conformance(result, limit),
            *_details(result, groups, limit),
            *operator_tables(result),
        ]
        for table in trend_tables(history, limit):
            blocks.append(_folded("Trend", f"{prose(table.subject)}\n\n{_table(table)}"))
        if warnings:
            items = [f"- {_note(note)}" for note in warnings[:limit]]
            blocks += ["**Warnings**", "\n".join(items) + _left_out(len(warnings) - limit)]
        if differing:
            blocks.append(_differences(result, differing, limit))
        text = "\n\n".join([*blocks, closing]) + "\n"
        if len(text.encode()) <= MOST_BYTES:
            return text
    return _cut(blocks)


def operator_tables(result: Result) -> list[str]:
    return [f"{prose(each.subject)}\n\n{_table(each)}" for each in explanation_tables(result)]


def _cut(blocks: Iterable[str]) -> str:
    """Whole blocks only, so that no table or fence is left open."""
    kept, room = [], MOST_BYTES - len(_CUT) - 1
    for each in blocks:
        room -= len(each.encode()) + 2
        if room < 0:
            break
        kept.append(each)
    return "\n\n".join([*kept, _CUT]) + "\n"


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _left_out(count: int) -> str:
    return f"\n\n… and {count:,} more in the HTML and CSV reports." if count > 0 else ""


def _title(group: Group) -> str:
    arms = [group.arm] if group.baseline is None else [group.arm, group.baseline]
    return " against ".join(code(visible(arm)) for arm in arms)


def _answers(found: Sequence[Answer]) -> Iterator[str]:
    for each in found:
        verdict = f" {each.outcome.upper()}." if each.outcome else ""
        yield unquoted(f"**{each.title}:{verdict}** {each.reason}", code)
    for each in (each for each in found if each.outcome):
        lead = f"{each.title}: " * (len(found) > 1)
        items = [f"- {MARKS[point.outcome]} {point.text}" for point in each.named]
        items += [f"- {each.rest}"] * bool(each.more)
        blocks = [(lead + each.tally).strip(), "\n".join(items), *each.closing]
        yield from (unquoted(text, code) for text in blocks if text)


def _summary(groups: Sequence[Group]) -> Iterator[str]:
    for group in groups:
        yield f"### {_title(group)}"
        counts = (f"{MARKS[name]} **{count:,} {name}**" for name, count in group.counts.items())
        if line := " · ".join(counts):
            yield line
        if checked := group.checked:
            yield " ".join(f"{text.capitalize()}." for text in checked)
        for mean in group.means:
            figure = f"**{ratio(mean.ratio, 3)}** {mean.scope}"
            yield f"Geometric mean of {prose(mean.kind.name)}: {figure}."


def _conformance(result: Result, limit: int) -> Iterator[str]:
    for title, operators in sections(result):
        yield f"**{MARKS[MISMATCHED]} {prose(visible(title))}**"
        for operator in operators[:limit]:
            harms = operator.harms
            items = [f"{each['reading'].capitalize()}: {each['text']}" for each in harms]
            items += [f"Speed: {operator.speed}."] * bool(operator.speed)
            use = f" ({prose(visible(operator.use))})" * bool(operator.use)
            yield code(visible(operator.case)) + use
            yield "\n".join(f"- {prose(visible(each))}" for each in items)
            scripts = (block(visible_lines(each["script"]), "python") for each in harms)
            yield _folded("Plain torch", "\n\n".join(scripts))
        yield from filter(None, [_left_out(len(operators) - limit).strip()])


def _details(result: Result, groups: Sequence[Group], limit: int) -> Iterator[str]:
    for group in groups:
        if len(groups) > 1:
            yield f"#### {_title(group)}"
        for part in outline(group, limit, limit):
            title = part.title if isinstance(part, Listing) else part.outcome
            heading = f"{MARKS[part.outcome]} {title.capitalize()}"
            if isinstance(part, Listing):
                body = _listing(part)
            else:
                body = f"{prose(part.subject)}\n\n{_table(part)}".lstrip()
            yield _folded(heading, body) if part.outcome in _FOLDED else f"**{heading}**\n\n{body}"
        for table in cost_tables(result, group, limit):
            lead = f"{table.lead.capitalize()}.\n\n" * bool(table.lead)
            yield _folded(table.subject.capitalize(), lead + _table(table))


def _table(table: Table) -> str:
    remarks = any(row.remark for row in table.rows)
    rows = (
        [code(row.case), *map(prose, row.cells), *[prose(row.remark)] * remarks]
        for row in table.rows
    )
    columns = [table.heading, *table.columns, *["remark"] * remarks]
    alignment = "l" + "r" * len(table.columns) + "l" * remarks
    footnote = f"\n\n\\{table.footnote}" if table.footnote else ""
    return grid(columns, alignment, rows) + footnote + _left_out(table.left_out)


def _listing(listing: Listing) -> str:
    items = []
    for entry in listing.entries:
        cases = ", ".join(
            code(case) + f" ({prose(figure)})" * bool(figure) for case, figure in entry.cases
        )
        more = f" and {entry.more_cases:,} more" if entry.more_cases else ""
        reason = f": {prose(entry.reason[0])}" if entry.reason else ""
        who, what = cases + more, prose(entry.what) + reason
        if listing.outcome == WARNED:
            items.append(f"- {what} — {counted(entry.count, 'case')}: {who}")
        else:
            items.append(f"- {who} — {what}")
        if lines := entry.traceback or entry.reason[1:]:
            items += [f"  {line}".rstrip() for line in block(lines, "text").split("\n")]
    return "\n".join(items) + _left_out(listing.left_out)


def _note(note: notes.Note) -> str:
    subjects, rest = note.named(_SUBJECTS)
    about = f" ({', '.join(map(code, subjects))}{rest})" if subjects else ""
    return prose(note.text) + about


def _differences(result: Result, found: Sequence[Difference], limit: int) -> str:
    labels = [code(visible(each["label"])) for each in result["environments"]]
    rows = ([each.kind, code(each.name), *map(code, each.values)] for each in found[:limit])
    table = grid(["kind", "name", *labels], "l" * (2 + len(labels)), rows)
    rest = f"\n\n… and {len(found) - limit:,} more in the HTML report." * (len(found) > limit)
    return _folded("What differs between the environments", table + rest)
