"""Fill a new venv with hard links to the packages that another has, bytecode included.

The result is an ordinary venv, with no extra folder on its path, and it outlives the other.
"""

import csv
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name

from torchrig.environments import usage
from torchrig.environments.context import BuildContext
from torchrig.environments.locks import Lock
from torchrig.environments.pins import Pin, Platform, is_large, pins_of

LOCK = "lock.txt"  # in a venv: what it was built from


def link_shared(folder: Path, lock: Lock, context: BuildContext) -> set[str]:
    """From the venv that has most of the lock. Returns the names of what `folder` now has."""
    target = Platform(lock.python, None)
    wanted = pins_of(lock.text, target)
    offers: dict[Path, set[str]] = {}
    for other in sorted(each.parent for each in folder.parent.glob("*/ready")):
        with suppress(FileNotFoundError):
            if _interpreter(other) == _interpreter(folder):
                has = pins_of((other / LOCK).read_text(), target)
                offers[other] = {k for k in wanted.keys() & has if _is_same(wanted[k], has[k])}
    worth = {k: ("torch" in v, sum(map(is_large, v)), len(v)) for k, v in offers.items() if v}
    for other in sorted(worth, key=worth.__getitem__, reverse=True):
        with usage.locked(other.name, context, alone=False) as is_there:
            if is_there and (other / "ready").exists():
                return set(_link(other, folder, offers[other]))
    return set()


def _interpreter(venv: Path) -> tuple[Path, list[str]]:
    lines = (venv / "pyvenv.cfg").read_text().splitlines()
    return (venv / "bin/python").resolve(), [e for e in lines if e.startswith("version_info")]


def _is_same(one: Pin, other: Pin) -> bool:
    """Locks differ in how many of a release's files they list."""
    return one.version == other.version and not {*one.hashes}.isdisjoint(other.hashes)


def _link(source: Path, folder: Path, names: set[str]) -> Iterator[str]:
    """A package whose files are not all there, or not listed, is left to be installed."""
    made: set[str] = set()
    for record in source.glob("lib/*/site-packages/*.dist-info/RECORD"):
        name = canonicalize_name(record.parent.name.partition("-")[0])
        if name not in names:
            continue
        packages = str(record.parent.parent.relative_to(source))
        with record.open(newline="", encoding="utf-8") as file:
            listed = [row[0] for row in csv.reader(file) if row]
        files = [os.path.normpath(os.path.join(packages, each)) for each in listed]
        is_whole = all(
            not e.startswith(("/", "..")) and os.path.isfile(f"{source}/{e}") for e in files
        )
        if not is_whole or f"{record.parent.name}/METADATA" not in listed:
            continue
        tag = f"cpython-{record.parents[2].name.removeprefix('python').replace('.', '')}"
        for each in files:
            _link_file(each, source, folder, made)
            parent, _, leaf = each.rpartition("/")
            if leaf.endswith(".py"):
                compiled = f"{parent}/__pycache__/{leaf[:-3]}.{tag}.pyc"
                if os.path.exists(f"{source}/{compiled}"):
                    _link_file(compiled, source, folder, made)
        yield name


def _link_file(name: str, source: Path, folder: Path, made: set[str]) -> None:
    old, new = f"{source}/{name}", f"{folder}/{name}"
    if (parent := os.path.dirname(new)) not in made:
        os.makedirs(parent, exist_ok=True)
        made.add(parent)
    try:
        if name.startswith("bin/") and not os.path.lexists(new) and _is_script(old):
            # It names its interpreter, and would otherwise run in the other venv.
            text = Path(old).read_bytes()
            Path(new).write_bytes(text.replace(os.fsencode(source), os.fsencode(folder)))
            shutil.copymode(old, new)
        else:
            os.link(old, new)
    except FileExistsError:  # two packages may have the same file
        pass
    except OSError:  # not every file system has hard links
        shutil.copy2(old, new)


def _is_script(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(2) == b"#!"
