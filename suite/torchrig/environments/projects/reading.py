"""Find the file that says what a project runs with, and read the packages from it."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from torchrig.environments.context import BuildContext
from torchrig.environments.pins import Pin, Platform
from torchrig.environments.projects.compiling import compiled
from torchrig.environments.projects.copies import Copy, workspace_of
from torchrig.environments.projects.poetry import from_poetry_lock
from torchrig.environments.projects.project import PYPROJECT, Project, read_toml, table
from torchrig.environments.projects.pylock import from_pylock, from_uv_lock
from torchrig.environments.projects.requirement_files import Scanned, for_uv, scan
from torchrig.environments.projects.settings import (
    ALL,
    NONE,
    Rules,
    groups_of,
    name_in,
    require_known,
    rules_of,
)
from torchrig.errors import InputError

REQUIREMENTS = ("requirements.lock", "requirements.txt")
FILES = ("uv.lock", "pylock.toml", "poetry.lock", *REQUIREMENTS, PYPROJECT, "setup.py")


class Reader(NamedTuple):
    """`read` may take seconds. `texts` are what else than the usual files it depends on."""

    file: Path
    is_lock: bool
    rules: Rules
    read: Callable[[], list[Pin]]
    texts: tuple[str, ...] = ()


def reader_for(copy: Copy, target: Platform, context: BuildContext) -> Reader:
    file, project = _file(copy, target), copy.project
    if project.packages and file.name != "uv.lock":
        raise InputError("The key package chooses members of a workspace, and needs a uv.lock.")
    if file.name == "uv.lock":
        return Reader(
            file, True, rules_of(copy, target), partial(from_uv_lock, copy, target, context)
        )
    if file.name == "poetry.lock":
        return Reader(
            file, True, rules_of(copy, target), partial(from_poetry_lock, file, copy, target)
        )
    if re.fullmatch(r"pylock.*\.toml", file.name):
        return Reader(file, True, rules_of(copy, target), partial(from_pylock, file, copy, target))
    if file.name in (PYPROJECT, "setup.py"):
        rules = rules_of(copy, target)
        return Reader(file, False, rules, partial(_resolved, file, copy, rules, target, context))
    scanned = scan(file, target)
    rules = scanned.rules(file, copy)
    read = partial(_required, file, scanned, copy, rules, target, context)
    return Reader(file, scanned.is_pinned, rules, read, tuple(scanned.texts.values()))


def only_files(project: Project, target: Platform) -> list[Path]:
    """Those of a requirements file that installs no local package. It may lie in any folder."""
    file = project.file
    if not file or project.commit or file.suffix in (".toml", ".py") or file.name in FILES[:3]:
        return []
    scanned = scan(file, target)
    return [] if scanned.paths or project.extras or project.groups else list(scanned.texts)


def _file(copy: Copy, target: Platform) -> Path:
    folder = copy.folder
    at = f" at {copy.project.commit[:12]}" if copy.project.commit else ""
    if copy.project.file:
        if not copy.of(copy.project.file).is_file():
            raise InputError(f"There is no {copy.project.file}{at}.")
        return copy.of(copy.project.file)
    settings = read_toml(folder / PYPROJECT)
    described = [folder / PYPROJECT] * bool(name_in(settings) or "dependency-groups" in settings)
    described += [folder / "setup.py"]
    lists = [folder / name for name in REQUIREMENTS if (folder / name).is_file()]
    # A pyproject.toml that only names the package leaves its requirements to the file.
    declares = "dependencies" in table(settings, "project") | table(settings, "tool", "poetry")
    first = [each for each in lists if not declares or scan(each, target).is_pinned]
    locks = workspace_of(folder) / "uv.lock", folder / "pylock.toml", folder / "poetry.lock"
    for path in (*locks, *first, *described):
        if path.is_file():
            return path
    raise InputError(f"{copy.project.folder}{at} has none of {', '.join(FILES)}.")


def _choices(copy: Copy) -> list[str]:
    project, settings = copy.project, read_toml(copy.folder / PYPROJECT)
    require_known("group", project.groups, table(settings, "dependency-groups"))
    extras = [each for each in project.extras if each != NONE]
    flags = ["--all-extras"] if ALL in extras else [f"--extra={each}" for each in extras]
    return flags + [f"--group={each}" for each in groups_of(settings, copy)]


def _resolved(
    file: Path, copy: Copy, rules: Rules, target: Platform, context: BuildContext
) -> list[Pin]:
    arguments = [file.name, *_choices(copy)]
    doing = f"resolve {file.name}"
    return compiled(doing, arguments, copy.folder, rules.indexes, target, context).pins


def _required(
    file: Path, scanned: Scanned, copy: Copy, rules: Rules, target: Platform, context: BuildContext
) -> list[Pin]:
    for path, text in scanned.texts.items():
        if path.resolve().is_relative_to(copy.root):  # in one encoding, with one kind of line end
            path.write_text(for_uv(text), "utf-8")
    arguments: list[str | Path] = [file, "--index-strategy", str(rules.strategy), *scanned.flags]
    if copy.project.extras or copy.project.groups:
        arguments += [copy.folder / PYPROJECT, *_choices(copy)]
    start = scanned.start(file, copy.of(copy.top))
    pins = compiled(f"resolve {file.name}", arguments, start, rules.indexes, target, context).pins
    return [replace(pin, hashes=tuple(rules.hashes.get(pin.name, pin.hashes))) for pin in pins]
