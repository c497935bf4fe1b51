"""A TLS socket that one thread can read while another writes, which OpenSSL does not allow."""

import select
import ssl
import threading
from collections.abc import Callable
from typing import TypeVar

Outcome = TypeVar("Outcome")

_RETRY_SECONDS = 0.05  # the other thread's call may have taken in what this one waits for


class LockedTls:
    def __init__(self, socket: ssl.SSLSocket) -> None:
        self._socket, self._lock = socket, threading.Lock()
        self._timeout = socket.gettimeout()
        socket.setblocking(False)

    def settimeout(self, timeout: float | None) -> None:
        self._timeout = timeout

    def recv(self, size: int) -> bytes:
        return self._when_ready(lambda: self._socket.recv(size))

    def sendall(self, data: bytes) -> None:
        left = memoryview(data)
        while left:
            left = left[self._when_ready(lambda: self._socket.send(left)) :]  # noqa: B023

    def _when_ready(self, call: Callable[[], Outcome]) -> Outcome:
        waited = 0.0
        while self._timeout is None or waited <= self._timeout:
            try:
                with self._lock:
                    return call()
            except ssl.SSLWantReadError:
                reading, writing = [self._socket], []
            except ssl.SSLWantWriteError:
                reading, writing = [], [self._socket]
            try:
                if not any(select.select(reading, writing, [], _RETRY_SECONDS)):
                    waited += _RETRY_SECONDS
            except ValueError as error:
                raise OSError("the socket was closed") from error
        raise TimeoutError
