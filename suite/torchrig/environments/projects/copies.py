"""A copy of a project to lock and build in, so that the user's own folder never changes."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from torchrig.environments.context import BuildContext
from torchrig.environments.folders import NOT_THE_USERS, TOOLS, is_own_output
from torchrig.environments.projects import git
from torchrig.environments.projects.project import PYPROJECT, Project, decoded, read_toml, table
from torchrig.environments.temporary import temporary_folder
from torchrig.environments.wheels import sha256
from torchrig.errors import InputError
from torchrig.results.files import JOURNAL, REPORT, RESULT

LARGE = 20_000_000  # bytes; such a file is linked to, and known by its size and date
_OF_AN_INDEX = ("*.whl", "*/*.whl", "*-[0-9]*.tar.gz", "*/index.html")
_OF_A_RUN = ((JOURNAL,), (RESULT, REPORT))
_OF_REQUIREMENTS = r"(.*(requirement|constraint).*|(.*[-_.])?reqs?([-_.].*)?)"  # not word_freq
_SETTINGS = re.compile(
    rf"(pyproject|uv|pylock.*)\.toml|setup\.(py|cfg)|.*\.lock|{_OF_REQUIREMENTS}\.(txt|in)"
)


@dataclass(frozen=True)
class Copy:
    """Each file is at its own absolute path under `root`. `top` is the folder that was copied."""

    project: Project
    root: Path
    top: Path

    def of(self, real: Path) -> Path:
        return self.root / real.relative_to("/")

    def real(self, path: Path) -> Path:
        return "/" / path.relative_to(self.root) if path.is_relative_to(self.root) else path

    def without_root(self, text: str) -> str:
        return text.replace(self.root.as_uri(), "file://").replace(str(self.root), "")

    @property
    def folder(self) -> Path:
        return self.of(self.project.folder)

    @cached_property
    def hashes(self) -> dict[Path, str]:
        """By each file's real path. Ask before anything is built here."""
        return {self.real(path): identity(path) for path in walk(self.of(self.top), set())}

    def settings(self) -> dict[str, str]:
        """The hashes of the files that say what it depends on."""
        return {
            str(path): digest
            for path, digest in self.hashes.items()
            if is_setting(path) or path == self.project.file
        }


def is_setting(path: Path) -> bool:
    """Whether it may say what a project depends on."""
    is_listed = path.suffix in (".txt", ".in") and re.fullmatch(_OF_REQUIREMENTS, path.parent.name)
    return bool(is_listed or _SETTINGS.fullmatch(path.name))


@contextmanager
def copy_of(project: Project, context: BuildContext, only: Sequence[Path] = ()) -> Iterator[Copy]:
    """If the files `only` are all that matters, the rest is not copied."""
    with temporary_folder(context.folder("projects")) as root:
        copy = Copy(project, root.resolve(), project.top or workspace_of(project.folder))
        place = copy.of(copy.top)
        if project.top and project.commit:
            git.check_out(project.top, project.commit, place)
        else:
            _copy_files(copy, only or working_files(project, copy.top, context))
        if not copy.folder.is_dir():
            raise InputError(f"{project.folder} is not in the commit {project.commit}.")
        for name in copy.settings():  # which also takes every hash, before anything is added
            _link_what_it_names(copy, Path(name))
        yield copy


def workspace_of(folder: Path) -> Path:
    """The root of the uv workspace that it is a member of, or else itself."""
    for above in folder.parents:
        if (above / PYPROJECT).is_file():
            listed = table(read_toml(above / PYPROJECT), "tool", "uv", "workspace")
            members, excluded = (
                any(folder in above.glob(each) for each in listed.get(key, ()) if each != ".")
                for key in ("members", "exclude")
            )
            return above if members and not excluded else folder
    return folder


def working_files(project: Project, top: Path, context: BuildContext) -> list[Path]:
    """Those that git has or would add, and a lock even if it is ignored."""
    left_out = {context.cache.resolve()}
    if not project.top:
        # setuptools would put what an earlier build left there into the wheel.
        return [e for e in walk(top, left_out | {project.folder / "build"}) if not _is_log(e)]
    found = _in_repository(top, left_out)
    for folder in (project.folder, workspace_of(project.folder)):
        found += [path for path in folder.iterdir() if _SETTINGS.fullmatch(path.name)]
    found += [project.file] if project.file else []
    return sorted({path for path in found if path.is_symlink() or path.is_file()})


