"""The life of the process that holds a case: start, ask, stop while idle, and end."""

from __future__ import annotations

import os
import select
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import IO, Any

from torchrig import protocol
from torchrig.protocol import (
    Close,
    Failure,
    FailureStatus,
    Open,
    Request,
    RunSeries,
    Sample,
    Sustain,
)
from torchrig.worker import machine
from torchrig.worker.process_tree import TreeWatch

_OUTPUT_KEPT = 4000  # bytes from the end of what a child printed, shown if it dies
# A dead child's pipe stays open while its own children live, so look at it now and then.
_POLL_SECONDS = 0.5
_JOB_ENDING_SECONDS = 1
_SPAWNED = (
    "import sys; sys.path[0] = sys.argv[1]; from torchrig.worker.imports import load_torch;"
    "import gc; gc.disable(); load_torch(); gc.freeze(); gc.enable();"
    "from torchrig.worker.serving import serve; serve(*map(int, sys.argv[2:]))"
)


class HostGone(Exception):
    """The host closed its end while a child was working."""


class Child:
    """It is `sound` until it gives a failure for an answer, or says that it is unfit."""

    def __init__(self, host: IO[bytes], timeout: float, spawn: bool) -> None:
        self._host, self.sound = host, True
        self._exit: int | None = None
        self._cases = 0
        self.begin_case(timeout)
        (requests, to_child), (from_child, replies), (self._output, output) = (
            os.pipe() for _ in range(3)
        )
        self.pid = _start(requests, replies, output, spawn)
        for descriptor in (requests, replies, output):
            os.close(descriptor)
        self._requests, self._replies = os.fdopen(to_child, "wb"), os.fdopen(from_child, "rb")

    def begin_case(self, timeout: float) -> None:
        self._timeout, self._spent = timeout, 0.0
        self._printed, self._cases = b"", self._cases + 1
        self._oom_kills = machine.oom_kills()

    def ask(self, request: Request[Any]) -> Any:
        """The child runs only during this call: an idle OpenMP pool would spin."""
        return self.tell(request)([self])

    def tell(self, request: Request[Any]) -> Callable[[list[Child]], Any]:
        """Let it start on a request. The function that is returned waits for its reply.

        It reads what the given children print meanwhile, since one whose pipe is full would stall.
        """
        if isinstance(request, (Sustain, Close)):
            self._spent = 0
        reads_peak = isinstance(request, Sample) or (
            isinstance(request, Open) and request.inspect and not request.shared
        )
        watch = TreeWatch(self.pid) if reads_peak else None
        if watch:
            watch.look()
        started = time.monotonic()
        self._signal(signal.SIGCONT)
        with suppress(BrokenPipeError):
            protocol.send(self._requests, request)
        for_others = request.series["most_seconds"] if isinstance(request, RunSeries) else 0
        return lambda busy: self._reply(started, for_others, watch, busy)

    def _reply(
        self, started: float, for_others: float, watch: TreeWatch | None, busy: list[Child]
    ) -> Any:
        reply = self._await(started + self._timeout - self._spent + for_others, watch, busy)
        self._spent += reply["own_ns"] / 1e9 if "own_ns" in reply else time.monotonic() - started
        if self._exit is None:
            self._signal(signal.SIGSTOP)
            self._wait(os.WUNTRACED)
        if watch and reply["status"] == "ok":
            watch.look()
            _add_tree_peak(reply, watch)
        if reply["status"] != "ok" and self._cases > 1:
            reply["after_others"] = True
        self.sound &= reply["status"] == "ok" and reply.get("fit", True)
        return reply

    def end(self) -> None:
        if sys.platform == "linux" and self._exit is None:
            # Freeing its pages takes as long as several blocks, and the arms share one core.
            with suppress(ProcessLookupError):
                os.sched_setaffinity(self.pid, machine.USABLE)
        self._kill()
        with suppress(BrokenPipeError):
            self._requests.close()
        self._replies.close()
        os.close(self._output)

    def _await(self, deadline: float, watch: TreeWatch | None, busy: list[Child]) -> Any:
        printing = {child._output: child for child in busy}
        watched = [self._replies.fileno(), *printing, self._host.fileno()]
        while self._exit is None:
            left = deadline - time.monotonic()
            if left <= 0 and not select.select([self._replies], [], [], 0)[0]:
                self._kill()
                return Failure(status="timeout", reason=f"no end after {self._timeout:g} s")
            pause = watch.look_if_due() if watch else _POLL_SECONDS
            ready = select.select(watched, [], [], max(0, min(left, pause)))[0]
            if self._host.fileno() in ready:  # the host never sends ahead, so this is its end
                raise HostGone
            for output in printing.keys() & set(ready):
                if not printing[output]._read_output():
                    watched.remove(output)
            if self._replies.fileno() in ready:
                return protocol.receive(self._replies) or self._exit_reply()
            self._wait(os.WNOHANG)
        return self._exit_reply()

    def _read_output(self) -> bool:
        chunk = os.read(self._output, 1 << 16)
        self._printed = (self._printed + chunk)[-_OUTPUT_KEPT:]
        return bool(chunk)

    def _exit_reply(self) -> Failure:
        self._kill()
        assert self._exit is not None
        if select.select([self._output], [], [], 0)[0]:
            self._read_output()
        status: FailureStatus
        status, reason = "crashed", f"exited with code {os.WEXITSTATUS(self._exit)}"
        if os.WIFSIGNALED(self._exit):
            number = os.WTERMSIG(self._exit)
            reason = f"ended by signal {number} ({signal.strsignal(number)})"
            if number == signal.SIGKILL and machine.oom_kills() > self._oom_kills:
                status, reason = "out_of_memory", "killed by the kernel for lack of memory"
            elif number in (signal.SIGTERM, signal.SIGKILL):
                # If a whole job is being ended, our turn is next, and the case is not at fault.
                time.sleep(_JOB_ENDING_SECONDS)
        printed = self._printed.decode(errors="replace")
        return {"status": status, "reason": reason, "traceback": printed}

    def _kill(self) -> None:
        self._signal(signal.SIGKILL)
        self._wait(0)

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def _wait(self, flags: int) -> None:
        if self._exit is None:
            pid, status = os.waitpid(self.pid, flags)
            if pid and not os.WIFSTOPPED(status):
                self._exit = status


