"""The folder in which a suite's programs or tests run, as it was when the command began."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torchrig.errors import InputError
from torchrig.plan.cases import Case

_RECORDED = 1000  # files that are no code
_PYTHON = re.compile(r"python[\d.]*")


@dataclass(frozen=True)
class Folder:
    """`code` is a hash of its code and settings, by which definitions name it.

    `hashes` has one for each file, or None for one that this command's own output goes to.
    What `prepare` writes is kept in `prepared`, which is by default in the run's own folder.
    """

    root: Path
    code: str
    archive: Path
    hashes: Mapping[str, str | None]
    code_files: frozenset[str]
    prepared: Path | None = None

    def record(self) -> dict[str, Any]:
        """What a result keeps, by which the folder can be recognised."""
        others = [
            name for name, each in self.hashes.items() if each and name not in self.code_files
        ]
        return {
            "name": self.root.name,
            "code": {name: self.hashes[name] for name in sorted(self.code_files)},
            "data": {name: self.hashes[name] for name in others[:_RECORDED]},
        }


def in_folder(case: Case, folder: Folder, data: Path | None) -> Case:
    """A program starts in a copy, so paths into the folder become relative, but for `data`."""
    if case.kind != "program":
        return case

    def relative(word: str) -> str:
        flag, equals, path = word.rpartition("=")
        if not Path(path).is_relative_to(folder.root) or (data and Path(path).is_relative_to(data)):
            return word
        return f"{flag}{equals}./{Path(path).relative_to(folder.root)}"

    definition = {**case.workload.definition, "folder": folder.code}
    program, *arguments = definition["command"] = list(map(relative, definition["command"]))
    script = arguments[0] if arguments and _PYTHON.fullmatch(program) else ""
    is_fixed = script.endswith(".py") and "{" not in script and "prepare" not in definition
    if is_fixed and not (folder.root / script).exists():
        raise InputError(f"There is no {script} in {folder.root}.")
    if is_fixed and script.startswith("../"):
        raise InputError(
            f"A program sees only the current folder, and {script} is outside it. "
            "Start torchrig in a folder that holds all that the program needs."
        )
    return replace(case, workload=replace(case.workload, definition=definition))
