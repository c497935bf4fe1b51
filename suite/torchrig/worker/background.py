"""Work that a step hands to other threads or processes, and returns without waiting for."""

from __future__ import annotations

import os
import threading
import time
from time import perf_counter_ns
from typing import Callable, NamedTuple

from torchrig.worker import machine, process_tree
from torchrig.worker.timing import time_block

# The threads of torch.jit.fork. OpenMP's are left alone: they spin when they have no work.
_INTEROP_THREADS = ("pt_thread_pool", "PTThreadPool")
_POLL_SECONDS = 0.0002
_ENDLESS_NS = 2e9  # what is still busy after this long is not finishing a step's work
_TRIAL_STEPS, _TRIAL_NS = 32, 300e6
_LEAST_SHARE = 0.02  # of the trial's time; less can't move a verdict
_BACKLOG_SHARE, _BACKLOG_GROWTH = 0.25, 1.5


class _State(NamedTuple):
    busy: bool
    cpu_ns: int
    waited_ns: int  # for a core


class Background:
    """Knows the tasks that were there when it last `looked`."""

    def __init__(self) -> None:
        self._tasks: list[str] = []
        self._endless = False

    def look(self) -> bool:
        """Whether there are any to wait for."""
        pid, main = os.getpid(), threading.current_thread()
        pythons = {str(each.native_id) for each in threading.enumerate() if each is not main}
        self._tasks = [
            task
            for task in process_tree.tasks(pid)
            if os.path.basename(task) in pythons or machine.read(f"{task}/comm") in _INTEROP_THREADS
        ]
        for descendant in process_tree.descendants(pid):
            self._tasks += process_tree.tasks(descendant)
        return bool(self._tasks) and not self._endless

    def cpu_ns(self) -> int:
        return sum(each.cpu_ns for each in self._states().values())

    def wait(self) -> int:
        """Until they are idle. Returns the time that their work took, without that of polling."""
        if self._endless or not self._tasks:
            return 0
        started = active = perf_counter_ns()
        own_ns = time.thread_time_ns()
        first = states = self._states()
        while True:
            # Work passes from task to task, so one look that finds none running is not enough.
            previous, states = states, self._states()
            if states == previous and not any(each.busy for each in states.values()):
                break
            if active - started > _ENDLESS_NS:
                self._endless = True
                return 0
            time.sleep(max(_POLL_SECONDS, (active - started) / 16e9))
            active = perf_counter_ns()
        polling_ns = time.thread_time_ns() - own_ns
        used = [max(0, states[task].cpu_ns - first[task].cpu_ns) for task in states]
        kept = [
            max(0, states[task].waited_ns - first[task].waited_ns - polling_ns) for task in states
        ]
        longest = max(map(sum, zip(used, kept)))
        return min(active - started, max(longest, sum(used) // _cores()))

    def outlasts(self, step: Callable[[], object], synchronize: Callable[[], object]) -> bool:
        """Whether a block's time must include the wait.

        On one core it must, if there is any such work. With more, a queue of fixed length, such
        as a DataLoader's, overlaps with the next steps for good, and only a backlog counts.
        """
        if not self.look():
            return False
        self.wait()
        used, steps, spent, waits = self.cpu_ns(), 1, 0, [0]
        while steps <= 2 or (steps <= _TRIAL_STEPS and spent < _TRIAL_NS):
            elapsed = time_block(step, steps, synchronize)
            self.look()
            waits.append(self.wait())
            steps, spent = 2 * steps, spent + elapsed + waits[-1]
        if self._endless or self.cpu_ns() - used < _LEAST_SHARE * spent:
            return False
        backlog = waits[-1] > max(_BACKLOG_SHARE * elapsed, _BACKLOG_GROWTH * waits[-2])
        return backlog or _cores() == 1

    def _states(self) -> dict[str, _State]:
        return {task: _state(task) for task in self._tasks}


def _state(task: str) -> _State:
    """One that has ended reads as idle, with no time."""
    used, waited = map(int, machine.read(f"{task}/schedstat").split()[:2] or (0, 0))
    return _State(machine.read(f"{task}/stat").rpartition(") ")[2].startswith("R"), used, waited)


def _cores() -> int:
    return len(os.sched_getaffinity(0))
