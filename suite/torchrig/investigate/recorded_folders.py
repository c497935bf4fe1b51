"""The folders in which a result's programs and tests ran. It has only their files' hashes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torchrig.environments.context import BuildContext
from torchrig.environments.wheels import sha256
from torchrig.errors import InputError
from torchrig.measure.snapshots import snapshot
from torchrig.plan.cases import Case
from torchrig.plan.folders import Folder
from torchrig.results.document import Run
from torchrig.results.text import visible

_NAMED = 5


def recorded_roots(run: Run, cases: Sequence[Case], supplied: Sequence[str]) -> dict[str, Path]:
    """By its hash, the supplied or current folder with the same code. It may have more files."""
    places = [Path(each).resolve() for each in (*supplied, ".") if os.path.isdir(each)]
    roots = {}
    for code in dict.fromkeys(c.definition["folder"] for c in cases if "folder" in c.definition):
        record = _record(run, code)
        changes, roots[code] = min(
            ((_changes(record["code"], each), each) for each in places), key=lambda it: len(it[0])
        )
        if changes:
            raise InputError(
                visible(
                    f"This needs the folder {record['name']!r} as it was, and in {roots[code]} "
                    f"{_listed(changes)}. Start in that folder, or give it with --supply."
                )
            )
    return roots


def recorded_folders(
    run: Run, roots: Mapping[str, Path], context: BuildContext, out: Path | None
) -> list[Folder]:
    """A file that is no code may be one that the program writes, so its change is only told."""
    for code, root in roots.items():
        if changes := _changes(_record(run, code)["data"], root):
            context.say(visible(f"Warning: since that run, {_listed(changes)}."))
    return [replace(snapshot(root, context, out), code=code) for code, root in roots.items()]


def _record(run: Run, code: object) -> dict[str, Any]:
    try:
        record = run["details"]["folders"][code]
        if not str(code).isalnum():
            raise KeyError(code)
        return {"name": str(record["name"]), **{k: dict(record[k]) for k in ("code", "data")}}
    except (KeyError, TypeError, ValueError) as error:
        raise InputError("The result does not say which files its folder had.") from error


def _changes(hashes: Mapping[str, str], root: Path) -> list[str]:
    return [
        f"{name} {'has changed' if found else 'is missing'}"
        for name, recorded in hashes.items()
        if not (found := os.path.isfile(root / name)) or sha256(root / name)[:16] != recorded
    ]


def _listed(changes: Sequence[str]) -> str:
    more = len(changes) - _NAMED
    return ", ".join(changes[:_NAMED]) + f", and {more:,} more differ" * (more > 0)
