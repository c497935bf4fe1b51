"""Tell a Python thread that has no work from one that is blocked in its work, as on a disk.

The kernel calls both asleep. But an idle thread always sleeps at the same line.
"""

from __future__ import annotations

import sys
import threading
import time
import traceback
from typing import Hashable

from torchrig.worker import machine

_IDLE_SECONDS = 0.06  # asleep at one line for so long, a thread is taken to have no work
_LEARNING_SECONDS = 0.4


class IdleThreads:
    """Creating one watches the threads for a moment. One that keeps waking never counts as busy."""

    def __init__(self) -> None:
        self._idle_stacks: set[Hashable] = set()
        self._seen: dict[int, tuple[Hashable, float]] = {}  # by thread: its state, and since when
        self._polling: set[int] = set()
        deadline = time.monotonic() + _LEARNING_SECONDS
        while self._at_work() and time.monotonic() < deadline:
            time.sleep(_IDLE_SECONDS / 8)
        self._polling = self._at_work()

    def are_all_idle(self) -> bool:
        return not self._at_work() - self._polling

    def _at_work(self) -> set[int]:
        found, now, frames = set(), time.monotonic(), sys._current_frames()
        del frames[threading.get_ident()]
        for thread in threading.enumerate():
            if (ident := thread.ident) not in frames:
                continue
            stack = tuple((each.f_code, line) for each, line in traceback.walk_stack(frames[ident]))
            if stack in self._idle_stacks:
                continue
            task = f"/proc/self/task/{thread.native_id}"
            state = stack, machine.scheduled_ns(task)
            if machine.is_runnable(task) or self._seen.get(ident, (None,))[0] != state:
                self._seen[ident] = state, now
            if now - self._seen[ident][1] > _IDLE_SECONDS:
                self._idle_stacks.add(stack)
            else:
                found.add(ident)
        return found
