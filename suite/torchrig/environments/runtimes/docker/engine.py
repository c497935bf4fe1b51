"""The connection to a Docker engine. The SDK is imported only to use it."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from torchrig.environments.secrets import without_credentials
from torchrig.environments.targets import Target
from torchrig.errors import BuildError

if TYPE_CHECKING:
    from docker import DockerClient

_ANSWER_SECONDS = 5
_REQUEST_SECONDS = 600  # removing or inspecting a 6 GB image on a slow disk
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}  # Podman uses Go's names


@dataclass(frozen=True)
class Traits:
    """A `rootless` engine is a user's own, and maps a container's root to that user."""

    local: bool = False
    rootless: bool = False
    product: str = "Docker"


def connect() -> "DockerClient":
    """The engine of DOCKER_HOST or of the current context."""
    import docker
    from docker.constants import MINIMUM_DOCKER_API_VERSION

    def speaking(version: str) -> "DockerClient":
        client = docker.from_env(version=version, timeout=_ANSWER_SECONDS)
        client.api.trust_env = False  # or REQUESTS_CA_BUNDLE would replace the engine's authority
        return client

    logging.getLogger("paramiko").addHandler(logging.NullHandler())  # it logs what it then raises
    try:
        # Left to itself, the SDK would ask for the version before that is set.
        with closing(speaking(MINIMUM_DOCKER_API_VERSION)) as asking:
            client = speaking(asking.version(api_version=False)["ApiVersion"])
    except failures() as error:
        raise BuildError(f"No Docker engine answers ({_first_cause(error)})") from error
    client.api.timeout = _REQUEST_SECONDS
    return client


def failures() -> tuple[type[Exception], ...]:
    """All that the SDK raises when an engine, or the way to it, fails."""
    from docker.errors import DockerException
    from urllib3.exceptions import HTTPError

    ssh = sys.modules.get("paramiko")  # the SDK has imported it, if it is installed
    return DockerException, OSError, HTTPError, *((ssh.SSHException, EOFError) if ssh else ())


def _first_cause(error: BaseException) -> str:
    """The innermost error that says something. A NameError is how the SDK misses paramiko."""
    while (inner := error.__context__) and str(inner) and not isinstance(inner, NameError):
        error = inner
    reason = getattr(error, "strerror", None) or str(error) or "the connection was closed"
    return without_credentials(reason)


def is_local(client: "DockerClient") -> bool:
    return client.api.base_url == "http+docker://localhost"  # the SDK's name for any Unix socket


def remote_address() -> str | None:
    """That of the engine which the user has chosen, if it is not on this machine."""
    from docker.context import ContextAPI
    from docker.errors import DockerException

    address = os.environ.get("DOCKER_HOST")
    if not address:
        with suppress(DockerException):
            address = ContextAPI.kwargs_from_context().get("base_url")
    local = not address or address.startswith(("unix:", "http+unix:", "npipe:"))
    return None if local else without_credentials(str(address))


def traits_of(client: "DockerClient") -> Traits:
    with engine_errors("describe itself"):
        info, parts = client.info(), client.version().get("Components")
    podman = any("Podman" in part["Name"] for part in parts or ())
    # Podman 4 says it only in a field of its own.
    rootless = bool(info.get("Rootless")) or "name=rootless" in (info.get("SecurityOptions") or ())
    return Traits(is_local(client), rootless, "Podman" if podman else "Docker")


def platform_of(client: "DockerClient", target: Target) -> str:
    with engine_errors("describe itself"):
        machine = client.info()["Architecture"]
    return target.platform(_MACHINES.get(machine, machine))


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except failures() as error:
        detail = getattr(error, "explanation", None) or str(error) or "the connection was closed"
        raise BuildError(f"Docker could not {doing}: {without_credentials(str(detail))}") from error
