"""A CSV table, as a script writes it or as a spreadsheet saves it again."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from unicodedata import normalize

from torchrig.errors import InputError
from torchrig.results.decoding import MAX_LINES
from torchrig.results.foreign.decimals import decimal_mark
from torchrig.results.foreign.units import nanoseconds

_DELIMITERS = ",;\t|"
_TITLE_LINES = 50

Record = tuple[int, dict[str, str]]  # a line's number, and its cells by column


@dataclass(frozen=True)
class Table:
    """Columns are named in lower case, with spaces between the words."""

    text: str
    start: int  # the header's line
    delimiter: str
    columns: list[str]
    units: dict[str, str]  # those that the header gives in brackets

    def require_once(self, *columns: str) -> None:
        for name in columns:
            if self.columns.count(name) > 1:
                raise InputError(f"line {self.start} has the column {name!r} twice.")

    def require_time_unit(self, column: str) -> None:
        if (unit := self.units.get(column)) and not nanoseconds(unit):
            raise InputError(
                f"line {self.start} gives times in {unit!r}, which is no unit of time."
            )

    def decimal_mark(self, records: Sequence[Record], columns: Collection[str]) -> str:
        cells = [(line, record[name]) for line, record in records for name in columns]
        return decimal_mark(cells, "." if self.delimiter == "," else None)

    def records(self, name: str, figure: str, word: str) -> Iterator[Record]:
        """The rows that have a `name`. Each must reach the column `figure`, known as `word`."""
        if max(self.text.count("\n"), self.text.count("\r")) > MAX_LINES:
            raise InputError(f"it has more than {MAX_LINES:,} lines, which is the limit.")
        lines = islice(io.StringIO(self.text, newline=""), self.start, None)
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        columns = self.columns
        try:
            for row in reader:
                line, cells = self.start + reader.line_num, [cell.strip() for cell in row]
                record = dict(zip(columns, cells + [""] * len(columns), strict=False))
                if not any(cells) or _column(record[figure])[0] == figure:
                    continue
                if not record[name] and not re.search(r"\d|^(pass|fail)", record[figure]):
                    continue  # a note under the table
                if any(cells[len(columns) :]) or record.get(""):
                    raise InputError(
                        f"line {line} has more cells than the header has names. "
                        f"Put quotes around any value that holds {self.delimiter!r}."
                    )
                if not record[name]:
                    raise InputError(
                        f"line {line} has a {word} but no case name. Name or remove it."
                    )
                if len(cells) <= columns.index(figure):
                    raise InputError(f"line {line} ends before its {word}. Complete or remove it.")
                yield line, record
        except csv.Error as error:
            line = self.start + reader.line_num
            raise InputError(f"line {line} is not valid CSV: {error}.") from error


def find_table(text: str, is_header: Callable[[set[str]], bool]) -> Table | None:
    head = io.StringIO(text[: csv.field_size_limit()], newline="")
    for number, line in enumerate(islice(head, _TITLE_LINES), 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            found = [_column(cell) for cell in cells]
            if is_header({name for name, _ in found}):
                units = {name: unit for name, unit in found if unit}
                return Table(text, number, delimiter, [name for name, _ in found], units)
    return None


def _column(title: str) -> tuple[str, str]:
    """A column's name in our spelling, and the unit in brackets after it."""
    name, _, unit = normalize("NFKC", title).strip().partition("(")
    return " ".join(re.findall(r"[a-z0-9]+", name.lower())), unit.removesuffix(")").strip()
