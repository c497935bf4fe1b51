"""Start a command with this environment's programs, and end all that it started."""

from __future__ import annotations

import json
import os
import resource
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from torchrig.protocol import Build
from torchrig.worker import machine
from torchrig.worker.children import end_orphans
from torchrig.worker.process_tree import ProgramWatch, descendants
from torchrig.worker.programs.workspace import Workspace

MAIN = "main"  # the stream of the command's own process, and of all that are not told apart
_HOOK = Path(__file__).with_name("hook")

# Both a shell and Python read this, so the interpreter's path may be long or hold a space.
_SCRIPT = """\
#!/bin/sh
'''exec' {python} "$0" "$@"
' '''
import sys
from importlib import import_module
from operator import attrgetter
if __name__ == "__main__":
    sys.exit(attrgetter({function!r})(import_module({module!r}))())
"""


@dataclass(frozen=True)
class Ended:
    """A negative `code` is a signal's number."""

    code: int
    ns: int
    cpu_ns: int
    peak: int | None
    timed_out: bool
    starved: bool


def variables_for(build: Build, workspace: Workspace) -> dict[str, str]:
    variables = {
        **os.environ,
        "PATH": os.pathsep.join([str(_programs(build["scratch"])), *os.get_exec_path()]),
        "PWD": str(workspace.folder),
        "TMPDIR": str(workspace.temporary),
        "TORCHINDUCTOR_CACHE_DIR": build["compile_cache"],
        "TRITON_CACHE_DIR": os.path.join(build["compile_cache"], "triton"),
    }
    if (threads := build["axes"]["threads"]) != "all":
        variables.update(OMP_NUM_THREADS=str(threads), MKL_NUM_THREADS=str(threads))
    if "calls" in build:
        variables.update(hooked(variables, {"calls": build["calls"]}))
    return variables


def hooked(variables: dict[str, str], told: dict[str, Any]) -> dict[str, str]:
    """The variables that make every Python of the program load hook/sitecustomize.py."""
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_HOOK), variables.get("PYTHONPATH")])),
        "PYTHONFAULTHANDLER": "1",
        "TORCHRIG_HOOK": json.dumps(told),
    }


def _programs(scratch: str) -> Path:
    """An image has no scripts such as torchrun, and an interpreter need not be named python."""
    folder = Path(scratch, "programs")
    if not (ready := folder / ".ready").exists():
        folder.mkdir(exist_ok=True)
        python, (major, minor) = shlex.quote(sys.executable), sys.version_info[:2]
        texts = dict.fromkeys(
            ("python", f"python{major}", f"python{major}.{minor}"),
            f'#!/bin/sh\nexec {python} "$@"\n',
        )
        for distribution in metadata.distributions():
            for point in distribution.entry_points:
                if point.group == "console_scripts" and "/" not in point.name:
                    module, _, function = "".join(point.value.split()).split("[")[0].partition(":")
                    script = _SCRIPT.format(python=python, module=module, function=function)
                    texts.setdefault(point.name, script)
        for name, text in texts.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
        ready.touch()
    return folder


def launch(
    words: Sequence[str],
    workspace: Workspace,
    variables: dict[str, str],
    logs: Path,
    most_seconds: float,
    progress: Path | None = None,
) -> Ended:
    """What it prints goes to files in `logs`. Its time begins anew whenever `progress` grows."""
    logs.mkdir(parents=True, exist_ok=True)
    used_ns, oom_kills = _children_ns(), machine.oom_kills()
    with (logs / f"{MAIN}.out").open("ab") as out, (logs / f"{MAIN}.err").open("ab") as err:
        process = subprocess.Popen(
            words,
            cwd=workspace.folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
    started = time.perf_counter_ns()
    watcher = _Watcher(most_seconds, progress)
    watcher.start()
    while (waited := os.wait4(-1, 0))[0] != process.pid:
        pass  # an orphan of its own
    elapsed, (_, status, usage) = time.perf_counter_ns() - started, waited
    code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
    process.returncode = code
    watcher.done.set()
    watcher.join()
    end_orphans()
    return Ended(
        code,
        elapsed,
        max(1, _children_ns() - used_ns),
        watcher.memory.peak(usage.ru_maxrss * 1024),
        watcher.timed_out,
        code != 0 and machine.oom_kills() > oom_kills,
    )


def _children_ns() -> int:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return round((usage.ru_utime + usage.ru_stime) * 1e9)


class _Watcher(threading.Thread):
    def __init__(self, most_seconds: float, progress: Path | None) -> None:
        super().__init__(daemon=True)
        self._most_seconds, self._progress = most_seconds, progress
        self.done, self.memory, self.timed_out = threading.Event(), ProgramWatch(), False

    def run(self) -> None:
        since, size = time.monotonic(), 0
        while not self.done.wait(self.memory.look()):
            if self._progress and (now := self._progress.stat().st_size) > size:
                since, size = time.monotonic(), now
            if time.monotonic() - since > self._most_seconds:
                self.timed_out = True
                for pid in descendants(os.getpid()):
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
