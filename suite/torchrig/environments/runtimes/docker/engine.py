"""The connection to a Docker engine. The SDK is imported only to use it."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

from torchrig.environments.secrets import without_credentials
from torchrig.errors import BuildError

if TYPE_CHECKING:
    from docker import DockerClient

_ANSWER_SECONDS = 5
_REQUEST_SECONDS = 600  # removing or inspecting a 6 GB image on a slow disk


def connect() -> "DockerClient":
    """The engine of DOCKER_HOST or of the current context."""
    import docker
    from docker.constants import MINIMUM_DOCKER_API_VERSION

    def speaking(version: str) -> "DockerClient":
        client = docker.from_env(version=version, timeout=_ANSWER_SECONDS)
        client.api.trust_env = False  # or REQUESTS_CA_BUNDLE would replace the engine's authority
        return client

    try:
        # Left to itself, the SDK would ask for the version before that is set.
        with closing(speaking(MINIMUM_DOCKER_API_VERSION)) as asking:
            client = speaking(asking.version(api_version=False)["ApiVersion"])
    except (docker.errors.DockerException, OSError) as error:
        cause: BaseException = error
        while cause.__context__:
            cause = cause.__context__
        reason = without_credentials(getattr(cause, "strerror", None) or str(cause))
        raise BuildError(f"No Docker engine answers ({reason})") from error
    client.api.timeout = _REQUEST_SECONDS
    return client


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


def platform_of(client: "DockerClient", glibc: str) -> str:
    """The platform, as uv names it, of this engine's images that have that glibc."""
    with engine_errors("describe itself"):
        return f"{client.info()['Architecture']}-manylinux_{glibc.replace('.', '_')}"


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    from docker.errors import DockerException

    try:
        yield
    except (DockerException, OSError) as error:
        detail = getattr(error, "explanation", None) or error
        raise BuildError(f"Docker could not {doing}: {without_credentials(str(detail))}") from error
