"""The journal: a line for each case and round, written as it ends, from which a run resumes."""

import fcntl
import json
from pathlib import Path
from types import TracebackType
from typing import Any, TypedDict

from torchrig.atomic import atomic_path
from torchrig.errors import InputError, MeasureError, is_full
from torchrig.measure.run_state import Entry, RunState
from torchrig.measure.signals import uninterrupted
from torchrig.results.document import RunRound

VERSION = 1


class Header(TypedDict):
    """`plan` and `environments` are hashes: a run goes on only under the same ones."""

    journal: int
    run: str
    started: str
    seed: int
    plan: str
    environments: str


def read_header(path: Path) -> Header:
    try:
        with path.open("rb") as stream:
            header: Header = json.loads(stream.readline())
        known = header["journal"] == VERSION and header.keys() == Header.__annotations__.keys()
    except OSError as error:
        raise InputError(
            f"There is nothing to resume: {path}: {error.strerror}. "
            "If that run had not begun to measure, leave out --resume."
        ) from error
    except (ValueError, TypeError, KeyError):
        known = False
    if not known:
        raise InputError(f"{path} is not a journal that this torchrig can resume. Use a new --out.")
    return header


def replay(data: bytes, path: Path, run_state: RunState) -> int:
    """Enter the whole lines after the header, and return where they end: the last may be torn."""
    whole, newline, _torn = data.rpartition(b"\n")
    for number, line in enumerate(whole.split(b"\n")[1:], start=2):
        try:
            record = json.loads(line)
            if "entry" in record:
                run_state.enter(record["entry"])
            else:
                run_state.rounds.append(record["summary"])
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise InputError(f"{path}, line {number}: the journal is damaged.") from error
    return len(whole + newline)


class Journal:
    """Everything reaches the run state through here, so a replay gives the same state."""

    def __init__(self, path: Path, header: Header, run_state: RunState, resume: bool) -> None:
        self._path, self._run_state = path, run_state
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not resume:
                _begin(path, header)
            self._stream = path.open("r+b", buffering=0)
        except OSError as error:
            if is_full(error):
                raise
            raise InputError(
                f"Can't write {path}: {error.strerror}. Choose another --out."
            ) from error
        try:
            fcntl.flock(self._stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._stream.truncate(self._stream.seek(replay(self._stream.read(), path, run_state)))
        except BlockingIOError as error:
            self._stream.close()
            raise InputError(f"Another torchrig is writing {path}.") from error
        except BaseException:
            self._stream.close()
            raise

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, _kind: object, _error: object, _trace: TracebackType | None) -> None:
        self._stream.close()

    def add_entry(self, entry: Entry) -> None:
        with uninterrupted():
            self._write({"entry": entry})
            self._run_state.enter(entry)

    def add_round(self, summary: RunRound) -> None:
        self._write({"summary": summary})
        self._run_state.rounds.append(summary)

    def _write(self, record: Any) -> None:
        data = _line(record)
        try:
            while data:
                data = data[self._stream.write(data) :]
        except OSError as error:
            raise MeasureError(
                f"Can't write {self._path}: {error.strerror}. Make room, then add --resume."
            ) from error


def _begin(path: Path, header: Header) -> None:
    """A journal that a kill left without its header could be neither resumed nor begun again."""
    with atomic_path(path, replace=False) as partial:  # another run may have begun here meanwhile
        partial.write_bytes(_line(header))


def _line(record: Any) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"
