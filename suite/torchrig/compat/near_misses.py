"""Two scripts pass over flags that they don't know. A mistyped flag of ours must not pass so."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

import click

from torchrig.commands.lists import words
from torchrig.errors import InputError

_GATE_FLAG = "--fail-on"
_CLOSE = 0.75  # one wrong letter in four, or two letters swapped
_SHORTEST_START = 3  # fewer letters start too many flags to mean one


def long_flags(context: click.Context) -> tuple[str, ...]:
    names = (name for each in context.command.get_params(context) for name in each.opts)
    return tuple(name for name in names if name.startswith("--"))


def refuse_wrong_dashes(args: Iterable[str], ours: Iterable[str]) -> None:
    """click would read `-failon` as six short flags, and a typographic dash as a name."""
    for word in args:
        if re.match(r"-[^-]{2}|[\u2010-\u2015\u2212]", word):
            _refuse_alike(word.partition("=")[0], ours)


def refuse_near_miss(flag: str, value: str | None, ours: Iterable[str]) -> None:
    """For a flag that is about to be ignored. One whose value is a gate is meant as a gate."""
    from torchrig.results.gates import gate_names

    _refuse_alike(flag, ours)
    if any(word in gate_names() for word in words((value or "").lower())):
        raise _mistyped(flag, _GATE_FLAG)


def _refuse_alike(flag: str, ours: Iterable[str]) -> None:
    typed, by_letters = _letters(flag), {_letters(each): each for each in ours}
    if typed.startswith("fail"):  # --fail-on-slower, --fail-if
        raise _mistyped(flag, _GATE_FLAG)
    started = [
        name for name in by_letters if len(typed) >= _SHORTEST_START and name.startswith(typed)
    ]
    if alike := get_close_matches(typed, by_letters, n=1, cutoff=_CLOSE) or started:
        raise _mistyped(flag, by_letters[alike[0]])


def _letters(flag: str) -> str:
    return re.sub(r"[\W_]", "", flag.lower())


def _mistyped(flag: str, nearest: str) -> InputError:
    return InputError(f"Unknown flag {flag!r}. The nearest is '{nearest}'.")
