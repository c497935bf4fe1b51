"""The interpreter of one environment and round: it imports torch once and forks for each case.

It never runs an operator, touches a device or imports a user's code, because OpenMP and CUDA
don't survive a fork. Built-in cases may share one child for each arm. It answers one request at a
time, as does each of its lanes, and ends when its input does.
"""

from __future__ import annotations

import base64
import gc
import os
import shutil
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from torchrig import protocol
from torchrig.protocol import (
    DONE,
    MAY_BE_INHERITED,
    Append,
    Close,
    Divide,
    Evaluate,
    Inquiry,
    MakeTemplates,
    Open,
    Preload,
    Read,
    Record,
    Remove,
    Request,
    RunSeries,
    TakeTurns,
    ToChild,
    TryPipe,
    Usage,
)
from torchrig.worker import handover, imports, lanes, machine
from torchrig.worker.children import Child, HostGone, end_orphans
from torchrig.worker.conformance.resuming import evaluate_all

_INQUIRY = ""  # the slot of a child that answers once; no arm has that label


def main(start: protocol.Startup) -> None:
    # Libraries and users' code print and read, so the protocol moves to descriptors of its own.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    padding = bytearray(start["padding"])  # noqa: F841  (held, to shift the heap)
    _serve(requests, replies, start["spawn"], loading=True)


def _serve(requests: IO[bytes], replies: IO[bytes], spawn: bool, loading: bool = False) -> None:
    """The whole life of an interpreter, or of a lane, which has torch already."""
    machine.adopt_orphans()
    server = Server(requests, spawn)
    try:
        if loading:
            with _freezing():
                cold = imports.load_torch()
                import_module("torchrig.worker.serving")
                machine.cores()  # once, and not in every child
            protocol.send(replies, protocol.Ready(status="ok", cold=cold))
        while (request := protocol.receive(requests)) is not None:
            if isinstance(request, Divide):
                server.close()
                lanes.divide(request.lanes, requests, replies, partial(_serve, spawn=spawn))
            else:
                protocol.send(replies, server.answer(request))
    except (HostGone, ConnectionError):
        pass
    except Exception:
        traceback.print_exc()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        server.close()
        sys.stderr.flush()
        os._exit(0)  # unloading torch takes as long as several cases


@contextmanager
def _freezing() -> Iterator[None]:
    """Import without collecting, then freeze: a child's collector would copy every page."""
    gc.disable()
    try:
        yield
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
        self._shared: dict[str, Child] = {}  # by arm, whether or not it has a case now
        self._on_cpu: set[str] = set()  # those of them that are cheap to replace

    def answer(self, request: Request[Any]) -> object:
        if isinstance(request, Open) and request.shared:
            reply = self._ask_shared(request.slot, request)
            self._children[request.slot] = self._shared[request.slot]
            return reply
        if isinstance(request, Record) and request.shared:
            # Apart from the timed child where that is cheap, since it has heard some warnings.
            key = request.build["arm"] + "\0recording" * (request.build["target"] == "cpu")
            reply = self._ask_shared(key, request)
            # A warning that is given once in a process must be there for the next case to give.
            self._clear(key, keep=not (key in self._on_cpu and reply.get("warnings")))
            return reply
        if isinstance(request, Open):
            spawn = self._spawn or request.new_interpreter
            self._children[request.slot] = Child(self._requests, request.timeout, spawn)
        if isinstance(request, ToChild):
            return self._children[request.slot].ask(request)
        if isinstance(request, TakeTurns):
            told = {k: self._children[k].tell(RunSeries(k, v)) for k, v in request.series.items()}
            busy = [self._children[slot] for slot in told]
            return protocol.Taken(status="ok", replies={k: wait(busy) for k, wait in told.items()})
        if isinstance(request, Evaluate):
            key = "" if request.fresh else request.build["arm"]
            return evaluate_all(
                request, partial(self._ask_kept, f"{key}\0samples", not request.fresh)
            )
        if isinstance(request, MakeTemplates):
            return self._ask_kept("\0templates", True, request)
        if isinstance(request, Inquiry):
            child = self._children[_INQUIRY] = Child(self._requests, request.timeout, self._spawn)
            reply = child.ask(request)
            self._end(_INQUIRY)
            return reply
        if isinstance(request, Usage):
            while self._shared:
                self._shared.popitem()[1].end()
            return machine.cpu_seconds()
        if isinstance(request, Read):
            with open(request.path, "rb") as source:
                source.seek(request.offset)
                return source.read(request.size)
        if isinstance(request, Close):
            if self._children[request.slot] is self._shared.get(request.slot):
                del self._children[request.slot]
                return self._clear(request.slot, request.keep)
            self._end(request.slot)
        elif isinstance(request, Remove):
            shutil.rmtree(request.folder, ignore_errors=True)
        elif isinstance(request, Preload):
            self._preload([module for module in request.modules if module not in sys.modules])
        elif isinstance(request, TryPipe):
            handover.try_pipe(request.path)
        elif isinstance(request, Append):
            path = Path(request.path)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(base64.b64decode(request.data))
        return DONE

    def _preload(self, modules: list[str]) -> None:
        for module in modules:
            # A broken import is the failure of the cases that need it, which try again.
            with suppress(Exception), _freezing():
                import_module(module)
            for key in self._on_cpu & self._shared.keys():  # which would import it for itself
                self._shared.pop(key).end()

    def _ask_shared(self, arm: str, request: Open | Record) -> Any:
        """A case that fails after others gets a second try, as the first of a new child."""
        if request.build["target"] == "cpu":
            self._on_cpu.add(arm)
        retried = {}
        if child := self._shared.get(arm):
            child.begin_case(request.timeout)
            reply = child.ask(request)
            if reply["status"] not in MAY_BE_INHERITED:
                return reply
            retried["retried"] = reply["reason"]
            self._shared.pop(arm).end()
        child = self._shared[arm] = Child(self._requests, request.timeout, self._spawn)
        reply = child.ask(request)
        return {**reply, **retried} if reply["status"] == "ok" else reply

    def _ask_kept(self, key: str, keep: bool, request: Inquiry[Any]) -> Any:
        if key not in self._shared:
            spawn = self._spawn or (isinstance(request, Evaluate) and request.new_interpreter)
            self._shared[key] = Child(self._requests, request.timeout, spawn)
        self._shared[key].begin_case(request.timeout)
        reply = self._shared[key].ask(request)
        if not (keep and self._shared[key].sound):
            self._shared.pop(key).end()
        return reply

    def _clear(self, arm: str, keep: bool) -> object:
        """CUDA does not recover from some errors, so a child that has had any is ended."""
        child = self._shared[arm]
        reply = child.ask(Close(arm)) if child.sound and keep else DONE
        if not (child.sound and keep):
            self._shared.pop(arm).end()
        return reply

    def _end(self, slot: str) -> None:
        self._children.pop(slot).end()
        if not self._children:
            end_orphans(spared=self._shared.values())

    def close(self) -> None:
        for child in {*self._children.values(), *self._shared.values()}:
            child.end()
        self._children, self._shared = {}, {}
        end_orphans()
