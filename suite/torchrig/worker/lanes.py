"""Divide an interpreter into lanes: a fork for each, and a relay between them and the host.

From the host, a line begins with its lane's number. To the host, a line with a lane's number and a
size is followed by so many bytes of what that lane wrote. A size of 0 says that it has ended.
"""

from __future__ import annotations

import os
import select
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Callable, NamedTuple

from torchrig import protocol
from torchrig.worker import machine
from torchrig.worker.children import HostGone

Serve = Callable[[IO[bytes], IO[bytes]], None]

_CHUNK = 1 << 16


class _Fork(NamedTuple):
    pid: int
    requests: IO[bytes]
    replies: int


def divide(
    lanes: Sequence[protocol.Lane], requests: IO[bytes], replies: IO[bytes], serve: Serve
) -> None:
    """Returns when every lane has ended. In each, `serve` runs and never returns."""
    forks: list[_Fork] = []
    try:
        for lane in lanes:
            inherited = [requests.fileno(), replies.fileno()]
            inherited += [end for each in forks for end in (each.requests.fileno(), each.replies)]
            forks.append(_start(lane, inherited, serve))
        protocol.send(replies, protocol.DONE)
        _relay(forks, requests.fileno(), replies)
    finally:
        for fork in forks:
            os.kill(fork.pid, signal.SIGTERM)
        # Python misses a signal that comes just before it waits on a pipe, but not the pipe's end.
        for fork in forks:
            os.close(fork.replies)
            with suppress(BrokenPipeError):
                fork.requests.close()
        for fork in forks:
            os.waitpid(fork.pid, 0)


def _start(lane: protocol.Lane, inherited: list[int], serve: Serve) -> _Fork:
    (requests, to_lane), (from_lane, replies) = os.pipe(), os.pipe()
    if not (pid := os.fork()):
        try:
            for descriptor in (*inherited, to_lane, from_lane):
                os.close(descriptor)  # or a lane would not notice that its parent has gone
            if lane["cores"] and sys.platform == "linux":
                machine.confine(lane["cores"])
            if lane["gpus"]:
                os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(lane["gpus"])
            serve(os.fdopen(requests, "rb"), os.fdopen(replies, "wb"))
        finally:
            os._exit(1)
    os.close(requests)
    os.close(replies)
    return _Fork(pid, os.fdopen(to_lane, "wb"), from_lane)


def _relay(forks: Sequence[_Fork], requests: int, replies: IO[bytes]) -> None:
    live = {fork.replies: number for number, fork in enumerate(forks)}
    pending = bytearray()
    while live:
        for ready in select.select([requests, *live], [], [])[0]:
            chunk = os.read(ready, _CHUNK)
            if ready != requests:
                replies.write(b"%d %d\n%s" % (live[ready], len(chunk), chunk))
                replies.flush()
                if not chunk:
                    del live[ready]
            elif not chunk:
                raise HostGone
            else:
                pending += chunk
                if b"\n" in chunk:
                    *lines, pending = pending.split(b"\n")
                    for line in lines:
                        _pass_on(line, forks)


def _pass_on(line: bytearray, forks: Sequence[_Fork]) -> None:
    number, _, request = line.partition(b" ")
    if not number.isdigit():  # the interpreter itself is asked to exit
        raise HostGone
    stream = forks[int(number)].requests
    with suppress(BrokenPipeError):
        stream.write(request + b"\n")
        stream.flush()
