"""`-e project:DIR` and `-e requirements:FILE`: what the user's own files say to install."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from packaging.utils import canonicalize_name

from torchrig.environments.named import Named
from torchrig.environments.projects import git
from torchrig.environments.projects.project import PYPROJECT, Project
from torchrig.environments.sources.interface import EnvironmentSpec, Source
from torchrig.environments.spec_syntax import ParsedSpec
from torchrig.errors import InputError

_SHORT_COMMIT = 10


def read(parsed: ParsedSpec, _named: Mapping[str, Named]) -> EnvironmentSpec | None:
    if not (typed := parsed.after("project:") or parsed.after("requirements:")):
        return None
    path, revision = Path(os.path.expanduser(typed)).resolve(), parsed.keys.get("rev")
    is_file = parsed.source.startswith("requirements:")
    if path.is_dir() if is_file else path.is_file():
        other = "project" if is_file else "requirements"
        raise InputError(f"{typed} is a {'folder' if is_file else 'file'}. Use {other}:{typed}.")
    folder = path.parent if is_file else path
    if not folder.is_dir() or not (revision or path.exists()):
        raise InputError(f"There is no {'file' if is_file else 'folder'} {typed}.")
    top = git.top_of(folder)
    if revision and not top:
        raise InputError(f"rev needs a git repository, and {folder} is not in one.")
    folder = _home_of(path, top) if is_file else folder
    extras, groups, packages = (
        tuple(
            sorted(
                {
                    canonicalize_name(n)
                    for e in parsed.every(key)
                    for n in re.split(r"[,\s]+", e)
                    if n
                }
            )
        )
        for key in ("extra", "group", "package")
    )
    commit = git.commit_of(top, revision) if top and revision else None
    project = Project(folder, top, commit, path if is_file else None, extras, groups, packages)
    if revision and commit and commit.startswith(revision):
        revision = revision[:_SHORT_COMMIT]
    label = path.name + (f"@{revision}" if revision else "")
    return EnvironmentSpec(label, python=project.python(), project=project)


def _home_of(file: Path, top: Path | None) -> Path:
    """The folder of the code that a requirements file is for, which may be above its own."""
    here = Path.cwd().resolve()
    is_below = file.is_relative_to(here) and (not top or here.is_relative_to(top))
    above = file.parent.parent if file.parent.name.startswith("req") else file.parent
    for folder in (
        each for each in file.parents if each.is_relative_to(top or (here if is_below else above))
    ):
        if (folder / PYPROJECT).exists() or (folder / "setup.py").exists():
            return folder
    return here if is_below else top or file.parent


SOURCE = Source(read, ("project:DIR", "requirements:FILE"))
