"""Keep the cache within its limit, by removing what was used longest ago."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from torchrig.atomic import atomic_path
from torchrig.environments import usage
from torchrig.environments.context import BuildContext
from torchrig.hashing import fingerprint

_KEY = "[0-9a-f]" * 16
_FOLDERS = {
    "venv": f"venvs/{_KEY}/ready",
    "installation": f"apptainer/packages/{_KEY}-{_KEY}/ready",
    "wheel": f"wheels/{_KEY * 4}/*.whl",
}
_SIZES = "sizes.json"
_ON_ITS_OWN = 1_000_000  # bytes; smaller files are counted by package
_PACKAGE_DEPTH = 4  # lib/python3.11/site-packages/torch


class Stored(NamedTuple):
    """`parts` has its bytes. A part that several share has the same name in each."""

    kind: str
    key: str
    used: float
    parts: Mapping[str, int]
    remove: Callable[[], None]


def enforce_limit(context: BuildContext, images: Iterable[Stored] = ()) -> None:
    kept = sorted((*_folders(context), *images), key=lambda each: each.used)
    before, count = _size(kept), len(kept)
    for each in list(kept):
        if _size(kept) <= context.limit:
            break
        with usage.locked(each.key, context, alone=True) as is_unused:
            if is_unused:
                each.remove()
                kept.remove(each)
    limit = f"--cache-limit ({context.limit / 1e9:g} GB)"
    if len(kept) < count:
        freed = (before - _size(kept)) / 1e9
        context.say(f"Removed {freed:.1f} GB that was used longest ago, to stay within {limit}.")
    if _size(kept) > context.limit:
        context.say(f"What is in use takes {_size(kept) / 1e9:.1f} GB, which is past {limit}.")


def _size(stored: Iterable[Stored]) -> int:
    return sum({name: size for each in stored for name, size in each.parts.items()}.values())


def _folders(context: BuildContext) -> Iterator[Stored]:
    for kind, pattern in _FOLDERS.items():
        for mark in context.cache.glob(pattern):
            folder = mark.parent
            with suppress(FileNotFoundError):  # another process has just removed it
                used = usage.last_used(folder.name, context) or mark.stat().st_mtime
                parts = {folder.name: mark.stat().st_size} if kind == "wheel" else parts_of(folder)
                yield Stored(kind, folder.name, used, parts, partial(_remove, mark))


def _remove(mark: Path) -> None:
    mark.unlink(missing_ok=True)
    shutil.rmtree(mark.parent, ignore_errors=True)


def parts_of(folder: Path) -> dict[str, int]:
    """Named by their inodes, which hard links share. They are counted once and kept."""
    with suppress(FileNotFoundError, ValueError):
        return dict(json.loads((folder / _SIZES).read_text()))
    parts: dict[str, int] = defaultdict(int)
    small = defaultdict(list)
    for parent, _, names in os.walk(folder):
        parts[folder.name] += os.lstat(parent).st_blocks * 512
        package = *Path(parent).relative_to(folder).parts[:_PACKAGE_DEPTH], "__pycache__" in parent
        for found in (os.lstat(os.path.join(parent, name)) for name in names):
            if found.st_size >= _ON_ITS_OWN:
                parts[str(found.st_ino)] = found.st_blocks * 512
            else:
                small[package].append((found.st_ino, found.st_blocks * 512))
    parts |= {fingerprint(sorted(each)): sum(size for _, size in each) for each in small.values()}
    if (folder / "ready").exists():
        with suppress(OSError), atomic_path(folder / _SIZES, replace=False) as file:
            file.write_text(json.dumps(parts))
    return parts
