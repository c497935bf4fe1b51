"""One container for an environment, and one exec for each interpreter."""

import os
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchrig.environments.folders import archive
from torchrig.environments.options import output_folders
from torchrig.environments.runtimes.docker.engine import engine_errors, is_local
from torchrig.environments.runtimes.docker.images import LABEL
from torchrig.environments.runtimes.interface import ERRORS_KEPT, EXIT_SECONDS
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.targets import TARGETS

if TYPE_CHECKING:
    from docker import DockerClient

_NOBODY = 65534
_FRAME_HEADER = struct.Struct(">BxxxL")
_STDOUT = 1


class DockerRuntime:
    name = "docker"
    scratch = "/tmp"

    def __init__(
        self,
        client: "DockerClient",
        image: str,
        python: str,
        spec: EnvironmentSpec,
        files: Path | None,
    ) -> None:
        self._client, self._image, self._python = client, image, python
        self._spec, self._files = spec, files
        self._container: Any = None
        self._stdin: Any = None

    def open(self) -> None:
        with engine_errors(f"start a container for {self._spec.label}"):
            self._container = self._client.containers.create(self._image, **self._settings())
            self._stdin = self._container.attach_socket(params={"stdin": 1, "stream": 1})
            self._container.start()
            if self._files and not is_local(self._client):
                self._container.put_archive(str(self._files), archive(self._files))

    def _settings(self) -> dict[str, Any]:
        from docker.types import Mount

        spec = self._spec
        settings: dict[str, Any] = {
            # It ends with its input, so the container goes even if the host is killed.
            "entrypoint": ["cat"],
            "command": [],
            "stdin_open": True,
            "auto_remove": True,
            "init": True,
            "labels": {LABEL: ""},
            "network_mode": "none",
            "cap_drop": ["ALL"],
            "security_opt": ["no-new-privileges"],
            "user": f"{os.getuid() or _NOBODY}:{os.getgid() or _NOBODY}",
            "read_only": True,
            "tmpfs": {self.scratch: "rw,exec,size=8g,mode=1777"},  # torch.compile loads from it
            "shm_size": "1g",
            "environment": {"HOME": self.scratch, "USER": "torchrig"},
            "working_dir": self.scratch,
            "use_config_proxy": False,
            "mounts": [
                Mount(folder, folder, type="bind")
                for folder in dict.fromkeys(map(_writable, output_folders(spec.options)))
            ],
        }
        if self._files:
            # At the host's own paths, so that a workload names a file alike in every runtime.
            folder = str(self._files)
            mounted = Mount(folder, folder, type="bind", read_only=True)
            # A remote engine gets a copy, in a volume that goes with the container.
            settings["mounts"] += [mounted if is_local(self._client) else Mount(folder, None)]
            settings["working_dir"] = os.getcwd()
        grants = TARGETS[spec.target].grants(spec.options, spec.variables)
        settings["mounts"] += grants.pop("mounts", [])
        settings["environment"] |= grants.pop("environment", {})
        return {**settings, **grants}

    def start(self, arguments: Sequence[str], variables: Mapping[str, str]) -> "ExecProcess":
        api, command = self._client.api, [self._python, *arguments]
        made = api.exec_create(self._container.id, command, stdin=True, environment=dict(variables))
        return ExecProcess(api.exec_start(made["Id"], socket=True))

    def close(self) -> None:
        if self._stdin is not None:
            _close_stream(self._stdin)
        if self._container is not None:
            with suppress(OSError):  # it is removing itself, or the engine has gone
                self._container.remove(force=True, v=True)
            with suppress(OSError):
                self._container.wait(condition="removed", timeout=EXIT_SECONDS)
        self._container = self._stdin = None


class ExecProcess:
    """The SDK's own reader of these streams has no timeout, and would wait for ever."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._socket = stream, _socket_of(stream)
        self._errors = b""

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def read(self, timeout: float) -> bytes:
        self._socket.settimeout(timeout)
        while header := self._exactly(_FRAME_HEADER.size):
            channel, size = _FRAME_HEADER.unpack(header)
            data = self._exactly(size)
            if channel == _STDOUT:
                return data
            self._errors = (self._errors + data)[-ERRORS_KEPT:]
        return b""

    def _exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (chunk := self._socket.recv(size - len(data))):
                return b""
            data += chunk
        return data

    def end(self) -> str:
        with suppress(OSError):
            while self.read(EXIT_SECONDS):
                pass
        _close_stream(self._stream)
        return self._errors.decode(errors="replace")


def _writable(folder: Path) -> str:
    """A container's user is the host's, but for root, whose new folders are handed over."""
    if not folder.exists():
        folder.mkdir(parents=True)
        if os.getuid() == 0:
            os.chown(folder, _NOBODY, -1)
    return str(folder)


def _socket_of(stream: Any) -> Any:
    """The SDK hands back a socket for TLS, and otherwise a read-only wrapper around one."""
    return getattr(stream, "_sock", stream)


def _close_stream(stream: Any) -> None:
    socket = _socket_of(stream)
    stream._response.close()
    socket.close()
