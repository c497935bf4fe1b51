"""What every reader gives: a file's figures, still in the file's own units."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, TypeVar

from torchrig.errors import InputError
from torchrig.results.consistency import LARGEST, SMALLEST
from torchrig.results.document import Scalar, Status
from torchrig.results.foreign.units import Better

_T = TypeVar("_T")
_KINDS: dict[type, str] = {str: "text", dict: "an object", list: "an array"}
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
_STATUSES: dict[Status, str] = {
    "out_of_memory": r"out.?of.?memory|\boom\b|memoryerror",
    "timeout": r"time.?out|timed out",
    "unsupported": r"not.?implemented|unsupported|not supported",
    "crashed": r"^crashed|segmentation fault",
    "missing": r"^(skip|missing|notexist|userinterrupted)",
}


@dataclass(frozen=True)
class Failure:
    status: Status
    reason: str

    @classmethod
    def of(cls, text: str) -> "Failure":
        """Another tool's error string."""
        known = (status for status, words in _STATUSES.items() if re.search(words, text.lower()))
        return cls(next(known, "failed"), text)

    @classmethod
    def skipped(cls, why: str = "") -> "Failure":
        """A case that said by itself that it can't run there."""
        return cls("unsupported", f"skipped: {why}" if why else "skipped")


@dataclass(frozen=True)
class Figure:
    value: float
    samples: tuple[float, ...] = ()
    interval: tuple[float, float] | None = None  # one that covers at least 95%


@dataclass(frozen=True)
class Reading:
    """One metric of one case. `params` join the id only where two cases share a name."""

    name: str
    metric: str
    unit: str
    outcome: Figure | Failure
    better: Better | None = None  # only where the file says
    workload: str | None = None
    params: Mapping[str, Scalar] = field(default_factory=dict)
    definition: Mapping[str, Scalar] = field(default_factory=dict)
    clock: str | None = None
    usually: Better | None = None  # the tool's own habit, for where nothing else gives a direction
    is_extra: bool = False  # with no direction it is left out, and the file is still read


@dataclass(frozen=True)
class Import:
    tool: str
    readings: list[Reading]
    version: str | None = None
    started: str | None = None
    torch: str | None = None
    python: str | None = None
    hardware: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    one_direction: bool = False  # whether the format gives a whole file the same direction


def outcome(value: Any, place: str) -> Figure | Failure:
    """A number, the mean of several, or the error that a tool wrote in a number's place."""
    if isinstance(value, list) and value:
        parts = [outcome(each, place) for each in value]
        samples = tuple(each.value for each in parts if isinstance(each, Figure))
        if len(samples) < len(parts):
            return next(each for each in parts if isinstance(each, Failure))
        return Figure(fmean(samples), samples if len(samples) > 1 else ())
    if value is None or value == [] or (isinstance(value, str) and not value.strip()):
        return Failure("missing", "the file has no value")
    if isinstance(value, str):
        if _NUMBER.fullmatch(value):
            value = float(value)
        elif re.match(r"\W*\d", value):
            raise InputError(f"{place} is {value!r}. Write it as a plain number, such as 1234.5.")
        else:
            return Failure.of(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"{place} must be a number.")
    if value and not SMALLEST <= abs(value) <= LARGEST:
        return Failure("failed", f"the file's value is {str(value)[:30]}")
    return Figure(float(value))


def required(record: Any, key: str, kind: type[_T], place: str) -> _T:
    if not isinstance(record, dict):
        raise InputError(f"{place} must be an object.")
    if key not in record:
        raise InputError(f"{place} has no {key!r}.")
    value = record[key]
    if not isinstance(value, kind):
        raise InputError(f"{key!r} in {place} must be {_KINDS[kind]}.")
    return value


def optional(record: dict[str, Any], key: str, kind: type[_T], place: str) -> _T:
    """Empty if it is absent or null."""
    return kind() if record.get(key) is None else required(record, key, kind, place)


def facts(found: Mapping[str, Any]) -> dict[str, Scalar]:
    """Those that are known, with anything but a plain value as text."""
    return {
        key: value if _is_plain(value) else str(value)
        for key, value in found.items()
        if value not in (None, "")
    }


def _is_plain(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 2**63)


def records(values: list[Any], *keys: str) -> list[tuple[str, Any]]:
    """The objects in a file's arrays or lines, each with its place, if any has all of `keys`."""
    flat = list(_flattened(values))
    if not any(isinstance(each, dict) and each.keys() >= set(keys) for each in flat):
        return []
    return [(f"record {number}", each) for number, each in enumerate(flat, 1)]


def _flattened(values: list[Any]) -> Iterator[Any]:
    for value in values:
        yield from _flattened(value) if isinstance(value, list) else [value]


def document(values: list[Any]) -> dict[str, Any]:
    """The file's one object, or an empty one if it has another shape."""
    return values[0] if len(values) == 1 and isinstance(values[0], dict) else {}
