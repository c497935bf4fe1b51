"""From recipes to environments that are ready to start: choose the runtime, lock, then build."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from torchrig.environments import engine
from torchrig.environments.containers import ContainerSite
from torchrig.environments.images import build_image, existing_image
from torchrig.environments.local import LocalSite
from torchrig.environments.locks import Lock, lock_for
from torchrig.environments.options import output_folders
from torchrig.environments.presence import require_devices
from torchrig.environments.recipes import Recipe
from torchrig.environments.sites import Site
from torchrig.environments.targets import TARGETS
from torchrig.environments.venvs import build_venv
from torchrig.environments.workshop import Workshop
from torchrig.errors import BuildError, InputError
from torchrig.results.document import Image

if TYPE_CHECKING:
    from docker import DockerClient


@dataclass(frozen=True)
class Built:
    """`location` is an interpreter's path or an image's tag."""

    recipe: Recipe
    site: Site
    location: str
    lock: Lock | None = None
    image: Image | None = None


def build_all(recipes: Sequence[Recipe], workshop: Workshop, to_run: bool = False) -> list[Built]:
    """Building needs no device, so it is looked for only if the environments are `to_run` now."""
    client = choose_engine(recipes, workshop)
    if to_run:
        require_devices(recipes, workshop, client)
    # Every lock comes first: a misspelt release should not cost a download.
    locks = lock_all(recipes, workshop, client)
    for recipe, lock in zip(recipes, locks, strict=True):
        if lock and TARGETS[recipe.target].base_has_torch:
            _require_one_torch(recipe, lock, in_image=client is not None)
    return [_build(r, lock, workshop, client) for r, lock in zip(recipes, locks, strict=True)]


def lock_all(
    recipes: Sequence[Recipe],
    workshop: Workshop,
    client: "DockerClient | None",
    renew: bool = False,
    upgrade: bool = False,
) -> list[Lock | None]:
    def lock(recipe: Recipe) -> Lock:
        where = engine.platform_of(client, TARGETS[recipe.target].glibc) if client else None
        return lock_for(recipe, workshop, where, renew, upgrade)

    return [lock(recipe) if recipe.locked else None for recipe in recipes]


def choose_engine(recipes: Sequence[Recipe], workshop: Workshop) -> "DockerClient | None":
    """The engine to use, or None to run on this machine."""
    runtime = workshop.runtime
    announce = workshop.say if workshop.tells_runtime else lambda _: None
    for recipe in recipes:
        if (recipe.interpreter and runtime == "docker") or (recipe.image and runtime == "venv"):
            raise InputError(f"{recipe.spec} can't run with --runtime {runtime}.")
        if runtime == "python" and not recipe.interpreter:
            raise InputError(
                f"--runtime python needs -e python:PATH or current, not {recipe.spec}."
            )
    required = runtime == "docker" or any(recipe.image for recipe in recipes)
    if not required and (runtime != "auto" or not any(recipe.locked for recipe in recipes)):
        return None
    if not required and any(r.interpreter or Path(r.python).is_absolute() for r in recipes):
        announce("Using venvs, since an environment names a Python of this machine.")
        return None
    try:
        client = engine.connect()
    except BuildError as error:
        if address := engine.remote_address():  # venvs would measure the wrong machine
            raise BuildError(f"{error} at {address}. --runtime venv measures here.") from error
        if required:
            raise BuildError(f"{error}. Start one, or set DOCKER_HOST.") from error
        announce(f"{error}: using venvs from the same locks.")
        return None
    if runtime == "auto":
        announce("Using Docker.")
    return client


def _require_one_torch(recipe: Recipe, lock: Lock, in_image: bool) -> None:
    has_torch = re.search(r"^torch\s*(==|@)", lock.text, re.MULTILINE)
    if in_image and has_torch:
        raise InputError(
            f"The lock of {recipe.label} has a torch, which would hide that of the vendor's image. "
            "Leave out what requires torch, or use --runtime venv with the SDK enabled."
        )
    if not in_image and not has_torch:
        raise BuildError(
            f"{recipe.label} takes its torch from the vendor's image, so it needs Docker. "
            f"For an SDK on this machine, use -e python:PATH,target={recipe.target}."
        )


def _build(
    recipe: Recipe, lock: Lock | None, workshop: Workshop, client: "DockerClient | None"
) -> Built:
    chosen = TARGETS[recipe.target].local_variables(recipe.options)
    if recipe.interpreter:
        site = LocalSite(Path(recipe.interpreter), "python", chosen)
        return Built(recipe, site, recipe.interpreter)
    if client is None:
        assert lock is not None
        python = build_venv(recipe, lock, workshop)
        return Built(recipe, LocalSite(python, "venv", chosen), str(python), lock)
    if lock:
        image, program = build_image(client, recipe, lock, workshop), "python"
    else:
        assert recipe.image is not None
        found = existing_image(client, recipe.image, workshop)
        image, program = {"tag": recipe.image, "id": found.id}, recipe.python
    if output_folders(recipe.options) and not engine.is_local(client):
        raise InputError(f"{recipe.label} writes to a folder, which a remote engine can't mount.")
    container = ContainerSite(client, image["id"], program, recipe, workshop.files)
    return Built(recipe, container, image["tag"], lock, image)
