"""Read and write result files. Nothing leaves here unless it is valid."""

import gzip
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from torchrig.atomic import atomic_path
from torchrig.errors import InputError, MeasureError
from torchrig.results.consistency import first_inconsistency, wild_number
from torchrig.results.decoding import json_values, read_text
from torchrig.results.document import FORMAT, FORMAT_VERSION, Result
from torchrig.results.migrations import migrated
from torchrig.results.styles import unstyled
from torchrig.results.text import visible
from torchrig.results.whole_numbers import restore_whole_numbers
from torchrig.schemas import first_violation

JOURNAL, RESULT, REPORT = "journal.jsonl", "result.json", "report.html"  # in a run's folder
INPUTS = "input-hashes.json"  # there too, if its cases read files
_OURS = re.compile(rf'\s*\{{.*?"format"\s*:\s*"{FORMAT}"', re.DOTALL)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put the file's name before the cause of any refusal."""
    try:
        yield
    except InputError as error:
        raise type(error)(visible(f"Can't read {path}: {error}")) from error
    except MemoryError as error:
        raise InputError(f"Can't read {path}: there is not enough memory for it.") from error


def as_result(values: list[Any]) -> Result:
    """Return a file's JSON as a result, or raise an error that names the place."""
    document = values[0]
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"it is not a torchrig result: its 'format' is not '{FORMAT}'.")
    if len(values) > 1:
        raise InputError("more JSON follows the result. Keep each result in its own file.")
    version = document.get("format_version")
    if isinstance(version, int | float) and version > FORMAT_VERSION:
        raise InputError(
            f"it has format version {version}, and this torchrig reads up to "
            f"{FORMAT_VERSION}. Upgrade torchrig."
        )
    result = cast(Result, document)
    fault = wild_number(result) or first_violation(result, "result")
    if not fault:
        restore_whole_numbers(result)
    if cause := fault or first_inconsistency(result):
        raise InputError(f"it is not a valid result: {cause}")
    return migrated(unstyled(result))


def read_result(path: Path) -> Result:
    with reading(path):
        return as_result(json_values(read_text(path)))


def write_result(result: Result, path: Path) -> None:
    violation = first_violation(result, "result")
    assert violation is None, violation
    write_whole(json.dumps(unstyled(result), separators=(",", ":"), allow_nan=False) + "\n", path)


def write_whole(text: str, path: Path) -> None:
    """Through a temporary name, so that a kill or a full disk leaves `path` as it was."""
    try:
        with atomic_path(path) as partial:
            partial.write_bytes(_encoded(text, path))
    except OSError as error:
        raise MeasureError(
            f"Can't write {path}: {error.strerror}. Make room, then add --resume."
        ) from error


def holds_result(path: Path) -> bool:
    """Whether `path` is a result, even one that is invalid or newer than this torchrig."""
    try:
        return path.is_file() and bool(_OURS.match(read_text(path)))
    except InputError:
        return False


def write_text(text: str, path: Path) -> None:
    """Write a report or an export."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_encoded(text, path))
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}.") from error


def _encoded(text: str, path: Path) -> bytes:
    return gzip.compress(text.encode(), mtime=0) if path.suffix == ".gz" else text.encode()