def _add_tree_peak(reply: Any, watch: TreeWatch) -> None:
    """A child knows the peak of its own process, and the metric is that of its whole tree."""
    part, name = (
        (reply["start"], "startup_memory") if "start" in reply else (reply, "peak_host_memory")
    )
    if peak := part["peak"]:
        part["values"][name] = watch.peak(peak["bytes"], peak["above"])


def end_orphans(spared: Iterable[Child] = ()) -> None:
    """End what cases started outside their process groups. Only while no case is open."""
    kept = {child.pid for child in spared}
    with suppress(ChildProcessError):
        while True:
            if kept or not os.waitpid(-1, os.WNOHANG)[0]:
                if not (orphans := set(machine.children()) - kept):
                    return
                for pid in orphans:
                    os.kill(pid, signal.SIGKILL)
                os.waitpid(orphans.pop(), 0)


def _start(requests: int, replies: int, output: int, spawn: bool) -> int:
    """Start a child in a process group of its own, so that signals reach what it starts."""
    if spawn:
        for descriptor in (requests, replies):
            os.set_inheritable(descriptor, True)
        command = [sys.executable, "-c", _SPAWNED, sys.path[0], str(requests), str(replies)]
        actions = [(os.POSIX_SPAWN_DUP2, output, target) for target in (1, 2)]
        return os.posix_spawn(command[0], command, os.environ, file_actions=actions, setpgroup=0)
    pid = os.fork()
    if pid:
        os.setpgid(pid, pid)
        return pid
    try:
        from torchrig.worker.serving import serve

        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.dup2(output, 1)
        os.dup2(output, 2)
        serve(requests, replies)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
