"""The `venv` and `python` runtimes: interpreters on this machine."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from torchrig.environments.runtime import ERRORS_KEPT, EXIT_SECONDS

_MARK = "TORCHRIG_SITE"


class LocalRuntime:
    def __init__(self, python: Path, name: str, variables: Mapping[str, str]) -> None:
        self.name, self.scratch = name, ""
        self._python, self._variables = python, variables

    def open(self) -> None:
        self.scratch = tempfile.mkdtemp(prefix="torchrig-")

    def start(self, arguments: Sequence[str], variables: Mapping[str, str]) -> "LocalProcess":
        path = os.pathsep.join([str(self._python.parent), *os.get_exec_path()])
        return LocalProcess(
            [str(self._python), *arguments],
            {**os.environ, "PATH": path, **self._variables, **variables, _MARK: self.scratch},
        )

    def close(self) -> None:
        """What a case started outlives an interpreter that was killed."""
        marked = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get(_MARK) == self.scratch
        ]
        for process in marked:
            with suppress(psutil.Error):
                process.kill()
        shutil.rmtree(self.scratch, ignore_errors=True)


class LocalProcess:
    def __init__(self, command: list[str], variables: dict[str, str]) -> None:
        self._socket, theirs = socket.socketpair()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115  (closed by `end`)
        with theirs:
            # In a session of its own, Ctrl-C reaches only the host, which then ends it in order.
            self._process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._errors,
                env=variables,
                start_new_session=True,
            )

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def read(self, timeout: float) -> bytes:
        self._socket.settimeout(timeout)
        return self._socket.recv(1 << 16)

    def end(self) -> str:
        self._socket.close()
        self._process.terminate()
        try:
            self._process.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        with self._errors:
            self._errors.seek(max(0, self._errors.seek(0, os.SEEK_END) - ERRORS_KEPT))
            return self._errors.read().decode(errors="replace")
