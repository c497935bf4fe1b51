"""Remove our images from an engine. A layer goes with the last image that is built on it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from torchrig.environments import usage
from torchrig.environments.cache_limit import Stored
from torchrig.environments.context import BuildContext
from torchrig.environments.locks import Lock
from torchrig.environments.runtimes.docker.engine import engine_errors
from torchrig.environments.runtimes.docker.images import LABEL, LAYERS, key_of, split_lock
from torchrig.environments.runtimes.interface import Removed
from torchrig.hashing import fingerprint

if TYPE_CHECKING:
    from docker import DockerClient


def remove_images(
    client: "DockerClient", locks: Sequence[Lock] | None, dry_run: bool
) -> list[Removed]:
    """Those of `locks`, or with None all. An image's size leaves out those of our layers below."""
    with engine_errors("remove an image"):
        ours = _ours(client)
        going = ours
        if locks is not None:
            whole = {fingerprint(lock.text) for lock in locks}
            below = {fingerprint(part.text) for lock in locks for part in split_lock(lock)}
            going = {}
            for tag, image in ours.items():
                is_layer = _name(tag) in LAYERS
                staying = (each for k, each in ours.items() if k != tag and k not in going)
                if image.labels[LABEL] in (below if is_layer else whole) and not (
                    is_layer and any(_is_on(each, image) for each in staying)
                ):
                    going[tag] = image
        removed = [Removed("image", tag, _own_size(tag, ours)) for tag in going]
        if not dry_run:
            for each in removed:
                client.images.remove(each.name)
    return removed


def stored_images(client: "DockerClient", context: BuildContext) -> list[Stored]:
    """Only those that were used with this cache: the engine may be others' too.

    A layer is used whenever an image on it is, so it is made to come after them.
    """

    def remove(tag: str) -> None:
        from docker.errors import APIError

        with suppress(APIError):  # a container, or an image of the user's, needs it
            client.images.remove(tag)

    with engine_errors("list its images"):
        ours = _ours(client)
    used = {tag: time for tag in ours if (time := usage.last_used(key_of(tag), context))}
    return [
        Stored(
            *("image", key_of(tag)),
            max(time for other, time in used.items() if _is_on(ours[other], ours[tag])),
            {tag: _own_size(tag, ours)},
            partial(remove, tag),
        )
        for tag in used
    ]


def _ours(client: "DockerClient") -> dict[str, Any]:
    """By tag, each before those that it is built on.

    An image that is built on one of ours inherits the label, but not the name.
    """
    from docker.errors import ImageNotFound

    found = []
    for each in client.api.images(filters={"label": LABEL}):
        with suppress(ImageNotFound):  # another process has just removed it
            found.append(client.images.get(each["Id"]))
    found.sort(key=lambda each: -len(each.attrs["RootFS"]["Layers"]))
    return {tag: each for each in found for tag in each.tags if _name(tag).startswith("torchrig-")}


def _own_size(tag: str, ours: dict[str, Any]) -> int:
    layers = (each for other, each in ours.items() if other != tag and _name(other) in LAYERS)
    shared = [each.attrs["Size"] for each in layers if _is_on(ours[tag], each)]
    return int(ours[tag].attrs["Size"] - max(shared, default=0))


def _name(tag: str) -> str:
    """Podman puts a registry before it."""
    return tag.removeprefix("localhost/").removeprefix("docker.io/library/").partition(":")[0]


def _is_on(image: Any, layer: Any) -> bool:
    below = layer.attrs["RootFS"]["Layers"]
    return bool(image.attrs["RootFS"]["Layers"][: len(below)] == below)
