"""Read a user's repository. Nothing here writes to it, not even its index."""

import os
import shutil
import subprocess
from pathlib import Path

from torchrig.environments.secrets import without_credentials
from torchrig.errors import BuildError, InputError

# A hook sets these, and they would lead every command to the user's own repository.
_REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_SUBMODULE = "160000"


def git(folder: Path, *arguments: str | Path) -> str:
    variables = {name: value for name, value in os.environ.items() if name not in _REDIRECTING}
    try:
        done = subprocess.run(
            ["git", "-C", folder, "-c", f"core.hooksPath={os.devnull}", *arguments],
            env={**variables, "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except FileNotFoundError as error:
        raise BuildError("This needs git, which is not on the PATH.") from error
    if done.returncode:
        printed = without_credentials(done.stderr.decode(errors="replace").strip())
        raise BuildError(f"git {arguments[0]} failed in {folder}:\n{printed}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def names(folder: Path, *arguments: str) -> list[str]:
    """What a command prints with -z."""
    return list(filter(None, git(folder, arguments[0], "-z", *arguments[1:]).split("\0")))


def top_of(folder: Path) -> Path | None:
    """None unless a repository holds the folder, and does not ignore it."""
    if not any((each / ".git").exists() for each in (folder, *folder.parents)):
        return None
    top = Path(git(folder, "rev-parse", "--show-toplevel"))
    return top if top == folder or names(folder, "ls-files", "-co", "--exclude-standard") else None


def find_commit(top: Path, revision: str) -> str | None:
    try:
        # In two steps, since a suffix would become part of the pattern in `:/text`.
        found = git(top, "rev-parse", "--verify", "--end-of-options", revision)
        return git(top, "rev-parse", "--verify", f"{found}^{{commit}}")
    except BuildError:
        return None


def commit_of(top: Path, revision: str) -> str:
    for name in (revision, f"origin/{revision}"):
        if (commit := find_commit(top, name)) and not commit.startswith("^"):
            return commit
    raise InputError(f"{top} has no revision '{revision}'. If it is on a remote, fetch it first.")


def read_file(top: Path, commit: str, path: Path) -> bytes | None:
    try:
        return os.fsencode(git(top, "cat-file", "blob", f"{commit}:{path.relative_to(top)}"))
    except BuildError:
        return None


def borrow(top: Path, copy: Path) -> None:
    """Make `copy` a repository that reads the objects and tags of `top`, for a build's version."""
    common = top / git(top, "rev-parse", "--git-common-dir")
    copy.mkdir(parents=True, exist_ok=True)
    hashing = git(top, "rev-parse", "--show-object-format")
    git(copy, "init", "--quiet", "--template=", f"--object-format={hashing}")
    (copy / ".git/objects/info/alternates").write_bytes(os.fsencode(common / "objects"))
    tags = git(top, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (copy / ".git/packed-refs").write_bytes(os.fsencode(tags and f"{tags}\n"))
    if (common / "shallow").exists():
        shutil.copy(common / "shallow", copy / ".git")


def check_out(top: Path, commit: str, copy: Path) -> None:
    """With the submodules that the user has checked out."""
    borrow(top, copy)
    git(copy, "checkout", "--quiet", "--detach", commit)
    for entry in names(top, "ls-tree", "-r", commit):
        facts, _, name = entry.partition("\t")
        mode, _, inner = facts.split()
        if mode == _SUBMODULE and (top / name / ".git").exists():
            check_out(top / name, inner, copy / name)


def fetch(address: str, commit: str, copy: Path) -> None:
    git(copy.parent, "clone", "--quiet", "--no-checkout", "--", address, copy)
    if not find_commit(copy, commit):  # one that no branch has, such as a pull request's
        git(copy, "fetch", "--quiet", "--end-of-options", "origin", commit)
    git(copy, "checkout", "--quiet", "--detach", commit_of(copy, commit))
    git(copy, "submodule", "update", "--quiet", "--init", "--recursive")
