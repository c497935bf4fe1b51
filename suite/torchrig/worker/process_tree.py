"""The processes that a case has started, and the memory that they add to its own."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress

from torchrig.worker import machine

_WATCH_SECONDS = 0.005
_WATCH_SHARE = 0.05  # of the time may go to looking, which takes longer for large processes
_OWN_SIZES = ("Rss", "Anonymous", "Private_Dirty")  # which other processes seldom change


def tasks(pid: int) -> list[str]:
    """The folder of each of its threads."""
    try:
        return [f"/proc/{pid}/task/{thread}" for thread in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def _children(pid: int) -> list[int]:
    return [int(child) for task in tasks(pid) for child in machine.read(f"{task}/children").split()]


def descendants(pid: int) -> list[int]:
    found = _children(pid)
    return found + [each for child in found for each in descendants(child)]


def resident(pid: int | str = "self", field: str = "VmRSS") -> int | None:
    """Less the pages of files, which are mostly libraries' code and which the kernel can drop."""
    sizes = _sizes(f"/proc/{pid}/status")
    return sizes[field] - sizes["RssFile"] if {field, "RssFile"} <= sizes.keys() else None


def added_by_descendants(pid: int) -> int:
    """The bytes that they have resident and `pid` has not, with shared pages counted once.

    Only root may ask which pages two processes share, so this is the greater of two lower bounds.
    The first is close for forks of `pid`, and the second for programs that it has launched.
    """
    if not _children(pid):  # which is far quicker to read than any size
        return 0
    if len(spaces := _address_spaces(pid)) < 2 or not spaces[0]:
        return 0
    own, *others = spaces
    among_them = max(each["Shared_Dirty"] for each in others) - own["Shared_Dirty"]
    private = sum(each["Private_Dirty"] for each in others)
    shares = sum(each.get("Pss_Anon", 0) + each.get("Pss_Shmem", 0) for each in (own, *others))
    return max(private + max(0, among_them), shares - (resident(pid) or 0))


def _address_spaces(pid: int, parents: dict[str, int] | None = None) -> list[dict[str, int]]:
    """The sizes of that of `pid`, and then of those of its descendants.

    A child that is about to start a program runs in its parent's, while the parent waits.
    """
    children = _children(pid)  # first, so that such a parent is already waiting when it is read
    own = _sizes(f"/proc/{pid}/smaps_rollup")
    if parents and all(own.get(each) == parents.get(each) for each in _OWN_SIZES):
        return []
    return [own, *(each for child in children for each in _address_spaces(child, own) if each)]


def _sizes(path: str) -> dict[str, int]:
    return {k: int(v) * 1024 for k, v in re.findall(r"(\w+):\s+(\d+) kB", machine.read(path))}


class TreeWatch:
    """Looks at a child's tree from outside, since the kernel keeps a peak only for one process."""

    def __init__(self, pid: int) -> None:
        self._pid, self._due = pid, 0.0
        self._seen: list[tuple[int, int]] = []

    def look_if_due(self) -> float:
        """Returns the seconds until the next look."""
        started = time.monotonic()
        if started >= self._due:
            self.look()
            self._due = started + max(_WATCH_SECONDS, (time.monotonic() - started) / _WATCH_SHARE)
        return max(0.0, self._due - time.monotonic())

    def look(self) -> None:
        with suppress(KeyError):  # a process was ending
            added = added_by_descendants(self._pid)
            self._seen.append(((added and resident(self._pid)) or 0, added))

    def peak(self, own_peak: int, before: int) -> int:
        """`own_peak` is what the child itself read, above the `before` bytes that it began with."""
        throughout = min((added for _, added in self._seen), default=0)
        together = (min(own_peak, max(0, own - before)) + added for own, added in self._seen)
        return max([own_peak + throughout, *together])


class ProgramWatch:
    """The most memory that all descendants have together, less the pages of files."""

    def __init__(self) -> None:
        self._peak: int | None = None
        self._of_files: dict[int, int] = {}  # by process, the most that was seen

    def look(self) -> float:
        """Returns the seconds until the next look."""
        started, pids = time.thread_time(), descendants(os.getpid())
        found = []
        for pid in pids:
            if {"VmHWM", "RssFile"} <= (sizes := _sizes(f"/proc/{pid}/status")).keys():
                self._of_files[pid] = max(self._of_files.get(pid, 0), sizes["RssFile"])
                found.append(sizes["VmHWM"] - self._of_files[pid])  # it holds what came and went
        if len(found) > 1:
            shares = [each for pid in _children(os.getpid()) for each in _address_spaces(pid)]
            found.append(sum(each.get("Pss_Anon", 0) + each.get("Pss_Shmem", 0) for each in shares))
        self._peak = max([self._peak or 0, *found]) if found else self._peak
        return max(_WATCH_SECONDS, (time.thread_time() - started) / _WATCH_SHARE)

    def peak(self, largest_process: int) -> int | None:
        """`largest_process` is the kernel's figure, which is never under that of this one."""
        if self._peak is None or largest_process <= _sizes("/proc/self/status").get("VmHWM", 0):
            return self._peak
        return max(self._peak, largest_process - max(self._of_files.values()))
