"""An image from a lock. The host installs the packages, so the build itself needs no network."""

import os
import shutil
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from torchrig.bundled import DOCKER
from torchrig.environments.context import BuildContext, require_disk
from torchrig.environments.folders import archive
from torchrig.environments.locks import Lock, install
from torchrig.environments.runtimes.docker.engine import engine_errors, is_local, platform_of
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.targets import TARGETS
from torchrig.errors import BuildError
from torchrig.hashing import fingerprint
from torchrig.results.document import Image

if TYPE_CHECKING:
    from docker import DockerClient

LABEL = "torchrig"  # on our containers and images; on an image, its value is the hash of the lock
_LOG_KEPT = 25  # pieces of the build's log, shown if it fails


def existing_image(client: "DockerClient", reference: str, context: BuildContext) -> Any:
    """The engine's copy of an image, which is pulled if it has none."""
    if (image := _find(client, reference)) is not None:
        return image
    if context.offline:
        raise BuildError(f"The engine has no image {reference}, and --offline forbids pulling it.")
    context.say(f"Pulling {reference}.")
    with engine_errors(f"pull {reference} (--base-image names another base)"):
        return client.images.pull(reference)


def base_of(spec: EnvironmentSpec, python: str, context: BuildContext) -> str:
    return context.base_image or TARGETS[spec.target].base.format(python=python)


def build_image(
    client: "DockerClient", spec: EnvironmentSpec, lock: Lock, context: BuildContext
) -> Image:
    target = TARGETS[spec.target]
    dockerfile = DOCKER / target.dockerfile
    base_name = base_of(spec, lock.python, context)
    base = existing_image(client, base_name, context)
    python = ".".join(lock.python.split(".")[:2])
    key = fingerprint(dockerfile.read_text(), lock.text, python, base.id)
    tag = f"torchrig-{dockerfile.stem}:{key}"
    with context.exclusive(key):
        if _find(client, tag) is None:
            context.say(f"Building the image for {spec.label}. This takes a few minutes.")
            _require_room(client, lock, context)
            with context.scratch_folder(key) as build_folder:
                shutil.copy(dockerfile, build_folder / "Dockerfile")
                install(
                    *(lock, spec, context, "--target", build_folder / "packages"),
                    *("--python-version", python),
                    *("--python-platform", platform_of(client, target.glibc)),
                )
                _build(client, build_folder, tag, {"BASE": base.id, "PYTHON": python}, lock)
    digest = next(iter(base.attrs.get("RepoDigests") or ()), base.id).rpartition("@")[2]
    return {"tag": tag, "id": _find(client, tag).id, "base": base_name, "base_digest": digest}


def _find(client: "DockerClient", reference: str) -> Any:
    from docker.errors import ImageNotFound

    with engine_errors(f"look for the image {reference}"):
        try:
            return client.images.get(reference)
        except ImageNotFound:
            return None


def _require_room(client: "DockerClient", lock: Lock, context: BuildContext) -> None:
    require_disk(context.folder("contexts"), lock.text)
    with engine_errors("describe itself"):
        root = Path(client.info()["DockerRootDir"])
    if is_local(client) and os.path.isdir(root):  # Docker Desktop's is inside its own machine
        require_disk(root, lock.text, copies=3)  # the context, the layer being made, the layer


def _build(
    client: "DockerClient", build_folder: Path, tag: str, arguments: dict[str, str], lock: Lock
) -> None:
    log: deque[str] = deque(maxlen=_LOG_KEPT)
    with engine_errors(f"build {tag}"):
        for event in client.api.build(
            fileobj=cast(Any, archive(build_folder)),
            custom_context=True,
            tag=tag,
            buildargs=arguments,
            labels={LABEL: fingerprint(lock.text)},
            network_mode="none",
            use_config_proxy=False,
            rm=True,
            forcerm=True,
            decode=True,
        ):
            log.append(event.get("stream", ""))
            if "error" in event:
                raise BuildError(
                    f"Could not build {tag}. Its base needs Python {arguments['PYTHON']}.\n"
                    f"{''.join(log)}{event['error']}"
                )
