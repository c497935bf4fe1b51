"""Expected failures. The command line catches them once; anything else is a bug."""

import errno
from collections.abc import Iterable

from torchrig.catalog.suggestions import suggestion

# `upgrade` has no --with, and a project's package may be in one of its extras.
ADD_A_PACKAGE = (
    "Add a package to the environments with --with, or with a key of -e: with, extra or group."
)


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
    """The error for a name that is none of `choices`."""
    return InputError(f"Unknown {kind} '{name}'. {suggestion(name, choices)}".rstrip())
