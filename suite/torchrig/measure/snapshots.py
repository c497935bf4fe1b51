"""A user's folder as an archive, from which every run of a program or a test gets its own copy."""

import atexit
import os
import stat
import tarfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from torchrig.environments.context import BuildContext
from torchrig.environments.folders import NOT_THE_USERS, TOOLS, is_own_output
from torchrig.environments.temporary import temporary_folder
from torchrig.environments.wheels import sha256
from torchrig.errors import InputError
from torchrig.hashing import fingerprint
from torchrig.measure.input_hashes import WRITTEN, marks_a_run
from torchrig.plan.folders import Folder
from torchrig.results.files import JOURNAL

MOST_BYTES, MOST_FILES = 500_000_000, 50_000
_LARGE = 20_000_000  # bytes
_CODE = (".py", ".sh", ".toml", ".ini", ".cfg", ".yaml", ".yml")


def snapshot(root: Path, context: BuildContext, out: Path | None = None) -> Folder:
    """The folder of --files is linked to, and not copied."""
    data = context.files.resolve() if context.files else None
    is_linked = partial(_is_linked, root=root, data=data)
    left_out = {each.resolve() for each in (context.cache, out) if each}
    entries, size = [], 0
    for path in _walk(root, (root.resolve(), *left_out), is_linked):
        entries.append(path)
        size += 0 if is_linked(path) or path.is_dir() else path.stat().st_size
        if size > MOST_BYTES or len(entries) > MOST_FILES:
            raise _too_large(root, [each for each in entries if not is_linked(each)], size)
    cleanup = ExitStack()
    atexit.register(cleanup.close)
    archive = cleanup.enter_context(temporary_folder(context.folder("folders"))) / "folder.tar"
    hashes: dict[str, str | None] = {}
    with tarfile.open(archive, "w") as tar:
        for path in entries:
            member = tarfile.TarInfo(str(path.relative_to(root)))
            if is_linked(path):
                member.type, member.linkname = tarfile.SYMTYPE, str(path.resolve())
                tar.addfile(member)
            elif path.is_dir():
                member.type = tarfile.DIRTYPE
                tar.addfile(member)
            elif is_own_output(path):
                hashes[member.name] = None
            else:
                hashes[member.name] = _add_file(tar, member, path)
    code = {name: each for name, each in hashes.items() if name.endswith(_CODE) and each}
    return Folder(root, fingerprint(code), archive, hashes, frozenset(code))


def _add_file(tar: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> str:
    try:
        with path.open("rb") as file:
            found = os.fstat(file.fileno())
            member.size, member.mode = found.st_size, 0o755 if found.st_mode & 0o100 else 0o644
            tar.addfile(member, file)
        return sha256(path)[:16]
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from error


def _is_linked(path: Path, root: Path, data: Path | None) -> bool:
    """If all is data, only large files are: a program may write to any of the others."""
    if data is None or not path.resolve().is_relative_to(data):
        return False
    is_large = path.is_file() and path.stat().st_size > _LARGE
    return is_large or not root.resolve().is_relative_to(data)


def _walk(
    folder: Path, above: tuple[Path, ...], is_linked: Callable[[Path], bool]
) -> Iterator[Path]:
    """It follows links, but never into a folder of those `above`."""
    is_a_run = marks_a_run(folder / JOURNAL)
    for path in (folder / name for name in sorted(os.listdir(folder))):
        if path.name in TOOLS or (is_a_run and path.name in WRITTEN) or not _is_plain(path):
            continue
        if not path.is_dir() or is_linked(path):
            yield path
        elif path.resolve() not in above and not _is_not_the_users(path):
            yield path
            yield from _walk(path, (*above, path.resolve()), is_linked)


def _is_plain(path: Path) -> bool:
    """A file or a folder that can be read, and no socket, device or broken link."""
    return os.access(path, os.R_OK) and stat.S_IFMT(path.stat().st_mode) in (
        stat.S_IFREG,
        stat.S_IFDIR,
    )


def _is_not_the_users(folder: Path) -> bool:
    marked = any(os.path.exists(folder / name) for name in NOT_THE_USERS)
    return marked or marks_a_run(folder / JOURNAL)


def _too_large(root: Path, entries: list[Path], size: int) -> InputError:
    weights: Counter[str] = Counter()
    for path in entries:
        weights[path.relative_to(root).parts[0]] += path.stat().st_size if size > MOST_BYTES else 1
    largest = weights.most_common(1)[0][0]
    data = largest if (root / largest).is_dir() else "."
    return InputError(
        f"Each run gets a copy of {root}, which is past the limit of {MOST_BYTES // 10**6} MB and "
        f"{MOST_FILES:,} files. Much of it is {largest}. Data in the folder of --files is not "
        f"copied, so add --files {data}."
    )
