"""The terminal report: the answer and then what changed, in 80 columns."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import click
from rich.cells import cell_len, chop_cells

from torchrig.report import notes
from torchrig.report.answer import Answer, answers
from torchrig.report.conformance import Changed, sections
from torchrig.report.cost_tables import cost_tables
from torchrig.report.differences import differences
from torchrig.report.explanations import explanation_tables
from torchrig.report.figures import ratio
from torchrig.report.findings import MARKS, MISMATCHED, WARNED, find
from torchrig.report.outline import Entry, Listing, Table, outline, trend_tables
from torchrig.report.summary import Group, summarise
from torchrig.report.text import counted, unquoted, visible_lines
from torchrig.results.document import Result
from torchrig.results.text import visible
from torchrig.results.trend import trends

WIDTH = 80

# Rows of one outcome, shared among the pairs of arms. A usual run stays under both.
_ROWS = 120
_QUIET_ROWS = 40
_FEWEST_ROWS = 5
_COST_ROWS = 10
_NOTES = 12
_SUBJECTS = 4
_REASON_LINES = 6
_SCRIPTS, _SCRIPT_LINES = 3, 16

_COLOURS = {
    "pass": "green",
    "fail": "red",
    "inconclusive": "yellow",
    "slower": "red",
    "larger": "red",
    "faster": "green",
    "smaller": "green",
    "mismatched": "magenta",
    "failed": "red",
    "warned": "yellow",
    "undecided": "yellow",
    "unchecked": "yellow",
    "unpaired": "cyan",
    "missing": "yellow",
}


def render(result: Result, colour: bool = False) -> str:
    groups = summarise(find(result))
    limit, quiet_limit = (
        max(_FEWEST_ROWS, rows // max(1, len(groups))) for rows in (_ROWS, _QUIET_ROWS)
    )
    blocks = [*answer_blocks(result), *map(_summary, groups)]
    blocks.append(_notes(notes.alerts(result), "yellow"))
    blocks += [_conformance(*each, limit) for each in sections(result)]
    for group in groups:
        if len(groups) > 1:
            blocks.append(_rule(group.title))
        parts = outline(group, limit, quiet_limit)
        tables = [part for part in parts if isinstance(part, Table)]
        blocks += [
            _table(part, _widths([e for e in tables if e.columns[-1] == part.columns[-1]]))
            if isinstance(part, Table)
            else _listing(part)
            for part in parts
        ]
        blocks += [_table(t, _widths([t])) for t in cost_tables(result, group, _COST_ROWS)]
    blocks += [_table(table, _widths([table])) for table in explanation_tables(result)]
    if tables := trend_tables(trends(result), _QUIET_ROWS):
        blocks += [_rule("trends"), *(_table(table, _widths(tables)) for table in tables)]
    blocks += [_warnings(result), _differences(result)]
    blocks.append(_dim(_wrap(" · ".join(notes.circumstances(result)))))
    text = "\n\n".join(filter(None, map("\n".join, blocks))) + "\n"
    return text if colour else click.unstyle(text)


def answer_blocks(result: Result) -> list[Iterator[str]]:
    """Every candidate's sentence, and then the findings of each."""
    found = answers(result)
    sentences = (
        line
        for each in found
        for line in _bold(_wrap(unquoted(each.sentence), "", "  "), each.outcome or "")
    )
    if len(found) == 1:
        return [chain(sentences, _evidence(found[0]))]
    return [
        sentences,
        *(chain(_bold(_wrap(unquoted(e.title))), _evidence(e)) for e in found if e.outcome),
    ]


def _evidence(answer: Answer) -> Iterator[str]:
    if answer.tally:
        yield from _wrap(unquoted(answer.tally))
    for each in answer.named:
        mark = MARKS[each.outcome]
        first, *rest = _wrap(unquoted(each.text), f"  {mark} ", "    ")
        yield from [first.replace(mark, click.style(mark, _COLOURS.get(each.outcome)), 1), *rest]
    if answer.more:
        yield from _dim([f"  {answer.rest}"])
    for text in answer.closing:
        yield from _wrap(text)


