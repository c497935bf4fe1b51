"""Packages that the user gave an environment, where their folder holds the source of one too.

That source comes first on the path, so every arm would run it whatever it has installed.
"""

from __future__ import annotations

import csv
import filecmp
import os
import re
import shutil
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from torchrig.catalog.given_packages import DESCRIPTIONS, VARIABLE, is_source_of, normal
from torchrig.workloads import project_code


@lru_cache(maxsize=None)
def _installed() -> dict[str, dict[Path, Path]]:
    """For each package, where its files are, by their paths in the wheel."""
    found: dict[str, dict[Path, Path]] = {}
    for name in filter(None, os.environ.get(VARIABLE, "").split(",")):
        for record in (r for each in sys.path for r in Path(each).glob("*.dist-info/RECORD")):
            if normal(record.parent.name.partition("-")[0]) == name:
                rows = csv.reader(record.read_text("utf-8").splitlines())
                paths = (Path(row[0]) for row in rows if row and _is_importable(row[0]))
                found[name] = {path: record.parents[1] / path for path in paths}
                break
    return found


def _is_importable(name: str) -> bool:
    top, is_inside, _ = name.partition("/")
    is_code = (top if is_inside else re.sub(r"\.py$", "", top)).isidentifier()
    return is_code and "__pycache__" not in name and not project_code.is_test(name)


def provides(module: str) -> bool:
    """Not the strays of a wheel with many, such as `utils`, which the user may have too."""
    top = module.partition(".")[0]
    for name, tops in _top_names().items():
        if top in tops and (len(tops) == 1 or normal(top) == name):
            stem = module.replace(".", "/")
            return not (project_code.is_test(f"{stem}/") or project_code.is_test(f"{stem}.py"))
    return False


@lru_cache(maxsize=None)
def _top_names() -> dict[str, set[str]]:
    return {k: {Path(path.parts[0]).stem for path in files} for k, files in _installed().items()}


def put_into(folder: Path) -> Iterator[Path]:
    """Wherever `folder` holds the source of one. Gives each file that it writes."""
    walked = os.walk(folder) if _installed() else ()
    sources = [Path(each) for each, _, names in walked if not {*names}.isdisjoint(DESCRIPTIONS)]
    for name, files in _installed().items():
        for source in (each for each in sources if is_source_of(name, each)):
            for home in (source, source / "src"):
                yield from _replace(home, files)


def _replace(home: Path, files: dict[Path, Path]) -> Iterator[Path]:
    tops = {top for top in {path.parts[0] for path in files} if (home / top).exists()}
    # A project is run as its folder has it, with the modules that its wheel leaves out.
    whole = (top for top in tops if not project_code.is_own(top))
    for path in [each for top in whole for each in (home / top).rglob("*.py")]:
        name = path.relative_to(home)
        if name not in files and _is_importable(str(name)) and _is_in_the_copy(path):
            path.unlink()
    for name, installed in files.items():
        target = home / name
        if name.parts[0] not in tops or not _is_in_the_copy(target):
            continue
        if target.is_file() and filecmp.cmp(installed, target, shallow=False):
            continue
        shutil.rmtree(target, ignore_errors=True)
        target.unlink(missing_ok=True)  # or a link would lead the write to the original
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(installed, target)
        yield target


def _is_in_the_copy(path: Path) -> bool:
    """A linked folder is the user's own, which must not be written to."""
    return path.parent.resolve() == path.parent
