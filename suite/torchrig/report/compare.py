"""Times laid out as `torch.utils.benchmark.Compare` does. Its tables have no verdicts."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median, quantiles

import click
from rich.cells import cell_len

from torchrig.report.figures import scale
from torchrig.report.findings import find
from torchrig.report.summary import summarise
from torchrig.report.terminal import answer_blocks
from torchrig.report.text import counted
from torchrig.results.checks import SAMPLED, sampled_arms, untimed_arms
from torchrig.results.document import TIME, Result
from torchrig.results.grid import Cell, cells
from torchrig.results.text import visible

_NOISY = 0.1  # of the median, for the interquartile range
_DIGITS = (2, 5)  # the fewest and the most
_UNKNOWN_SPREAD = 0.005  # gives three digits


def render(result: Result, colour: bool = False) -> str:
    tables: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells(result):
        tables[cell.place.label].append(cell)
    arms = [arm["label"] for arm in result["arms"]]
    text = "\n\n".join("\n".join(_table(label, each, arms)) for label, each in tables.items())
    answer = map("\n".join, answer_blocks(result))
    text = "\n\n".join(filter(None, [*answer, text, "\n".join(_checks(result))])) + "\n"
    return text if colour else click.unstyle(text)


def _checks(result: Result) -> Iterator[str]:
    """The tables have no place for outputs and warnings, so their counts follow."""
    untimed = untimed_arms(result)
    for group in summarise(find(result)):
        lines = group.checked
        if group.arm in untimed:
            lines += [f"{count:,} {outcome}" for outcome, count in group.counts.items()]
        if lines:
            yield from (group.title, *(f"  {line}" for line in lines))
    if sampled_arms(result):
        yield SAMPLED
    if untimed:
        yield "A check has no times to lay out. --format terminal names its cases."


def _table(label: str, members: Sequence[Cell], arms: Sequence[str]) -> Iterator[str]:
    divisor, unit = scale(min(filter(None, map(_value, members)), default=1), "ns")
    columns = list(dict.fromkeys(cell.place.description for cell in members))
    groups = {
        threads: _rows([c for c in members if c.place.threads == threads], columns, arms, divisor)
        for threads in sorted({cell.place.threads for cell in members})
    }
    yield from laid_out(label, columns, groups)
    yield from ("", f"Times are in {unit}.")
    if any(_spread(cell) > _NOISY for cell in members):
        yield "(! N%) marks a noisy cell: its interquartile range is N% of its median."


def laid_out(
    label: str, columns: Sequence[str], groups: Mapping[int, list[list[str]]]
) -> Iterator[str]:
    """`groups` has the rows of each count of threads."""
    header = ["", *map(visible, columns)]
    every = [header, *(row for rows in groups.values() for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*every, strict=True)]
    full = _width(_line(header, widths))
    yield f"[{f' {visible(label)} '.center(full - 2, '-')}]"
    yield _line(header, widths)
    for threads, rows in groups.items():
        yield f"{counted(threads, 'thread')}: ".ljust(full, "-")
        yield from (_line(row, widths).rstrip() for row in rows)


def _rows(
    group: Sequence[Cell], columns: Sequence[str], arms: Sequence[str], divisor: float
) -> list[list[str]]:
    shown = {cell.place: trimmed(cell, divisor) for cell in group if cell.times}
    figures: dict[str, set[float]] = defaultdict(set)
    for place, figure in shown.items():
        figures[place.description].add(float(figure))
    colours = {
        column: {min(values): "green", max(values): "red"}
        for column, values in figures.items()
        if len(values) > 1
    }
    texts: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for cell in sorted(group, key=lambda cell: arms.index(cell.place.arm)):
        place, status = cell.place, cell.measurement["status"]
        text = "no time" if status == "ok" else status.replace("_", " ")
        if place in shown:
            colour = colours.get(place.description, {}).get(float(shown[place]))
            mark = f"(! {spread:.0%}) " if (spread := _spread(cell)) > _NOISY else ""
            text = mark + click.style(shown[place], fg=colour)
        texts[place.arm, place.sub_label][place.description] = text
    rows, last = [], None
    room = max(_width(visible(arm)) for arm in arms) + len("()  ") if len(arms) > 1 else 0
    for (arm, sub_label), row in texts.items():
        lead = f"({visible(arm)})" if room and arm != last else ""
        name = lead + " " * (room - _width(lead)) + visible(sub_label)
        rows.append([name, *(row.get(column, "") for column in columns)])
        last = arm
    return rows


def _line(row: Sequence[str], widths: Sequence[int]) -> str:
    name, *figures = (
        (text, " " * (width - _width(text))) for text, width in zip(row, widths, strict=True)
    )
    return "  |  ".join(["  " + "".join(name), *(gap + text for text, gap in figures)])


def _width(text: str) -> int:
    return cell_len(click.unstyle(text))


def _value(cell: Cell) -> float | None:
    return cell.measurement["metrics"][TIME]["value"] if cell.times else None


def _spread(cell: Cell) -> float:
    if len(times := cell.times) < 2:
        return 0
    low, _, high = quantiles(times, method="inclusive")
    return (high - low) / median(times)


def trimmed(cell: Cell, divisor: float) -> str:
    """The last digit is about the first that the interval, or else the spread, leaves in doubt."""
    metric = cell.measurement["metrics"][TIME]
    doubt = (metric.get("high", 0) - metric.get("low", 0)) / 2 / metric["value"]
    wanted = math.ceil(-math.log10(doubt or _spread(cell) or _UNKNOWN_SPREAD))
    digits = min(max(wanted, _DIGITS[0]), _DIGITS[1])
    value = float(f"{metric['value'] / divisor:.{digits}g}")
    return f"{value:.{max(0, digits - 1 - math.floor(math.log10(value)))}f}"
