"""Types for flag values that several commands share."""

import re
from typing import TYPE_CHECKING

import click

from torchrig.commands.lists import chosen, words

if TYPE_CHECKING:
    from torchrig.plan.cases import Value
    from torchrig.plan.planning import Across

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"


def duration(text: str) -> float:
    match = re.fullmatch(_NUMBER + r"\s*([smh]?)", text.strip().lower())
    if not match or float(match[1]) == 0:
        raise click.BadParameter(f"'{text}' is not a duration such as 90s, 10m or 2h.")
    return float(match[1]) * _SECONDS[match[2]]


def duration_or_zero(text: str) -> float:
    return 0 if re.fullmatch(r"0+(\.0*)?\s*[smh]?", text.strip().lower()) else duration(text)


def percent(text: str) -> float:
    """The sign is required: a bare 0.5 could mean 0.5% or 50%."""
    match = re.fullmatch(_NUMBER + r"\s*%", text.strip())
    if not match or float(match[1]) == 0:
        raise click.BadParameter(f"'{text}' is not a percentage such as 5% or 2.5%.")
    return float(match[1]) / 100


def gigabytes(text: str) -> float:
    """In bytes."""
    match = re.fullmatch(_NUMBER + r"\s*(?:([mgt])b?)?", text.strip().lower())
    if not match or float(match[1]) == 0:
        raise click.BadParameter(f"'{text}' is not a size such as 30GB.")
    return float(match[1]) * {"m": 1e6, "g": 1e9, "t": 1e12}[match[2] or "g"]


def gates(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> frozenset[str]:
    if not given:
        return frozenset()
    from torchrig.results.gates import gate_names

    return frozenset(name for text in given for name in chosen(text, "gate", gate_names()))


def threads(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> "tuple[Value, ...]":
    return () if text is None else _scalars(text) or ("",)


def across(text: str) -> "Across":
    from torchrig.plan.planning import Across
    from torchrig.plan.typed_values import read_value, split_at_commas

    axis, _, listed = text.partition("=")
    values = tuple(read_value(each) for each in split_at_commas(listed) if each.strip())
    if len(values) < 2 or any(values.count(each) > 1 for each in values):
        raise click.BadParameter(
            "it needs an axis and two or more different values, as in mode=eager,compile.",
            param_hint="--across",
        )
    return Across(axis.strip(), values)


def _scalars(text: str) -> "tuple[Value, ...]":
    from torchrig.yamlfiles import read_scalar

    return tuple(map(read_scalar, words(text)))
