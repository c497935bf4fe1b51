"""The interpreter of one environment and round: it imports torch once and forks for each case.

It never runs an operator, touches a device or imports a user's code, because OpenMP and CUDA
don't survive a fork. It answers one request at a time, and ends when its input does.
"""

from __future__ import annotations

import base64
import gc
import os
import signal
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO

from torchrig.worker import machine, wire
from torchrig.worker.children import Child, HostGone, end_orphans


def main(start: wire.Message) -> None:
    # Libraries and users' code print and read, so the protocol moves to descriptors of its own.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    machine.adopt_orphans()
    server = Server(requests, start["spawn"])
    padding = bytearray(start["padding"])  # noqa: F841  (held, to shift the heap)
    try:
        _load(["torch", "torchrig.worker.session"])
        wire.send(replies, {"status": "ok"})
        while (request := wire.receive(requests)) is not None:
            wire.send(replies, server.answer(request))
    except (HostGone, ConnectionError):
        pass
    except Exception:
        traceback.print_exc()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        server.close()
        sys.stderr.flush()
        os._exit(0)  # unloading torch takes as long as several cases


def _load(modules: list[str]) -> None:
    """Import without collecting, then freeze: a child's collector would copy every page."""
    gc.disable()
    try:
        for module in modules:
            import_module(module)
        if sys.platform == "linux":
            os.sched_setaffinity(0, machine.USABLE)
    finally:
        gc.freeze()
        gc.enable()


class Server:
    def __init__(self, requests: IO[bytes], spawn: bool) -> None:
        self._requests = requests
        self._spawn = spawn or sys.platform == "darwin"
        self._children: dict[str, Child] = {}

    def answer(self, request: wire.Message) -> wire.Message:
        operation = request["op"]
        if operation == "usage":
            return machine.cpu_seconds()
        if operation == "preload":
            for module in request["modules"]:
                # A broken import is the finding of the cases that need it, which try again.
                with suppress(Exception):
                    _load([module])
            return {"status": "ok"}
        if operation == "append":
            path = Path(request["path"])
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(base64.b64decode(request["data"]))
            return {"status": "ok"}
        if operation == "close":
            self._children.pop(request["slot"]).end()
            if not self._children:
                end_orphans()
            return {"status": "ok"}
        if operation in ("open", "probe", "classifiers", "tests", "workloads"):
            child = Child(self._requests, request["timeout"], self._spawn)
            self._children[request["slot"]] = child
        return self._children[request["slot"]].ask(request)

    def close(self) -> None:
        for child in self._children.values():
            child.end()
        end_orphans()
