"""A user's command as a case."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from torchrig.catalog.programs import SERIES_KEYS
from torchrig.catalog.workload import Workload
from torchrig.errors import InputError
from torchrig.plan.cases import Case, default_case

_SHELL_SYNTAX = re.compile(r"[|&;<>$`*\n]")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


def program_case(given: Mapping[str, Any]) -> Case:
    """`given` has the keys of a suite's entry. Its folder is filled in once that has been read."""
    words = _words(given["command"])
    definition: dict[str, Any] = {"kind": "program", "command": words}
    names = [name for key in SERIES_KEYS for name in given.get(key, ())]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two series have the name '{twice[0]}'.")
    for key in filter(given.get, SERIES_KEYS):
        definition[key] = {name: _pattern(name, text) for name, text in given[key].items()}
    if files := given.get("compare"):
        definition["compare"] = list(map(_inside, [files] if isinstance(files, str) else files))
    if given.get("prepare"):
        definition["prepare"] = given["prepare"]
    typed = given["command"]
    name = given.get("name") or (typed if isinstance(typed, str) else shlex.join(map(str, typed)))
    return default_case(Workload(name.strip(), "program", definition, {}))


def named_patterns(flag: str, texts: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        name, _, pattern = text.partition("=")
        if not (pattern and re.fullmatch(r"[\w ./%@-]*\w[\w ./%@-]*", name)):
            raise InputError(f"{flag} '{text}' is not NAME=REGEX, such as 'loss=loss: (\\S+)'.")
        if name.strip() in found:
            raise InputError(f"Two series have the name '{name.strip()}'.")
        found[name.strip()] = pattern
    return found


def is_assignment(word: str) -> bool:
    return bool(_ASSIGNMENT.match(word))


def _words(command: str | Sequence[str]) -> list[str]:
    """One text is read as a shell would, and given to one if it needs more than splitting."""
    if isinstance(command, str) and _SHELL_SYNTAX.search(command.strip()):
        return ["/bin/sh", "-c", command]
    try:
        words = shlex.split(command) if isinstance(command, str) else list(map(str, command))
    except ValueError as error:
        raise InputError(f"The command can't be read: {str(error).lower()}.") from error
    if not words or not words[0] or any("\0" in each for each in words):
        raise InputError("The command is empty, or holds a null character.")
    return ["env", *words] if is_assignment(words[0]) else words


def _pattern(name: str, text: str) -> str:
    try:
        pattern = re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"The regular expression of '{name}' is not valid: {error}.") from error
    if pattern.fullmatch("") and not text.strip("^$()"):
        raise InputError(f"The regular expression of '{name}' is empty.")
    return text


def _inside(pattern: str) -> str:
    path = PurePath(pattern)
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    if path.is_absolute() or ".." in path.parts:
        raise InputError(
            f"Only files in the current folder can be compared, and '{pattern}' is outside it: "
            "there the arms would overwrite each other's."
        )
    return str(path)