def _wrap(text: str, first: str = "", rest: str | None = None) -> Iterator[str]:
    """Break at spaces where there are any. Widths are in cells: some characters take two."""
    rest = first if rest is None else rest
    room = WIDTH - max(len(first), len(rest))
    line, lead = None, first
    for word in text.split(" "):
        for index, piece in enumerate(chop_cells(word, room) or [""]):
            if line is None:
                line = piece
            elif not index and cell_len(line) + 1 + cell_len(piece) <= room:
                line += f" {piece}"
            else:
                yield (lead + line).rstrip()
                line, lead = piece, rest
    yield (lead + (line or "")).rstrip()


def _fold(case: str) -> list[str]:
    """Break anywhere, and drop nothing of an id."""
    if cell_len(case) <= WIDTH - 2:
        return [f"  {case}"]
    first, *rest = chop_cells(case, WIDTH - 4)
    return [f"  {first}", *(f"    {piece}" for piece in rest)]


def _dim(lines: Iterable[str]) -> Iterator[str]:
    return (click.style(line, dim=True) for line in lines)


def _bold(lines: Iterable[str], outcome: str = "") -> Iterator[str]:
    return (click.style(line, bold=True, fg=_COLOURS.get(outcome)) for line in lines)


def _rule(title: str) -> Iterator[str]:
    *lines, last = _wrap(title, "── ", "   ")
    yield from _bold([*lines, f"{last} {'─' * (WIDTH - cell_len(last) - 1)}".rstrip()])


def _summary(group: Group) -> Iterator[str]:
    yield from _bold(_wrap(group.title))
    line = ""
    for outcome, count in group.counts.items():
        words = f"  {MARKS[outcome]} {count:,} {outcome}"
        if cell_len(click.unstyle(line) + words) > WIDTH:
            yield line
            line = ""
        line += click.style(words, fg=_COLOURS.get(outcome))
    if line:
        yield line
    for text in group.checked:
        yield from _wrap(text, "  ", "    ")
    for mean in group.means:
        text = f"geometric mean of {mean.kind.name}: {ratio(mean.ratio, 3)} {mean.scope}"
        yield from _wrap(text, "  ", "    ")


def _widths(tables: Iterable[Table]) -> list[int]:
    """One set for several tables, counted from the right, so that their columns line up."""
    widths: dict[int, int] = {}
    for table in tables:
        for cells in (table.columns, *(row.cells for row in table.rows)):
            for place, cell in enumerate(reversed(cells)):
                widths[place] = max(widths.get(place, 0), cell_len(cell))
    return list(widths.values())


def _aligned(cells: Sequence[str], widths: Sequence[int]) -> list[str]:
    fitted = zip(cells, reversed(widths[: len(cells)]), strict=True)
    return [" " * (2 + width - cell_len(cell)) + cell for cell, width in fitted]


def _beside(lines: list[str], cells: list[str]) -> Iterator[str]:
    """Put `cells` at the right edge: on the last line if they fit there, otherwise under it."""
    figures = "".join(cells)
    room = WIDTH - cell_len(click.unstyle(figures))
    gap = room - cell_len(click.unstyle(lines[-1]))
    if gap >= 0:
        yield from [*lines[:-1], lines[-1] + " " * gap + figures]
    elif room >= 0:
        yield from [*lines, " " * room + figures]
    else:
        yield from lines
        yield from _wrap("  ".join(click.unstyle(cell).strip() for cell in cells), "    ")


def _heading(outcome: str, subject: str = "") -> list[str]:
    if outcome not in MARKS:
        return list(_bold(_wrap(subject)))
    title = f"{outcome}: {subject}" if subject else outcome
    return list(_bold(_wrap(title, f"{MARKS[outcome]} ", "  "), outcome))


def _table(table: Table, widths: Sequence[int]) -> Iterator[str]:
    columns = list(_dim(_aligned(table.columns, widths)))
    yield from _beside(_heading(table.outcome, table.subject), columns)
    if table.lead:
        yield from _wrap(table.lead, "  ")
    for row in table.rows:
        cells = [
            click.style(cell, fg=_COLOURS.get(table.outcome)) if column == "ratio" else cell
            for column, cell in zip(table.columns, _aligned(row.cells, widths), strict=True)
        ]
        yield from map(str.rstrip, _beside(_fold(row.case), cells))
        if row.remark:
            yield from _dim(_wrap(row.remark, "    "))
    yield from _left_out(table.left_out)
    if table.footnote:
        yield from _dim([table.footnote.rjust(WIDTH)])


