"""The hashes of the files that a run's cases read, so that it resumes only on the same ones.

The journal's header covers the plan, which holds the user's code, and the environments.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from torchrig.environments.context import BuildContext
from torchrig.environments.folders import READ_UP_TO, folder_hash, is_own_output, visible_files
from torchrig.environments.wheels import sha256
from torchrig.errors import InputError
from torchrig.measure.input_files import common_files
from torchrig.measure.journal import read_header
from torchrig.plan.cases import Case
from torchrig.plan.suites import Suite
from torchrig.results.files import INPUTS, JOURNAL, REPORT, RESULT, read_result, write_whole
from torchrig.results.text import visible

# By file. None is for one that the command's own output goes to, which is never compared.
Hashes = dict[str, str | None]

_NAMED = 5  # changes that a refusal lists
WRITTEN = (
    RESULT,
    JOURNAL,
    REPORT,
    INPUTS,
    "prepared",
    "shards",
    "slurm",
    "bisection.json",
    "built.json",
)


def keep_inputs(
    suites: Sequence[Suite], cases: Sequence[Case], context: BuildContext, out: Path, resume: bool
) -> None:
    """Record them in `out`, or on resuming refuse any that differ from the record."""
    path = out / INPUTS
    now = _hashes(common_files(suites, cases, replace(context, say=lambda _: None))[0])
    for folder in (suite.folder for suite in suites if suite.folder):
        now |= {f"{name} in {folder.root.name}": each for name, each in folder.hashes.items()}
    if context.files:
        now |= _folder_hashes(context.files, context.cache, out)
    if resume and path.exists():
        _require_same(_read(path), now, out)
    elif now or context.files or path.exists():
        if resume:
            _check_without_record(context, out)
        write_whole(json.dumps(now), path)


def _hashes(files: Mapping[str, Path]) -> Hashes:
    try:
        stats = {name: path.stat() for name, path in files.items()}
        if sum(stat.st_size for stat in stats.values()) > READ_UP_TO:
            return {name: f"{stat.st_size} {stat.st_mtime_ns}" for name, stat in stats.items()}
        return {name: sha256(path) for name, path in files.items()}
    except OSError as error:
        raise InputError(f"Can't read {error.filename}: {error.strerror}.") from error


def _folder_hashes(folder: Path, cache: Path, out: Path) -> Hashes:
    """Without what torchrig itself writes there, as it does under `--files .`."""
    folder = folder.resolve()
    paths = list(visible_files(folder).values())
    runs = {out.resolve(), *(path.parent for path in paths if marks_a_run(path))}
    ours = {each for each in (*runs, cache.resolve()) if folder in each.parents}
    if folder in runs:
        ours |= {folder / name for name in WRITTEN}
    files = {
        f"{path.relative_to(folder)} in --files": path
        for path in paths
        if ours.isdisjoint((path, *path.parents))
    }
    logs = dict.fromkeys(name for name, path in files.items() if is_own_output(path))
    return _hashes({name: path for name, path in files.items() if name not in logs}) | logs


def marks_a_run(path: Path) -> bool:
    """A user's data may have a journal.jsonl of its own."""
    with suppress(InputError):
        return path.name == INPUTS or (path.name == JOURNAL and bool(read_header(path)))
    return False


def _read(path: Path) -> Hashes:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged. Remove it to resume without its check.") from error


def _require_same(before: Hashes, now: Hashes, out: Path) -> None:
    changes = [
        f"{name} {'is new' if old == '' else 'is gone' if new == '' else 'has changed'}"
        for name in sorted(before.keys() | now.keys())
        for old, new in [(before.get(name, ""), now.get(name, ""))]
        if old != new and None not in (old, new)
    ]
    if changes:
        more = [f"and {len(changes) - _NAMED} more"] * (len(changes) > _NAMED)
        raise _refusal(visible("; ".join(changes[:_NAMED] + more)), out)


def _check_without_record(context: BuildContext, out: Path) -> None:
    """The first release kept none. If it wrote a result, that has one hash of all of --files."""
    folder = context.files
    if folder and (out / RESULT).exists() and not out.resolve().is_relative_to(folder.resolve()):
        recorded = read_result(out / RESULT)["environments"][0].get("files")
        if not recorded or recorded["sha256"] != folder_hash(folder):
            raise _refusal("the contents of --files have changed", out)
    else:
        context.say(f"Warning: {out} has no record of its input files, so they are not checked.")


def _refusal(change: str, out: Path) -> InputError:
    return InputError(
        f"The files are not those of the run in {out}: {change}. "
        "Put them back as they were, or start again with another --out."
    )