def is_modified(project: Project, context: BuildContext) -> bool:
    """Whether the folder differs from its commit. Results that were saved there don't count."""
    assert project.top is not None
    top, left_out = project.top, {context.cache.resolve()}
    # Unlike `diff`, `status` leaves the index alone when it is told to take no locks.
    changed = git.names(top, "status", "--porcelain", "--untracked-files=no")
    return bool(changed or _untracked(top, left_out))


def _in_repository(top: Path, left_out: set[Path]) -> list[Path]:
    found = _untracked(top, left_out)
    for path in (top / name for name in git.names(top, "ls-files", "--cached")):
        is_submodule = not path.is_symlink() and (path / ".git").exists()
        found += _in_repository(path, left_out) if is_submodule else [path]
    return found


def _untracked(top: Path, left_out: set[Path]) -> list[Path]:
    paths = [top / name for name in git.names(top, "ls-files", "--others", "--exclude-standard")]
    folders = {each for path in paths for each in path.parents if top in each.parents}
    skipped = {each for each in folders if _is_left_out(each, left_out)}
    return [path for path in paths if skipped.isdisjoint(path.parents) and not _is_log(path)]


def walk(folder: Path, left_out: set[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name in TOOLS:
            continue
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir() and os.access(path, os.R_OK) and not _is_left_out(path, left_out):
            yield from walk(path, left_out)


def _is_left_out(folder: Path, left_out: set[Path]) -> bool:
    marked = any(os.path.exists(folder / name) for name in NOT_THE_USERS)
    is_a_run = any(all(os.path.exists(folder / name) for name in each) for each in _OF_A_RUN)
    is_a_run = is_a_run and not any(folder.glob("*.py"))
    is_a_tools = folder.name in TOOLS or folder.name.endswith(".egg-info")
    return marked or is_a_run or is_a_tools or folder in left_out


def _is_log(path: Path) -> bool:
    """It would make a new environment of every command, and none could be resumed."""
    return path.suffix == ".log" or path.name == "nohup.out" or is_own_output(path)


def identity(path: Path) -> str:
    if not path.is_file():
        return os.readlink(path)
    found = path.stat()
    return f"{found.st_size} {found.st_mtime_ns}" if found.st_size > LARGE else sha256(path)


def _copy_files(copy: Copy, files: Sequence[Path]) -> None:
    project, place = copy.project, copy.of(copy.top)
    copy.folder.mkdir(parents=True)
    for path in files:
        target = copy.of(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink():
            real = path.resolve()
            is_inside = real.is_relative_to(copy.top)
            target.symlink_to(os.path.relpath(real, path.parent) if is_inside else real)
        elif path.stat().st_size > LARGE:
            target.symlink_to(path)
        elif os.access(path, os.R_OK):
            shutil.copy(path, target)
    if project.top and (head := git.find_commit(project.top, "HEAD")):
        git.borrow(project.top, place)
        git.git(place, "update-ref", "--no-deref", "HEAD", head)
        git.git(place, "read-tree", head)


def _link_what_it_names(copy: Copy, file: Path) -> None:
    """Paths that lead out of the copy, and wheels that git ignores."""
    if not copy.of(file).is_file():
        return
    text = decoded(copy.of(file).read_bytes())
    for word in {*re.findall(r"(?<![\w:/.-])[\w.][\w./+-]{0,200}", re.sub(r"http\S+", "", text))}:
        real = Path(os.path.normpath(file.parent / word))
        if not os.path.exists(real) or copy.top.is_relative_to(real) or real.name == "build":
            continue
        found = [real]
        if real.is_relative_to(copy.top) and real.suffix != ".whl":
            found = [each for pattern in _OF_AN_INDEX for each in real.glob(pattern)]
        for each in found:
            above = copy.of(each).parent
            if not os.path.lexists(copy.of(each)) and above.resolve() == above:
                above.mkdir(parents=True, exist_ok=True)
                copy.of(each).symlink_to(each)
