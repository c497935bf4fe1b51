"""Build, check and remove environments on a Docker engine."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from torchrig.environments.cache_limit import Stored
from torchrig.environments.locks import Lock, locks_for
from torchrig.environments.options import output_folders
from torchrig.environments.releases import DEFAULT_PYTHON
from torchrig.environments.runtimes.docker import engine
from torchrig.environments.runtimes.docker.containers import DockerRuntime
from torchrig.environments.runtimes.docker.images import build_image, existing_image
from torchrig.environments.runtimes.docker.removal import remove_images, stored_images
from torchrig.environments.runtimes.interface import Builder, Built, Removed
from torchrig.environments.runtimes.references import base_of
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.targets import (
    TARGETS,
    no_device,
    require_given_devices,
    require_local_device,
)
from torchrig.errors import BuildError, InputError

if TYPE_CHECKING:
    from docker import DockerClient

_CHECK_SECONDS = 60


class DockerBuilder(Builder):
    name = "docker"
    kinds = ("packages", "image")
    has_base = True

    @cached_property
    def _client(self) -> "DockerClient":
        return engine.connect()

    @cached_property
    def _traits(self) -> engine.Traits:
        return engine.traits_of(self._client)

    def why_missing(self) -> str | None:
        """A remote engine that is missing is an error: venvs would measure the wrong machine."""
        try:
            _ = self._client
        except BuildError as error:
            if address := engine.remote_address():
                raise BuildError(f"{error} at {address}. --runtime venv measures here.") from error
            return str(error)
        return None

    def require_usable(self, specs: Sequence[EnvironmentSpec]) -> None:
        super().require_usable(specs)
        if cause := self.why_missing():
            raise BuildError(f"{cause}. Start one, or set DOCKER_HOST.")

    def platform(self, spec: EnvironmentSpec) -> str:
        return engine.platform_of(self._client, TARGETS[spec.target])

    def require_device(self, spec: EnvironmentSpec) -> None:
        target = TARGETS[spec.target]
        if self._traits.local and target.can_tell():
            require_local_device(spec)
        elif self._traits.local:
            require_given_devices(spec)
            self.context.say("No NVIDIA driver answers here, so the engine is asked for a GPU.")
        if target.check_command:
            self.try_container(spec)

    def runs_here(self) -> bool:
        return engine.is_local(self._client)

    def try_container(self, spec: EnvironmentSpec) -> None:
        """Ask for the device in the bare base. Podman accepts a request for GPUs and gives none."""
        # Any Python will do for this, where the spec names one by its path.
        python = DEFAULT_PYTHON if Path(spec.python).is_absolute() else spec.python
        name = spec.image or base_of(spec, python, self.context)
        image = existing_image(self._client, name, self.context)
        program, *arguments = TARGETS[spec.target].check_command
        runtime = DockerRuntime(self._client, image.id, program, spec, None, self._traits)
        try:
            runtime.open()
            with engine.engine_errors("look for the device"):
                process, seen = runtime.start(arguments, {}), b""
                with suppress(TimeoutError):
                    seen = process.read(_CHECK_SECONDS)
                process.end()
        except BuildError as error:
            raise no_device(spec, str(error).rstrip(".")) from error
        finally:
            runtime.close()
        if not seen:
            raise no_device(spec, "the engine started a container, but gave it no device")

    def build(self, spec: EnvironmentSpec, lock: Lock | None) -> Built:
        client, context = self._client, self.context
        if lock:
            image, program = build_image(client, spec, lock, context), "python"
        else:
            assert spec.image is not None
            found = existing_image(client, spec.image, context)
            image, program = {"tag": spec.image, "id": found.id}, spec.python
        if output_folders(spec.options) and not self._traits.local:
            raise InputError(f"{spec.label} writes to a folder, which a remote engine can't mount.")
        container = DockerRuntime(client, image["id"], program, spec, context.files, self._traits)
        return Built(spec, container, image["tag"], lock, image)

    def images(self) -> list[Stored]:
        return stored_images(self._client, self.context)

    def clean(self, specs: Sequence[EnvironmentSpec] | None, dry_run: bool) -> list[Removed]:
        try:
            client = self._client
        except BuildError:
            if self.context.runtime == self.name:
                raise
            return []
        if specs is None:
            return remove_images(client, None, dry_run)
        locks = locks_for(specs, self.context, self.platform)
        return remove_images(client, [lock for lock in locks if lock], dry_run)
