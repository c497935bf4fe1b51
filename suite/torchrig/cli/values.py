"""Types for flag values that several commands share."""

import re
from collections.abc import Collection
from typing import Any

import click

from torchrig.errors import unknown

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"


def duration(text: str) -> float:
    match = re.fullmatch(_NUMBER + r"\s*([smh]?)", text.strip().lower())
    if not match or float(match[1]) == 0:
        raise click.BadParameter(f"'{text}' is not a duration such as 90s, 10m or 2h.")
    return float(match[1]) * _SECONDS[match[2]]


def percent(text: str) -> float:
    """The sign is required: a bare 0.5 could mean 0.5% or 50%."""
    match = re.fullmatch(_NUMBER + r"\s*%", text.strip())
    if not match or float(match[1]) == 0:
        raise click.BadParameter(f"'{text}' is not a percentage such as 5% or 2.5%.")
    return float(match[1]) / 100


def gigabytes(text: str) -> float:
    """In bytes."""
    match = re.fullmatch(_NUMBER + r"\s*(gb?)?", text.strip().lower())
    if not match or float(match[1]) == 0:
        raise click.BadParameter(f"'{text}' is not a size such as 30GB.")
    return float(match[1]) * 1e9


def words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def chosen(text: str, kind: str, known: Collection[str]) -> list[str]:
    """Each name once, in any letter case."""
    names = list(dict.fromkeys(words(text.lower()) or [text]))
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)
    return names


def _gates(_context: click.Context, _option: click.Parameter, given: Any) -> frozenset[str]:
    if not given:
        return frozenset()
    from torchrig.results.gates import GATES

    return frozenset(name for text in given for name in chosen(text, "gate", GATES))


fail_on_option = click.option(
    "--fail-on",
    "gates",
    metavar="GATES",
    multiple=True,
    callback=_gates,
    help="Exit with 1 on any of: slower, memory, mismatch, undecided, failed.",
)
