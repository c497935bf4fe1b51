"""Work that a step hands to other threads or processes, and returns without waiting for."""

from __future__ import annotations

import os
import threading
import time
from time import perf_counter_ns
from typing import Callable, Iterable, NamedTuple

from torchrig.protocol import Waits
from torchrig.worker import machine, process_tree
from torchrig.worker.idle_threads import IdleThreads
from torchrig.worker.timing import time_block

# The threads of torch.jit.fork. OpenMP's are left alone: they spin when they have no work.
_INTEROP_THREADS = ("pt_thread_pool", "PTThreadPool")
_POLL_SECONDS = 0.0002
_ENDLESS_NS = 4e9  # what is still busy after this long is not finishing a step's work
_TRIAL_STEPS, _TRIAL_NS = 32, 300e6
_LONG_TRIAL_NS = 2e9  # a trial so long is not swayed by a pause of the machine
_LEAST_SHARE = 0.02  # of the trial's time; less can't move a verdict
_BACKLOG_SHARE, _BACKLOG_GROWTH = 0.25, 1.5
_PAST_ANY_QUEUE = 2  # times the steps' own time; a queue of fixed length would have held them back


class _State(NamedTuple):
    busy: bool
    cpu_ns: int
    waited_ns: int  # for a core


class Background:
    """Knows the tasks that were there when it last looked. An `endless` one never came to rest.

    `pool` has the ids of the threads among which torch divides the step's own operators.
    """

    def __init__(self, pool: list[int]) -> None:
        self.pool = [f"/proc/{os.getpid()}/task/{thread}" for thread in pool]
        self._tasks: list[str] = []
        self._native: list[str] = []
        self._rested_ns = self._blocked_ns = 0
        self._threads: IdleThreads | None = None
        self.endless = False

    def look(self) -> bool:
        """Whether there are any to wait for."""
        pid, main = os.getpid(), threading.current_thread()
        pythons = {str(each.native_id) for each in threading.enumerate() if each is not main}
        threads = process_tree.tasks(pid)
        self._tasks = [
            task
            for task in threads
            if os.path.basename(task) in pythons or machine.read(f"{task}/comm") in _INTEROP_THREADS
        ]
        known = {*self._tasks, *self.pool, f"/proc/{pid}/task/{threading.get_native_id()}"}
        self._native = [task for task in threads if self._tasks and task not in known]
        for descendant in process_tree.descendants(pid):
            self._tasks += process_tree.tasks(descendant)
        return bool(self._tasks) and not self.endless

    def count_blocked_threads(self) -> None:
        """From now on, a Python thread that is blocked in its work is waited for too."""
        self._threads = IdleThreads()

    def cpu_ns(self) -> int:
        return _used_ns(self._states().values())

    def wait(self, undisturbed: bool = False) -> int:
        """Until they are idle. Returns the time that their work took, without that of polling.

        That is as if no other program had wanted their cores, if `undisturbed`.
        """
        self._blocked_ns = 0
        if self.endless or not self._tasks:
            return 0
        started = perf_counter_ns()
        own_ns = time.thread_time_ns()
        first = states = self._states()
        # Reading their states gives them the core, and so they may finish before the first look.
        off_core_ns = perf_counter_ns() - started - (time.thread_time_ns() - own_ns)
        unseen_ns = max(0, min(off_core_ns, _used_ns(first.values()) - self._rested_ns))
        started = active = perf_counter_ns()
        native_since = _used_ns(map(_state, self._native))
        while True:
            native = [_state(task) for task in self._native]
            # Work passes from task to task, so one look that finds none running is not enough.
            previous, states = states, self._states()
            busy = any(each.busy for each in states.values())
            blocked = bool(not busy and self._threads and not self._threads.are_all_idle())
            if busy or blocked or states != previous:
                native_since = _used_ns(native)
            elif not self._may_wait_for(native, native_since, states.values()):
                break
            delayed = max(states[task].waited_ns - first[task].waited_ns for task in states)
            if active - started - delayed > _ENDLESS_NS:
                self.endless = True
                break
            # A thread that wakes by the clock is seen at rest only by two looks close together.
            time.sleep(max(_POLL_SECONDS, busy * (active - started) / 16e9))
            before, active = active, perf_counter_ns()
            self._blocked_ns += blocked * (active - before)
        polling_ns, self._rested_ns = time.thread_time_ns() - own_ns, _used_ns(states.values())
        used = [max(0, states[task].cpu_ns - first[task].cpu_ns) for task in states]
        kept = [
            max(0, states[task].waited_ns - first[task].waited_ns - polling_ns) for task in states
        ]
        longest = max(used if undisturbed else map(sum, zip(used, kept)))
        seen_ns = max(longest, sum(used) // _cores()) + self._blocked_ns
        return unseen_ns + min(active - started, seen_ns)

    def wait_for_all(self, undisturbed: bool = False) -> int:
        """Those that have begun since the last look too.

        Looking hands over the GIL, and the work done meanwhile would go uncounted. So it is second.
        """
        waited_ns = self.wait(undisturbed)
        known, blocked_ns = set(self._tasks), self._blocked_ns
        if self.look() and not known.issuperset(self._tasks):
            waited_ns += self.wait(undisturbed)
            self._blocked_ns += blocked_ns
        return waited_ns

    def outlasts(self, step: Callable[[], object], synchronize: Callable[[], object]) -> Waits:
        """The threads that a block's time must wait for, if any.

        On one core it must, if any are computing. With more, or if they are blocked, a queue of
        fixed length, such as a DataLoader's, overlaps with the next steps for good, and only a
        backlog counts.
        """
        if not self.look():
            return ""
        self.count_blocked_threads()
        self.wait()
        found = self._trial(step, synchronize)
        # A pause of this thread may have let them catch up, so two trials of three decide.
        if found is None:
            found = self._trial(step, synchronize) and self._trial(step, synchronize)
        if found != "blocked":
            self._threads = None
        return found or ""

    def _trial(self, step: Callable[[], object], synchronize: Callable[[], object]) -> Waits | None:
        """Ever longer blocks. Returns None if the tasks worked and kept up with short ones."""
        used, steps, spent, waits, step_ns = self.cpu_ns(), 1, 0.0, [0], []
        while steps <= 2 or (steps <= _TRIAL_STEPS and spent < _TRIAL_NS):
            elapsed = time_block(step, steps, synchronize)
            waits.append(self.wait_for_all())
            step_ns.append((elapsed + waits[-1]) / steps)
            steps *= 2
            # At the usual pace, or one pause would end the trial and make their work look slight.
            spent = (steps - 1) * sorted(step_ns)[(len(step_ns) - 1) // 2]
        if self.endless:
            return ""
        used = self.cpu_ns() - used
        grows = waits[-1] > max(_BACKLOG_SHARE * elapsed, _BACKLOG_GROWTH * waits[-2])
        piles_up = grows or waits[-1] > _PAST_ANY_QUEUE * elapsed
        if piles_up and 2 * self._blocked_ns > waits[-1]:
            return "blocked"
        if used >= _LEAST_SHARE * spent and (piles_up or _cores() == 1):
            return "computing"
        return None if used and spent < _LONG_TRIAL_NS else ""

    def _may_wait_for(self, native: list[_State], since_ns: int, tasks: Iterable[_State]) -> bool:
        """A thread that divides an operator sleeps until its own OpenMP threads have ended it.

        Each has no more to do than it did, so what runs for longer than that is only spinning.
        """
        allowed_ns = (_used_ns(tasks) - self._rested_ns) * len(native)
        return any(each.busy for each in native) and _used_ns(native) - since_ns < allowed_ns

    def _states(self) -> dict[str, _State]:
        return {task: _state(task) for task in self._tasks}


def _state(task: str) -> _State:
    """One that has ended reads as idle, with no time."""
    return _State(machine.is_runnable(task), *machine.scheduled_ns(task))


def _used_ns(states: Iterable[_State]) -> int:
    return sum(each.cpu_ns for each in states)


def _cores() -> int:
    return len(os.sched_getaffinity(0))
