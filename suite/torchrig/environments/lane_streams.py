"""The one stream of a divided interpreter, as a stream for each lane. See worker/lanes.py."""

import threading
from contextlib import suppress
from queue import Empty, SimpleQueue

from torchrig.environments.runtimes.interface import Process


class LaneStreams:
    """A thread hands out what arrives, until every lane or the interpreter has ended."""

    def __init__(self, process: Process, count: int) -> None:
        self._process, self._writing = process, threading.Lock()
        self._live, self._abandoned = count, False
        self.lanes = [_LaneStream(self, number) for number in range(count)]
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def write(self, data: bytes) -> None:
        with self._writing:
            if self._abandoned:
                raise BrokenPipeError
            self._process.write(data)

    def finish(self, timeout: float) -> bool:
        """Whether all lanes have ended, so that the interpreter answers for itself again."""
        self._reader.join(timeout)
        return not self._live

    def abandon(self) -> None:
        """Every lane reads as ended."""
        self._abandoned = True
        for lane in self.lanes:
            lane.chunks.put(b"")

    def _read(self) -> None:
        pending = b""
        with suppress(OSError, ValueError):
            while self._live and (data := self._process.read(None)):
                pending = self._hand_out(pending + data)
        self.abandon()

    def _hand_out(self, pending: bytes) -> bytes:
        """Returns the start of a chunk that is not yet whole."""
        while True:
            header, newline, rest = pending.partition(b"\n")
            if not newline:
                return pending
            number, size = map(int, header.split())
            if len(rest) < size:
                return pending
            self.lanes[number].chunks.put(rest[:size])
            self._live -= not size
            pending = rest[size:]


class _LaneStream:
    def __init__(self, streams: LaneStreams, number: int) -> None:
        self._streams, self._prefix = streams, b"%d " % number
        self.chunks: SimpleQueue[bytes] = SimpleQueue()

    def write(self, data: bytes) -> None:
        self._streams.write(self._prefix + data)

    def read(self, timeout: float | None) -> bytes:
        try:
            return self.chunks.get(timeout=timeout)
        except Empty:
            raise TimeoutError from None

    def end(self) -> str:
        """The interpreter ends its lanes, and has their error output."""
        return ""
