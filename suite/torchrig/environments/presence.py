"""Stop a run that lacks its device before anything large is downloaded."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from torchrig.environments.containers import ContainerSite
from torchrig.environments.engine import engine_errors, is_local
from torchrig.environments.images import base_of, existing_image
from torchrig.environments.options import needs_hardware
from torchrig.environments.recipes import Recipe
from torchrig.environments.releases import DEFAULT_PYTHON
from torchrig.environments.targets import TARGETS
from torchrig.environments.workshop import Workshop
from torchrig.errors import BuildError

if TYPE_CHECKING:
    from docker import DockerClient

_WITNESS_SECONDS = 60


def require_devices(
    recipes: Sequence[Recipe], workshop: Workshop, client: "DockerClient | None"
) -> None:
    """An interpreter as found costs no download, so its own probe may speak for it."""
    wanting = [r for r in recipes if not r.interpreter and needs_hardware(r.options)]
    if client is None or is_local(client):
        for recipe in wanting:
            if cause := TARGETS[recipe.target].absence(recipe.options, recipe.variables):
                raise no_device(recipe, cause)
    for recipe in wanting:
        if client and TARGETS[recipe.target].witness:
            try_container(recipe, workshop, client)


def no_device(recipe: Recipe, cause: str) -> BuildError:
    return BuildError(f"{recipe.label} can't run on the target {recipe.target}: {cause}.")


def try_container(recipe: Recipe, workshop: Workshop, client: "DockerClient") -> None:
    """Ask for the device in the bare base. Podman accepts a request for GPUs and attaches none."""
    # Any Python will do for this, where the recipe names one by its path.
    python = DEFAULT_PYTHON if Path(recipe.python).is_absolute() else recipe.python
    name = recipe.image or base_of(recipe, python, workshop)
    program, *arguments = TARGETS[recipe.target].witness
    site = ContainerSite(client, existing_image(client, name, workshop).id, program, recipe, None)
    try:
        site.open()
        with engine_errors("look for the device"):
            process, seen = site.start(arguments, {}), b""
            with suppress(TimeoutError):
                seen = process.read(_WITNESS_SECONDS)
            process.end()
    except BuildError as error:
        raise no_device(recipe, str(error).rstrip(".")) from error
    finally:
        site.close()
    if not seen:
        raise no_device(recipe, "the engine started a container, but gave it no device")
