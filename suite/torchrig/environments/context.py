"""Where and how environments are built: the options that all of them share."""

import ctypes
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from torchrig.environments.secrets import without_credentials
from torchrig.errors import BuildError

_PR_SET_PDEATHSIG = 1
_DOWNLOAD = "Check the network and uv's index, and try again."
# By what uv says.
_REMEDIES = {
    "No space left|quota exceeded": "Make room with `torchrig clean` and `uv cache clean`, "
    "or choose another disk with --cache-dir and UV_CACHE_DIR.",
    "Hash mismatch": "The file is not the one that was locked. Check the index, try again after "
    "`uv cache clean`, and renew the lock with `torchrig lock` only if you trust the new file.",
    "Failed to (download|fetch)": _DOWNLOAD,
}


@dataclass(frozen=True)
class BuildContext:
    """A `frugal` one leaves no copy in uv's cache, so removing an environment frees its space."""

    cache: Path
    runtime: str = "auto"
    base_image: str | None = None
    offline: bool = False
    files: Path | None = None
    say: Callable[[str], None] = lambda _: None
    frugal: bool = False
    tells_runtime: bool = True
    limit: float = 100e9  # bytes

    def folder(self, name: str) -> Path:
        path = self.cache / name
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BuildError(f"Can't make {path}: {error.strerror}. Try --cache-dir.") from error
        return path

    @contextmanager
    def scratch_folder(self, key: str) -> Iterator[Path]:
        """An empty folder, named so that the next build or `clean` removes a killed one's."""
        path = self.folder("contexts") / key
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir()
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    @contextmanager
    def exclusive(self, key: str) -> Iterator[None]:
        """Keep other torchrig processes from building the same thing at the same time."""
        lock = FileLock(self.folder("busy") / key)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            self.say("Waiting for another torchrig that is building the same environment.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def uv(
        self,
        doing: str,
        *arguments: str | Path,
        variables: Mapping[str, str] | None = None,
        folder: Path | None = None,
    ) -> None:
        """By default in the cache, where no project's settings apply but the user's mirrors do."""
        from uv import find_uv_bin  # only here, since tests/on-gpu runs where there is none

        done = subprocess.run(
            [find_uv_bin(), "--quiet", "--color=never", *["--offline"] * self.offline, *arguments],
            cwd=folder or self.folder("."),
            env={**os.environ, **(variables or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            preexec_fn=die_with_parent if sys.platform == "linux" else None,
        )
        if done.returncode:
            raise BuildError(f"Could not {doing}:\n{self._with_remedy(done.stderr.strip())}")

    def _with_remedy(self, printed: str) -> str:
        remedies = [text for sign, text in _REMEDIES.items() if re.search(sign, printed)]
        if self.offline and remedies[:1] in ([], [_DOWNLOAD]):
            remedies = ["It is not in the cache. Run once without --offline."]
        return "\n".join([without_credentials(printed), *remedies[:1]])


def die_with_parent() -> None:
    """Or it would go on writing into a folder whose lock a killed host has let go."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def gigabytes_for(lock: str) -> float:
    """PyPI's Linux torch brings the CUDA libraries: up to 6.5 GB. Other builds are near 1 GB."""
    if re.search(r"^nvidia-(?!ml-py)", lock, re.MULTILINE):
        return 7
    return 2 if re.search(r"^torch\b(?![_-])", lock, re.MULTILINE) else 0.5


def require_disk(folder: Path, lock: str, copies: int = 1) -> None:
    needed = copies * gigabytes_for(lock)
    free = shutil.disk_usage(folder).free / 1e9
    if free < needed:
        raise BuildError(
            f"Building needs about {needed:g} GB under {folder}, which has {free:.1f} GB free. "
            "Make room with `torchrig clean`, or choose another disk with --cache-dir."
        )
