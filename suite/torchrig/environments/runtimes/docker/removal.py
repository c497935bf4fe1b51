"""Remove our images from an engine. A torch layer goes with the last image that is built on it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from torchrig.environments.locks import Lock
from torchrig.environments.runtimes.docker.engine import engine_errors
from torchrig.environments.runtimes.docker.images import LABEL, split_lock
from torchrig.environments.runtimes.interface import Removed
from torchrig.hashing import fingerprint

if TYPE_CHECKING:
    from docker import DockerClient


def remove_images(
    client: "DockerClient", locks: Sequence[Lock] | None, dry_run: bool
) -> list[Removed]:
    """Those of `locks`, or with None all. An image's size leaves out its torch layer's."""
    with engine_errors("remove an image"):
        found = client.images.list(filters={"label": LABEL})
        # An image built on one of ours inherits the label, but not the name.
        ours = {
            tag: each for each in found for tag in each.tags if _name(tag).startswith("torchrig-")
        }
        layers = {tag: each for tag, each in ours.items() if _name(tag) == "torchrig-torch"}
        going = {tag: each for tag, each in ours.items() if tag not in layers}
        unused = layers
        if locks is not None:
            whole = {fingerprint(lock.text) for lock in locks}
            large = {fingerprint(split_lock(lock)[0].text) for lock in locks}
            staying = [each for each in going.values() if each.labels[LABEL] not in whole]
            going = {tag: each for tag, each in going.items() if each not in staying}
            unused = {
                tag: layer
                for tag, layer in layers.items()
                if layer.labels[LABEL] in large and not any(_is_on(e, layer) for e in staying)
            }
        removed = []
        for tag, image in going.items():
            shared = [layer.attrs["Size"] for layer in layers.values() if _is_on(image, layer)]
            removed.append(Removed("image", tag, image.attrs["Size"] - max(shared, default=0)))
        removed += [Removed("image", tag, layer.attrs["Size"]) for tag, layer in unused.items()]
        if not dry_run:
            for each in removed:
                client.images.remove(each.name)
    return removed


def _name(tag: str) -> str:
    """Podman puts a registry before it."""
    return tag.removeprefix("localhost/").removeprefix("docker.io/library/").partition(":")[0]


def _is_on(image: Any, layer: Any) -> bool:
    below = layer.attrs["RootFS"]["Layers"]
    return bool(image.attrs["RootFS"]["Layers"][: len(below)] == below)
