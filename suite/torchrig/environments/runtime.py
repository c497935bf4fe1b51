"""What every runtime offers: a place where interpreters of one environment can be started."""

from collections.abc import Mapping, Sequence
from typing import Protocol


class Process(Protocol):
    """An interpreter's standard streams. Both calls raise OSError once it has gone."""

    def write(self, data: bytes) -> None: ...

    def read(self, timeout: float) -> bytes:
        """Some of its output, or nothing at its end. Raises TimeoutError."""

    def end(self) -> str:
        """Make sure that it has gone, and return the last of its error output."""


class Runtime(Protocol):
    """`scratch` is a folder, as the interpreters see it, that lasts until `close`."""

    name: str
    scratch: str

    def open(self) -> None: ...

    def start(self, arguments: Sequence[str], variables: Mapping[str, str]) -> Process: ...

    def close(self) -> None: ...


ERRORS_KEPT = 4000  # bytes
EXIT_SECONDS = 2
