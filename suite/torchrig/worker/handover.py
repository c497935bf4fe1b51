"""Arms that pass the turn straight to each other, through a ring of named pipes.

A detour through the host takes longer than a short block, and lets the core go idle.
"""

from __future__ import annotations

import os
import select
from collections.abc import Iterator
from contextlib import suppress
from time import perf_counter_ns

from torchrig.protocol import Series
from torchrig.worker import process_tree

_TURN = b"."


def is_solitary() -> bool:
    """Whether nothing of this process can run while it waits, so that it need not be stopped."""
    return len(process_tree.tasks(os.getpid())) == 1 and not process_tree.descendants(os.getpid())


def try_pipe(path: str) -> None:
    """If the host hears this, the environment shares its pipes."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(descriptor, _TURN)
        finally:
            os.close(descriptor)


def turns(series: Series) -> Iterator[None]:
    """Yields whenever it is this arm's turn, and ends early if the series takes too long.

    The first and the last lap are empty, so that no arm times a block while another is still
    reading its request or already writing its reply.
    """
    # For reading and writing, which never waits for the other end.
    own, following = (os.open(path, os.O_RDWR) for path in (series["own"], series["following"]))
    poll = select.poll()
    poll.register(own, select.POLLIN)
    deadline = perf_counter_ns() + series["most_seconds"] * 1e9

    def wait() -> bool:
        left_ms = (deadline - perf_counter_ns()) / 1e6
        return bool(left_ms > 0 and poll.poll(left_ms) and os.read(own, 1))

    try:
        if series["leads"]:
            os.write(following, _TURN)
        for lap in range(series["leads"], series["turns"] + 2):
            if not wait():
                return
            if 0 < lap <= series["turns"]:
                yield
            os.write(following, _TURN)
        if series["leads"]:
            wait()
    finally:
        os.close(own)
        os.close(following)