def _left_out(count: int) -> Iterator[str]:
    if count:
        yield from _dim([f"  … and {count:,} more; --format html or csv has them all"])


def _listing(listing: Listing) -> Iterator[str]:
    yield from _bold([f"{MARKS[listing.outcome]} {listing.title}"], listing.outcome)
    for entry in listing.entries:
        if listing.outcome == WARNED:
            yield from _reason(entry, "  ")
            names = ", ".join(case + f" ({when})" * bool(when) for case, when in entry.cases)
            rest = f" and {entry.more_cases:,} more" * bool(entry.more_cases)
            yield from _dim(_wrap(f"{counted(entry.count, 'case')}: {names}{rest}", "    "))
            continue
        for case, figure in entry.cases:
            yield from _beside(_fold(case), [f"  {figure}"]) if figure else _fold(case)
        if entry.more_cases:
            yield f"  … and {entry.more_cases:,} more"
        yield from _reason(entry, "    ")
        for line in entry.traceback:
            pieces = chop_cells(line, WIDTH - 6)[:_REASON_LINES]
            yield from _dim(f"    │ {piece}".rstrip() for piece in pieces)
    yield from _left_out(listing.left_out)


def _conformance(title: str, operators: Sequence[Changed], limit: int) -> Iterator[str]:
    """The first findings come with their scripts, whose lines stay whole so that they paste."""
    yield from _bold(_wrap(visible(title), f"{MARKS[MISMATCHED]} ", "  "), MISMATCHED)
    scripts = _SCRIPTS
    for operator in operators[:limit]:
        yield from _wrap(visible(operator.case + f" ({operator.use})" * bool(operator.use)), "  ")
        for each in operator.harms:
            yield from _wrap(visible(f"{each['reading']}: {each['text']}"), "    ", "      ")
            lines = visible_lines(each["script"])
            if scripts and len(lines) <= _SCRIPT_LINES:
                scripts -= 1
                yield from _dim(f"        {line}".rstrip() for line in lines if line)
        if operator.speed:
            yield from _wrap(visible(f"speed: {operator.speed}."), "    ", "      ")
    yield from _left_out(len(operators[limit:]))
    yield from _dim(_wrap("The page has a script in plain torch for every finding.", "  "))


def _reason(entry: Entry, indent: str) -> list[str]:
    first, *others = entry.reason or [""]
    told = [f"{entry.what}: {first}" if first else entry.what, *others]
    lines = [line for text in told for line in _wrap(text, indent, f"{indent}  ")]
    return lines if len(lines) <= _REASON_LINES else [*lines[:_REASON_LINES], f"{indent}  …"]


def _notes(found: Sequence[notes.Note], colour: str | None = None) -> Iterator[str]:
    for note in found:
        yield from (click.style(line, fg=colour) for line in _wrap(note.text, "! ", "  "))
        subjects, rest = note.named(_SUBJECTS)
        if subjects:
            yield from _dim(_wrap(", ".join(subjects) + rest, "    "))


def _warnings(result: Result) -> Iterator[str]:
    if found := notes.warnings(result):
        yield from _bold(["warnings"])
        yield from _notes(found[:_NOTES])
        yield from _left_out(len(found[_NOTES:]))


def _differences(result: Result) -> Iterator[str]:
    if not (found := differences(result)):
        return
    labels = [visible(each["label"]) for each in result["environments"]]
    between = " → " if len(labels) == 2 else " | "
    yield from _bold(_wrap(f"what differs: {between.join(labels)}", "", "  "))
    shown = found[:_NOTES]
    width = min(WIDTH // 3, max(len(each.name) for each in shown))
    for each in shown:
        text = f"{each.name:<{width}}  {between.join(each.values)}"
        yield from _wrap(text, "  ", "    ")
    if rest := len(found) - len(shown):
        yield from _dim([f"  … and {rest:,} more; --format html has them all"])
