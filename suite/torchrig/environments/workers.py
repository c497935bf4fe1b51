"""The host's end of a worker: send it its code, then ask and listen."""

import os
import uuid
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import psutil

from torchrig.bundled import PACKAGE
from torchrig.environments.lane_streams import LaneStreams
from torchrig.environments.runtimes.interface import EXIT_SECONDS, Process, Runtime
from torchrig.environments.secrets import secrets_among, without_secrets
from torchrig.errors import MeasureError
from torchrig.protocol import (
    Append,
    Divide,
    Inquiry,
    Lane,
    Open,
    Read,
    Reply,
    Request,
    Startup,
    decode,
    encode,
)

START_SECONDS = 600  # a first import of torch from a network disk
_GRACE_SECONDS = 30  # past a child's own timeout, which the worker enforces
_CHUNK = 1 << 20
_FAULTS = ("failed", "crashed", "timeout", "out_of_memory")
_HOST = f"torchrig-host={uuid.uuid4().hex}"  # ends the command line of each of our interpreters

# The folder that a user runs from may hold a `torch` of its own, so it leaves the path first.
# A host's interpreters share the first whole copy of its code, and so the bytecode.
_BOOTSTRAP = """\
import sys
sys.path = [entry for entry in sys.path if entry]
host = sys.argv.pop().partition("=")[2]
import contextlib, json, os, pathlib, tempfile
start = json.loads(sys.stdin.buffer.readline())
code, folder = start.pop("code"), os.path.join(start["scratch"], "code-" + host)
if not os.path.isdir(folder):
    copy = tempfile.mkdtemp(dir=start["scratch"])
    for name, text in code.items():
        path = pathlib.Path(copy, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    with contextlib.suppress(OSError):
        os.rename(copy, folder)
del code
sys.path.insert(0, folder)
from torchrig.worker.server import main
main(start)
"""


class WorkerLost(MeasureError):
    """The interpreter itself has gone or hangs. A case that dies does not cause this."""


@cache
def worker_code() -> dict[str, str]:
    folders = ("catalog", "worker", "workloads")
    paths = [PACKAGE / "__init__.py", PACKAGE / "protocol.py"]
    paths += [path for folder in folders for path in (PACKAGE / folder).rglob("*.py")]
    return {path.relative_to(PACKAGE.parent).as_posix(): path.read_text("utf-8") for path in paths}


def other_hosts() -> int:
    """How many other torchrig commands have interpreters on this machine, in containers or not."""
    lines = (process.info["cmdline"] for process in psutil.process_iter(["cmdline"]))
    marks = {line[-1] for line in lines if line and line[-1].startswith("torchrig-host=")}
    return len(marks - {_HOST})


class Worker:
    """An interpreter, or one of its lanes.

    `faulted` is set by any reply that a broken device could have caused.
    """

    def __init__(self, label: str, process: Process, variables: Mapping[str, str]) -> None:
        self._label, self._pending, self._variables = label, bytearray(), variables
        self._process: Process | None = process
        self._patience: float = START_SECONDS
        self.faulted = False

    @classmethod
    def start(
        cls, label: str, runtime: Runtime, variables: Mapping[str, str], padding: int, spawn: bool
    ) -> "Worker":
        """`receive` then waits until it has imported torch."""
        try:
            process = runtime.start(["-c", _BOOTSTRAP, _HOST], variables)
        except OSError as error:
            raise WorkerLost(f"The interpreter of {label} did not start: {error}.") from error
        worker = cls(label, process, secrets_among({**os.environ, **variables}))
        worker._write(
            Startup(code=worker_code(), scratch=runtime.scratch, padding=padding, spawn=spawn)
        )
        return worker

    @contextmanager
    def divided(self, lanes: list[Lane]) -> Iterator[list["Worker"]]:
        """A worker for each lane, which a thread may use. After an error they only raise."""
        assert self._process is not None
        self.ask(Divide(lanes))
        streams = LaneStreams(self._process, len(lanes))
        workers = [Worker(self._label, each, self._variables) for each in streams.lanes]
        try:
            yield workers
            for worker in workers:
                worker.release()
            if not streams.finish(_GRACE_SECONDS):
                raise WorkerLost(f"The interpreter of {self._label} has gone.")
        except BaseException as error:
            streams.abandon()
            self.release()
            streams.finish(EXIT_SECONDS)  # so that no thread is reading when it is closed
            if isinstance(error, WorkerLost):
                raise WorkerLost(f"{error}\n{self.end()}".strip()) from error
            raise

    def send(self, request: Request[Any]) -> None:
        if isinstance(request, Open | Inquiry):
            self._patience = request.timeout + _GRACE_SECONDS
        self._write(request)

    def _write(self, message: object) -> None:
        assert self._process is not None
        try:
            self._process.write(encode(message))
        except OSError as error:
            raise self._lost("has gone") from error

    def receive(self) -> Any:
        while True:
            searched = 0
            while (end := self._pending.find(b"\n", searched)) < 0:
                searched = len(self._pending)
                self._read_more()
            line = self._take(end + 1)
            if line.startswith(b'{"'):  # not the banner of a wrapper script or a site hook
                reply = decode(line, self._without_secrets)
                self.faulted |= reply.get("status") in _FAULTS
                return reply

    def read_file(self, path: str, offset: int, size: int) -> bytes:
        return self._take(self.ask(Read(path, offset, size))["size"])

    def _take(self, size: int) -> bytes:
        while len(self._pending) < size:
            self._read_more()
        data = bytes(self._pending[:size])
        del self._pending[:size]
        return data

    def _read_more(self) -> None:
        assert self._process is not None
        try:
            data = self._process.read(self._patience)
        except TimeoutError as error:
            raise self._lost(f"gave no answer in {self._patience:g} s") from error
        except OSError as error:
            raise self._lost("has gone") from error
        if not data:
            raise self._lost("has gone")
        self._pending += data

    def _without_secrets(self, part: dict[str, Any]) -> dict[str, Any]:
        for key in ("reason", "traceback", "text"):
            if isinstance(part.get(key), str):
                part[key] = without_secrets(part[key], self._variables)
        return part

    def ask(self, request: Request[Reply]) -> Reply:
        self.send(request)
        reply: Reply = self.receive()
        return reply

    def send_file(self, source: Path, destination: str) -> None:
        """Through the protocol, since a remote engine can't mount this machine's files."""
        try:
            with source.open("rb") as file:
                for chunk in iter(partial(file.read, _CHUNK), b""):
                    self.ask(Append(destination, b64encode(chunk).decode()))
        except OSError as error:
            raise MeasureError(f"Can't read {source}: {error.strerror}.") from error

    def release(self) -> None:
        """Ask it to exit. `null` is as good as the end of input, which TLS can't send alone."""
        if self._process:
            with suppress(OSError):
                self._process.write(encode(None))

    def end(self) -> str:
        self.release()
        process, self._process = self._process, None
        return without_secrets(process.end(), self._variables) if process else ""

    def _lost(self, how: str) -> WorkerLost:
        return WorkerLost(f"The interpreter of {self._label} {how}.\n{self.end()}".strip())
