"""What a program printed: the numbers of its series, and the cause of its failure."""

from __future__ import annotations

import re
import signal
from collections.abc import Iterator, Mapping
from pathlib import Path

from torchrig.protocol import Curve, Failure, FailureStatus, Warned
from torchrig.worker.failures import NO_MEMORY
from torchrig.worker.programs.launching import MAIN, Ended
from torchrig.worker.programs.numerals import Number, first_number, resolutions

MOST_VALUES = 1_000_000  # of one series
_MOST_LINES, _LINE_KEPT = 20_000, 100  # those that are sent beside the values, and of each
_TAIL, _SHOWN = 1 << 16, 6000  # bytes that are searched for a cause, and characters shown
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_RANK = re.compile(r"^\[(rank|default)\d+\]: ?", re.MULTILINE)
_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n(?:[ \t].*\n|\n)+(\S.*)")
# What a launcher, or the other ranks, say when one has failed.
_CONSEQUENCE = re.compile(r"ChildFailedError|SignalException|by peer|Broken pipe")
_OF_LIBTORCH = re.compile(r"\[W[^\]]*\] Warning: (.*?)( \(function \S+\))?$")


def streams(logs: Path) -> list[str]:
    """The main one, and then the ranks in their order."""
    names = {path.stem for path in logs.glob("*.out")}
    return sorted(names, key=lambda name: (name != MAIN, len(name), name))


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", errors="replace") as file:  # a bar's \r ends a line too
        yield from (_COLOURS.sub("", line.rstrip("\n")) for line in file)


def curves(logs: Path, patterns: Mapping[str, str]) -> dict[str, dict[str, Curve]]:
    """By series, and then by the stream that printed it."""
    found: dict[str, dict[str, Curve]] = {}
    for name, pattern in patterns.items():
        every = {each: _curve(logs, each, name, re.compile(pattern)) for each in streams(logs)}
        found[name] = {stream: curve for stream, curve in every.items() if curve["text"]}
    return found


def _curve(logs: Path, stream: str, name: str, pattern: re.Pattern[str]) -> Curve:
    """If it has no values, its text is a line in which the pattern found no number."""
    numbers: list[Number] = []
    lines: list[str] = []
    other = ""
    for line in (each for end in ("out", "err") for each in _lines(logs / f"{stream}.{end}")):
        for match in pattern.finditer(line):
            text = next((each for each in match.groups() if each is not None), match[0])
            shown = line[max(0, match.end() - _LINE_KEPT) :].strip()[:_LINE_KEPT]
            if (number := first_number(text)) is None:
                other = other or shown
            elif len(numbers) == MOST_VALUES:
                raise ValueError(f"the series {name} has more than {MOST_VALUES:,} values")
            else:
                numbers.append(number)
                lines += [shown] * (len(lines) < _MOST_LINES)
    return {
        "values": [each.value for each in numbers],
        "resolutions": resolutions(numbers),
        "text": "\n".join(lines) or other,
    }


def libtorch_warnings(logs: Path) -> Iterator[Warned]:
    """Those that come from a thread without Python are only printed."""
    for stream in streams(logs):
        for line in _lines(logs / f"{stream}.err"):
            if found := _OF_LIBTORCH.search(line):
                yield {"category": "UserWarning", "text": found[1], "during": "step"}


def tracebacks(logs: Path) -> Iterator[Warned]:
    """A thread or a child may raise while the program goes on, and exits with 0."""
    for path in (logs / f"{stream}.{end}" for stream in streams(logs) for end in ("out", "err")):
        inside = False
        for line in (_RANK.sub("", each) for each in _lines(path)):
            if line == "Traceback (most recent call last):":
                inside = True
            elif inside and line[:1].strip():
                inside = False
                yield {"category": "Traceback", "text": line[:_SHOWN], "during": "step"}


def tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL))
        return _RANK.sub("", _COLOURS.sub("", file.read().decode(errors="replace")))


def failure_of(ended: Ended, logs: Path, most_seconds: float) -> Failure:
    status: FailureStatus = "failed"
    reason = f"exited with code {ended.code}"
    if ended.timed_out:
        status, reason = "timeout", f"no end after {most_seconds:g} s"
    elif ended.code < 0:
        status = "crashed"
        reason = f"ended by signal {-ended.code} ({signal.strsignal(-ended.code)})"
    cause, shown = _cause(logs)
    if ended.starved or (status == "failed" and NO_MEMORY.search(cause)):
        status = "out_of_memory"
    reason += f": {cause[:_SHOWN]}" * (bool(cause) and ended.code > 0)
    return {"status": status, "reason": reason, "traceback": shown[-_SHOWN:]}


def _cause(logs: Path) -> tuple[str, str]:
    """The line of the exception that came first in cause, and what was printed up to it."""
    texts = [
        tail(logs / f"{stream}.{end}") for stream in streams(logs)[::-1] for end in ("out", "err")
    ]
    raised = [found for text in texts for found in _TRACEBACK.finditer(text)]
    if first := [each for each in raised if not _CONSEQUENCE.search(each[1])] or raised:
        rest = first[-1].string[first[-1].end() :]
        message = rest.partition("\n\n")[0] if len(rest) < _SHOWN // 6 else ""
        return first[-1][1], (first[-1].string[: first[-1].end()] + message).strip()
    crashes = [text for text in texts if "Fatal Python error" in text]
    errors = texts[-1].strip()
    return errors.rpartition("\n")[2], "\n".join(crashes[-1:] or texts[-2:]).strip()
