"""Stop a run that lacks its device before anything large is downloaded."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from torchrig.environments.containers import DockerRuntime
from torchrig.environments.context import BuildContext
from torchrig.environments.engine import engine_errors, is_local
from torchrig.environments.images import base_of, existing_image
from torchrig.environments.options import needs_hardware
from torchrig.environments.releases import DEFAULT_PYTHON
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.targets import TARGETS
from torchrig.errors import BuildError

if TYPE_CHECKING:
    from docker import DockerClient

_WITNESS_SECONDS = 60


def require_devices(
    specs: Sequence[EnvironmentSpec], context: BuildContext, client: "DockerClient | None"
) -> None:
    """An interpreter as found costs no download, so its own probe may speak for it."""
    wanting = [r for r in specs if not r.interpreter and needs_hardware(r.options)]
    if client is None or is_local(client):
        for spec in wanting:
            if cause := TARGETS[spec.target].absence(spec.options, spec.variables):
                raise no_device(spec, cause)
    for spec in wanting:
        if client and TARGETS[spec.target].witness:
            try_container(spec, context, client)


def no_device(spec: EnvironmentSpec, cause: str) -> BuildError:
    return BuildError(f"{spec.label} can't run on the target {spec.target}: {cause}.")


def try_container(spec: EnvironmentSpec, context: BuildContext, client: "DockerClient") -> None:
    """Ask for the device in the bare base. Podman accepts a request for GPUs and attaches none."""
    # Any Python will do for this, where the spec names one by its path.
    python = DEFAULT_PYTHON if Path(spec.python).is_absolute() else spec.python
    name = spec.image or base_of(spec, python, context)
    program, *arguments = TARGETS[spec.target].witness
    runtime = DockerRuntime(client, existing_image(client, name, context).id, program, spec, None)
    try:
        runtime.open()
        with engine_errors("look for the device"):
            process, seen = runtime.start(arguments, {}), b""
            with suppress(TimeoutError):
                seen = process.read(_WITNESS_SECONDS)
            process.end()
    except BuildError as error:
        raise no_device(spec, str(error).rstrip(".")) from error
    finally:
        runtime.close()
    if not seen:
        raise no_device(spec, "the engine started a container, but gave it no device")
