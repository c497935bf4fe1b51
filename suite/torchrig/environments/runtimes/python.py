"""The `python` runtime: an interpreter on this machine, as it is."""

import os
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from torchrig.environments.locks import Lock
from torchrig.environments.runtimes.interface import (
    ERRORS_KEPT,
    EXIT_SECONDS,
    Builder,
    Built,
    Removed,
)
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.targets import TARGETS
from torchrig.environments.temporary import temporary_folder
from torchrig.errors import InputError

_MARK = "TORCHRIG_SCRATCH"  # in the variables of every process that a runtime has started


class PythonBuilder(Builder):
    name = "python"
    kinds = ("interpreter",)

    def require_usable(self, specs: Sequence[EnvironmentSpec]) -> None:
        if others := [spec.text for spec in specs if spec.kind not in self.kinds]:
            raise InputError(f"--runtime python needs -e python:PATH or current, not {others[0]}.")

    def require_device(self, spec: EnvironmentSpec) -> None:
        """An interpreter costs no download, so the worker's own look at the device is enough."""

    def build(self, spec: EnvironmentSpec, lock: Lock | None) -> Built:
        assert spec.interpreter is not None
        return Built(spec, LocalRuntime(Path(spec.interpreter), self.name, spec), spec.interpreter)

    def clean(self, specs: Sequence[EnvironmentSpec] | None, dry_run: bool) -> list[Removed]:
        return []


class LocalRuntime:
    def __init__(self, python: Path, name: str, spec: EnvironmentSpec) -> None:
        self.name, self.scratch = name, ""
        self._python, self._variables = python, TARGETS[spec.target].local_variables(spec.options)
        self._cleanup = ExitStack()

    def open(self, pipes: Path | None = None) -> None:
        self.scratch = str(self._cleanup.enter_context(temporary_folder()))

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
        self._cleanup.close()


class LocalProcess:
    def __init__(
        self, command: list[str], variables: dict[str, str], inherited: Sequence[int] = ()
    ) -> None:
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
                pass_fds=inherited,
                start_new_session=True,
            )

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def read(self, timeout: float | None) -> bytes:
        self._socket.settimeout(timeout)
        return self._socket.recv(1 << 16)

    def kill(self) -> None:
        self._process.kill()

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
