"""Expected failures. The command line catches them once; anything else is a bug."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches


class RigError(Exception):
    """A failure whose message names the cause and the next step."""

    exit_code = 3


class InputError(RigError):
    """Bad usage, or a file that can't be used."""

    exit_code = 2


class BuildError(RigError):
    """An environment could not be built or started."""


class MeasureError(RigError):
    """Nothing could be measured, or measuring could not go on."""


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is none of `choices`, with the nearest one."""
    folded = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(name.lower(), folded, n=1, cutoff=0)
    hint = f" The nearest is '{folded[nearest[0]]}'." if nearest else ""
    return InputError(f"Unknown {kind} '{name}'.{hint}")
