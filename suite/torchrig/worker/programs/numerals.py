"""Numbers as programs print them, and how much their printing has rounded them."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

PLAIN = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?|\b(?i:nan|inf|infinity)\b)"
_NUMBER = re.compile(
    r"(?P<clock>\d+(?::\d\d){1,2}(?:\.\d+)?)"
    r"|(?:(?P<grouped>[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?(?!\d))"
    rf"|(?P<comma>[-+]?\d+,\d+(?![.\d]))|(?P<plain>{PLAIN}))"
    r"(?:\s*(?P<unit>[nuµm]s|s|sec|min|h|[kKMG])(?![A-Za-z]))?"
)
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "min": 60, "h": 3600}
_FACTORS: dict[str, float] = {**_SECONDS, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_COARSEST = 0.01  # of the largest value. A step from 0.5 to 0.6 is more than printing


class Number(NamedTuple):
    """It has so many significant `digits`, the last of which is worth `last`. A count has none."""

    value: float
    digits: int = 0
    last: float = 0


def first_number(text: str) -> Number | None:
    """In `0.25,` or `tensor(0.25)`, or `1,024`, `250ms` and `0:04`, which become seconds."""
    if (found := _NUMBER.search(text)) is None:
        return None
    if found["clock"]:
        parts = reversed(found["clock"].split(":"))
        return Number(sum(float(part) * 60**n for n, part in enumerate(parts)))
    typed = found["plain"] or (found["grouped"] or "").replace(",", "")
    number, factor = (
        plain_number(typed or found["comma"].replace(",", ".")),
        _FACTORS.get(found["unit"], 1),
    )
    return Number(number.value * factor, number.digits, number.last * factor)


def plain_number(text: str) -> Number:
    value = float(text)
    if not math.isfinite(value) or text.lstrip("+-").isdigit():
        return Number(value)
    _, digits, exponent = Decimal(text).as_tuple()
    return Number(value, len(digits), float(f"1e{exponent}"))


def resolutions(numbers: Sequence[Number]) -> list[float]:
    """How far apart two values may print that are all but equal.

    Zeros at the end are often left out, so the others show how many decimals or digits there are.
    """
    rounded = [each for each in numbers if each.digits]
    if not rounded:
        return [0.0] * len(numbers)
    finest, most = min(each.last for each in rounded), max(each.digits for each in rounded)
    coarsest = _COARSEST * max(abs(each.value) for each in rounded)
    return [
        min(coarsest, max(finest, each.last * 10.0 ** (each.digits - most))) for each in numbers
    ]
