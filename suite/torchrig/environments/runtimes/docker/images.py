"""An image from a lock. The host installs the packages, so the build itself needs no network."""

import os
import shutil
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from torchrig.bundled import DOCKER
from torchrig.environments import usage
from torchrig.environments.context import BuildContext, require_disk
from torchrig.environments.folders import archive
from torchrig.environments.locks import Lock, install_for_container
from torchrig.environments.pins import entries_of, is_large, name_of
from torchrig.environments.runtimes.docker.engine import engine_errors, is_local, platform_of
from torchrig.environments.runtimes.references import base_of, looks_like_path
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.targets import TARGETS, Target
from torchrig.environments.wheels import PLACEHOLDER
from torchrig.errors import BuildError, InputError
from torchrig.hashing import fingerprint
from torchrig.results.document import Image

if TYPE_CHECKING:
    from docker import DockerClient

LABEL = "torchrig"  # on our containers and images; on an image, its value is the hash of the lock
_LOG_KEPT = 25  # pieces of the build's log, shown if it fails
LAYERS = ("torchrig-torch", "torchrig-packages")  # what is only there to be built on


class _Step(NamedTuple):
    """One image, built on that of the step before. The first of `files` is its Dockerfile."""

    name: str
    files: list[str]
    adds: Lock
    holds: Lock


def existing_image(client: "DockerClient", reference: str, context: BuildContext) -> Any:
    """The engine's copy of an image, which is pulled if it has none."""
    if looks_like_path(reference):
        raise InputError(f"{reference} is a file or a folder, which needs --runtime apptainer.")
    reference = reference.removeprefix("docker://")  # as Apptainer's users write it
    if (image := _find(client, reference)) is not None:
        return image
    if context.offline:
        raise BuildError(f"The engine has no image {reference}, and --offline forbids pulling it.")
    context.say(f"Pulling {reference}.")
    with engine_errors(f"pull {reference} (--base-image names another base)"):
        return client.images.pull(reference)


def build_image(
    client: "DockerClient", spec: EnvironmentSpec, lock: Lock, context: BuildContext
) -> Image:
    target = TARGETS[spec.target]
    base_name = base_of(spec, lock.python, context)
    base = existing_image(client, base_name, context)
    steps = _steps(target, lock)
    below, told = base.id, False
    for step in steps:
        texts = [(DOCKER / name).read_text() for name in step.files]
        key = fingerprint(*texts, step.adds.text, lock.minor_python, below)
        tag = f"{step.name}:{key}"
        usage.use(key, context)
        with context.exclusive(key):
            if _find(client, tag) is None:
                if not told:
                    wait = " This takes a few minutes." if step is steps[0] else ""
                    context.say(f"Building the image for {spec.label}.{wait}")
                    told = True
                _require_room(client, step.adds, context)
                with context.scratch_folder(key) as folder:
                    for name in step.files:
                        shutil.copy(DOCKER / name, folder)
                    where = platform_of(client, target)
                    install_for_container(step.adds, spec, context, folder / "packages", where)
                    _build(client, folder, tag, below, step)
        below = _find(client, tag).id
    digest = next(iter(base.attrs.get("RepoDigests") or ()), base.id).rpartition("@")[2]
    return {"tag": tag, "id": below, "base": base_name, "base_digest": digest}


def _steps(target: Target, lock: Lock) -> list[_Step]:
    """From what changes least to what changes most: torch, other packages, and local ones."""
    name = f"torchrig-{Path(target.dockerfile).stem}"
    if target.launcher:
        return [_Step(name, [target.dockerfile, target.launcher], lock, lock)]
    large, published = split_lock(lock)
    rest = published.only(lambda each: not is_large(each))
    first = _Step(LAYERS[0], ["torch.Dockerfile"], large, large)
    if published.text == lock.text:
        return [first, _Step(name, [target.dockerfile], rest, lock)]
    below = {*map(name_of, entries_of(published.text))}
    local = lock.only(lambda each: each not in below)
    second = _Step(LAYERS[1], [target.dockerfile], rest, published)
    return [first, second, _Step(name, ["local.Dockerfile"], local, lock)]


def split_lock(lock: Lock) -> tuple[Lock, Lock]:
    """What the torch layer holds, and what the next holds with it: all but local wheels."""
    local = {name_of(each) for each in entries_of(lock.text) if PLACEHOLDER in each}
    return lock.only(is_large), lock.only(lambda name: is_large(name) or name not in local)


def key_of(tag: str) -> str:
    return tag.rpartition(":")[2]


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


def _build(client: "DockerClient", build_folder: Path, tag: str, base: str, step: _Step) -> None:
    python = step.adds.minor_python
    log: deque[str] = deque(maxlen=_LOG_KEPT)
    with engine_errors(f"build {tag}"):
        for event in client.api.build(
            fileobj=cast(Any, archive(build_folder)),
            custom_context=True,
            tag=tag,
            dockerfile=step.files[0],
            buildargs={"BASE": base, "PYTHON": python},
            labels={LABEL: fingerprint(step.holds.text)},
            network_mode="none",
            use_config_proxy=False,
            rm=True,
            forcerm=True,
            decode=True,
        ):
            log.append(event.get("stream", ""))
            if "error" in event:
                raise BuildError(
                    f"Could not build {tag}. Its base needs Python {python}.\n"
                    f"{''.join(log)}{event['error']}"
                )
