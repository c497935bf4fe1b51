"""The code of an environment's project, in place of what the user's folder has today.

The host installs it as `torchrig_project`; see environments/projects/code_wheel.py.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

_NAME = "torchrig_project"
_TESTS = re.compile(r"(^|/)(tests?|benchmarks)/|(^|/)(test_[^/]*|[^/]*_test|conftest)\.py$")


@lru_cache(maxsize=None)
def _installed() -> tuple[Path, dict[str, Any]] | None:
    """The folder of the environment's packages, and the manifest."""
    for folder in map(Path, sys.path):
        if os.path.isfile(folder / _NAME / "manifest.json"):
            return folder, json.loads((folder / _NAME / "manifest.json").read_text("utf-8"))
    return None


def provides(module: str) -> bool:
    found = _installed()
    return found is not None and module.partition(".")[0] in found[1]["modules"]


def is_own(module: str) -> bool:
    """Whether it is in the project's folder."""
    found = _installed()
    return found is not None and any(f"/{module}/" in f"/{name}" for name in found[1]["files"])


def is_test(name: str) -> bool:
    """Every arm gets today's."""
    return bool(_TESTS.search(name))


def put_into(folder: Path) -> Iterator[Path]:
    """Wherever `folder` holds the project. Gives each file that it writes."""
    if not (found := _installed()):
        return
    packages, manifest = found
    places = [(each, Path()) for each in _copies(folder, manifest)]
    if not places and manifest["start"] != ".":
        places = [(folder, Path(manifest["start"]))]
    for place, start in places:
        sources = {Path(name): packages / _NAME / "files" / name for name in manifest["files"]}
        sources.update(_built_files(packages, manifest, {*sources}))
        for name in (*map(Path, manifest["absent"]), *sources):
            target = place / os.path.relpath(name, start)
            # A linked folder is the user's own data, which must not be written to.
            if start not in name.parents or target.parent.resolve() != target.parent:
                continue
            is_program = os.access(target, os.X_OK)
            if target.is_symlink() or target.is_file():
                target.unlink()
            if name in sources:
                shutil.rmtree(target, ignore_errors=True)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(sources[name], target)
                target.chmod(0o755 if is_program else 0o644)
                yield target


def _copies(folder: Path, manifest: dict[str, Any]) -> Iterator[Path]:
    name = re.escape(manifest["name"] or "")
    if not name and (place := _by_its_path(folder, manifest)):
        yield place
        return
    for parent, folders, _ in os.walk(folder):
        if os.path.isfile(os.path.join(parent, manifest["mark"])):
            text = Path(parent, manifest["mark"]).read_text("utf-8", "replace")
            if not name or re.search(rf"name\s*=\s*['\"]{name}['\"]", text):
                folders.clear()
                yield Path(parent)


def _by_its_path(folder: Path, manifest: dict[str, Any]) -> Path | None:
    """Other folders of its repository may have a requirements.txt or a setup.py too."""
    parts = Path(manifest.get("within", "")).parts
    places = (folder.joinpath(*parts[k:]) for k in range(len(parts) + 1)) if parts else ()
    return max(
        (each for each in places if os.path.isfile(each / manifest["mark"])),
        key=lambda each: sum(os.path.exists(each / name) for name in manifest["files"]),
        default=None,
    )


def _built_files(
    packages: Path, manifest: dict[str, Any], names: set[Path]
) -> Iterator[tuple[Path, Path]]:
    """What a build adds to a package, such as a compiled extension, goes beside its source."""
    folders = {folder for name in names for folder in name.parents}
    for module in manifest["packaged"]:
        for home in folders & {Path(module), Path("src", module)}:
            for path in (packages / module).rglob("*"):
                name = home / path.relative_to(packages / module)
                is_wanted = "__pycache__" not in name.parts and not is_test(str(name))
                if is_wanted and name not in names and path.is_file():
                    yield name, path
