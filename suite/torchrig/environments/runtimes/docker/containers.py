"""One container for an environment, and one exec for each interpreter."""

import io
import os
import ssl
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchrig.environments.folders import archive
from torchrig.environments.options import output_folders
from torchrig.environments.runtimes.docker.engine import Traits, engine_errors, failures
from torchrig.environments.runtimes.docker.images import LABEL
from torchrig.environments.runtimes.docker.tls import LockedTls
from torchrig.environments.runtimes.interface import ERRORS_KEPT, EXIT_SECONDS
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.targets import TARGETS

if TYPE_CHECKING:
    from docker import DockerClient

_NOBODY = 65534
_FRAME_HEADER = struct.Struct(">BxxxL")
_STDOUT = 1
# A rootless engine maps none of its user's groups, but crun can leave them as they are.
_KEEP_GROUPS = {"run.oci.keep_original_groups": "1"}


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
        traits: Traits | None = None,
    ) -> None:
        self._client, self._image, self._python = client, image, python
        self._spec, self._files = spec, files
        self._traits = traits or Traits()
        self._copies_files = not self._traits.local
        self._pipes: Path | None = None
        self._container: Any = None
        self._stdin: Any = None

    def open(self, pipes: Path | None = None) -> None:
        self._pipes = pipes if self._traits.local else None
        with engine_errors(f"start a container for {self._spec.label}"):
            self._container = self._create()
            self._stdin = self._container.attach_socket(params={"stdin": 1, "stream": 1})
            self._container.start()
            if self._files and self._copies_files:
                self._container.put_archive(str(self._files), archive(self._files))

    def _create(self) -> Any:
        from docker.errors import APIError

        try:
            return self._submit(self._settings())
        except APIError as error:
            # A CI job that is itself in a container has the engine's socket, but not its files.
            if self._pipes and str(self._pipes) in str(error):
                self._pipes = None
            elif not self._copies_files and f"path does not exist: {self._files}" in str(error):
                self._copies_files = True
            else:
                raise
        return self._create()

    def _submit(self, settings: dict[str, Any]) -> Any:
        """As the SDK's `containers.create`, which takes no annotations."""
        from docker.models.containers import RUN_HOST_CONFIG_KWARGS

        api = self._client.api
        of_the_host = {key: settings.pop(key) for key in RUN_HOST_CONFIG_KWARGS if key in settings}
        host = api.create_host_config(**of_the_host)
        if self._traits.rootless and self._traits.product == "Podman":
            host["Annotations"] = _KEEP_GROUPS
        made = api.create_container(self._image, host_config=host, **settings)
        return self._client.containers.prepare_model(made)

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
            **_identity(self._traits),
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
            settings["mounts"] += [Mount(folder, None) if self._copies_files else mounted]
            settings["working_dir"] = os.getcwd()
        if self._pipes:  # a pipe can be written to even so
            pipes = str(self._pipes)
            settings["mounts"] += [Mount(pipes, pipes, type="bind", read_only=True)]
        target = TARGETS[spec.target]
        grants = target.grants(spec.options, spec.variables)
        if self._traits.local:
            grants |= target.local_grants(spec.options, spec.variables)
        settings["mounts"] += grants.pop("mounts", [])
        settings["environment"] |= grants.pop("environment", {})
        if "network_mode" not in grants:
            settings["hostname"] = (
                "localhost"  # torchrun and gloo look it up, with no server to ask
            )
        return {**settings, **grants}

    def start(self, arguments: Sequence[str], variables: Mapping[str, str]) -> "ExecProcess":
        api, command = self._client.api, [self._python, *arguments]
        try:
            made = api.exec_create(
                self._container.id, command, stdin=True, environment={**variables}
            )
            return ExecProcess(api.exec_start(made["Id"], socket=True))
        except failures() as error:
            raise OSError(str(error)) from error

    def close(self) -> None:
        if self._stdin is not None:
            _close_stream(self._stdin)
        if self._container is not None:
            with suppress(*failures()):  # it is removing itself, or the engine has gone
                self._container.remove(force=True, v=True)
            with suppress(*failures()):
                self._container.wait(condition="removed", timeout=EXIT_SECONDS)
        self._container = self._stdin = None


class ExecProcess:
    """The SDK's own reader of these streams has no timeout, and would wait for ever."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._socket = stream, _socket_of(stream)
        self._errors = b""
        self._early = io.BytesIO(_read_with_the_headers(stream))
        if isinstance(self._socket, ssl.SSLSocket):
            self._socket = LockedTls(self._socket)

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def read(self, timeout: float | None) -> bytes:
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
            lacking = size - len(data)
            if not (chunk := self._early.read(lacking) or self._socket.recv(lacking)):
                return b""
            data += chunk
        return data

    def end(self) -> str:
        with suppress(OSError):
            while self.read(EXIT_SECONDS):
                pass
        _close_stream(self._stream)
        return self._errors.decode(errors="replace")


def _read_with_the_headers(stream: Any) -> bytes:
    """What a quick command printed is in the HTTP client's buffer, and no longer in the socket."""
    reader, socket = stream._response.raw._fp.fp, _socket_of(stream)
    if not isinstance(reader, io.BufferedReader):
        return bytes(reader._rbuffer)  # paramiko's
    patience = socket.gettimeout()
    socket.setblocking(False)
    try:
        return reader.read1()
    except OSError:  # how TLS says that there is nothing yet
        return b""
    finally:
        socket.settimeout(patience)


def _identity(traits: Traits) -> dict[str, Any]:
    """The user and groups in a container that have the rights of this user, and never of root."""
    if traits.rootless:
        return {"user": "0:0"}  # any other id is mapped to a stranger's
    groups = [str(each) for each in os.getgroups() if each and traits.local]
    return {"user": f"{os.getuid() or _NOBODY}:{os.getgid() or _NOBODY}", "group_add": groups}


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
    with suppress(*failures()):
        stream._response.close()
        socket.close()
