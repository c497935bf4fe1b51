"""From specs to environments that are ready to start: choose the runtime, lock, then build."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from torchrig.environments import engine
from torchrig.environments.containers import DockerRuntime
from torchrig.environments.context import BuildContext
from torchrig.environments.device_check import require_devices
from torchrig.environments.images import build_image, existing_image
from torchrig.environments.local import LocalRuntime
from torchrig.environments.locks import Lock, lock_for
from torchrig.environments.options import output_folders
from torchrig.environments.runtime import Runtime
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.targets import TARGETS
from torchrig.environments.venvs import build_venv
from torchrig.errors import BuildError, InputError
from torchrig.results.document import Image

if TYPE_CHECKING:
    from docker import DockerClient


@dataclass(frozen=True)
class Built:
    """`location` is an interpreter's path or an image's tag."""

    spec: EnvironmentSpec
    runtime: Runtime
    location: str
    lock: Lock | None = None
    image: Image | None = None


def build_all(
    specs: Sequence[EnvironmentSpec], context: BuildContext, to_run: bool = False
) -> list[Built]:
    """Building needs no device, so it is looked for only if the environments are `to_run` now."""
    client = choose_engine(specs, context)
    if to_run:
        require_devices(specs, context, client)
    # Every lock comes first: a misspelt release should not cost a download.
    locks = lock_all(specs, context, client)
    for spec, lock in zip(specs, locks, strict=True):
        if lock and TARGETS[spec.target].base_has_torch:
            _require_one_torch(spec, lock, in_image=client is not None)
    return [_build(r, lock, context, client) for r, lock in zip(specs, locks, strict=True)]


def lock_all(
    specs: Sequence[EnvironmentSpec],
    context: BuildContext,
    client: "DockerClient | None",
    renew: bool = False,
    upgrade: bool = False,
) -> list[Lock | None]:
    def lock(spec: EnvironmentSpec) -> Lock:
        where = engine.platform_of(client, TARGETS[spec.target].glibc) if client else None
        return lock_for(spec, context, where, renew, upgrade)

    return [lock(spec) if spec.locked else None for spec in specs]


def choose_engine(specs: Sequence[EnvironmentSpec], context: BuildContext) -> "DockerClient | None":
    """The engine to use, or None to run on this machine."""
    runtime = context.runtime
    announce = context.say if context.tells_runtime else lambda _: None
    for spec in specs:
        if (spec.interpreter and runtime == "docker") or (spec.image and runtime == "venv"):
            raise InputError(f"{spec.text} can't run with --runtime {runtime}.")
        if runtime == "python" and not spec.interpreter:
            raise InputError(f"--runtime python needs -e python:PATH or current, not {spec.text}.")
    required = runtime == "docker" or any(spec.image for spec in specs)
    if not required and (runtime != "auto" or not any(spec.locked for spec in specs)):
        return None
    if not required and any(r.interpreter or Path(r.python).is_absolute() for r in specs):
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


def _require_one_torch(spec: EnvironmentSpec, lock: Lock, in_image: bool) -> None:
    has_torch = re.search(r"^torch\s*(==|@)", lock.text, re.MULTILINE)
    if in_image and has_torch:
        raise InputError(
            f"The lock of {spec.label} has a torch, which would hide that of the vendor's image. "
            "Leave out what requires torch, or use --runtime venv with the SDK enabled."
        )
    if not in_image and not has_torch:
        raise BuildError(
            f"{spec.label} takes its torch from the vendor's image, so it needs Docker. "
            f"For an SDK on this machine, use -e python:PATH,target={spec.target}."
        )


def _build(
    spec: EnvironmentSpec, lock: Lock | None, context: BuildContext, client: "DockerClient | None"
) -> Built:
    chosen = TARGETS[spec.target].local_variables(spec.options)
    if spec.interpreter:
        runtime = LocalRuntime(Path(spec.interpreter), "python", chosen)
        return Built(spec, runtime, spec.interpreter)
    if client is None:
        assert lock is not None
        python = build_venv(spec, lock, context)
        return Built(spec, LocalRuntime(python, "venv", chosen), str(python), lock)
    if lock:
        image, program = build_image(client, spec, lock, context), "python"
    else:
        assert spec.image is not None
        found = existing_image(client, spec.image, context)
        image, program = {"tag": spec.image, "id": found.id}, spec.python
    if output_folders(spec.options) and not engine.is_local(client):
        raise InputError(f"{spec.label} writes to a folder, which a remote engine can't mount.")
    container = DockerRuntime(client, image["id"], program, spec, context.files)
    return Built(spec, container, image["tag"], lock, image)
