"""Remove what can be built again: venvs, images and what a killed build left behind."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from torchrig.environments import engine
from torchrig.environments.building import lock_all
from torchrig.environments.context import BuildContext
from torchrig.environments.images import LABEL
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.venvs import venv_folder
from torchrig.errors import BuildError
from torchrig.hashing import fingerprint

if TYPE_CHECKING:
    from docker import DockerClient


class Item(NamedTuple):
    kind: str
    name: str
    size: int


def clean_up(
    specs: Sequence[EnvironmentSpec] | None, context: BuildContext, dry_run: bool
) -> list[Item]:
    """With no specs, everything of ours. `--runtime` narrows it to venvs or to images."""
    items: list[Item] = []
    if context.runtime in ("auto", "venv"):
        for kind, folder in _folders(specs, context):
            with context.exclusive(folder.name):
                items.append(Item(kind, str(folder), _size(folder)))
                if not dry_run:
                    (folder / "ready").unlink(missing_ok=True)
                    shutil.rmtree(folder)
    if context.runtime in ("auto", "docker"):
        try:
            client = engine.connect()
        except BuildError:
            if context.runtime == "docker":
                raise
        else:
            items += _images(client, specs, context, dry_run)
    return items


def _folders(
    specs: Sequence[EnvironmentSpec] | None, context: BuildContext
) -> list[tuple[str, Path]]:
    if specs is None:
        # Only names that we make: --cache-dir may be a folder that holds the user's own venvs/.
        patterns = {"venv": "venvs/" + "[0-9a-f]" * 16, "context": "contexts/" + "[0-9a-f]" * 16}
        return [(k, path) for k, glob in patterns.items() for path in context.cache.glob(glob)]
    locks = zip(specs, lock_all(specs, context, None), strict=True)
    folders = {venv_folder(spec, lock, context) for spec, lock in locks if lock}
    return [("venv", folder) for folder in sorted(folders) if folder.exists()]


def _images(
    client: "DockerClient",
    specs: Sequence[EnvironmentSpec] | None,
    context: BuildContext,
    dry_run: bool,
) -> Iterator[Item]:
    wanted = {fingerprint(lock.text) for lock in lock_all(specs or (), context, client) if lock}
    with engine.engine_errors("remove an image"):
        for image in client.images.list(filters={"label": LABEL}):
            # An image built on one of ours inherits the label, but not the name.
            for tag in image.tags:
                if tag.startswith("torchrig-") and (specs is None or image.labels[LABEL] in wanted):
                    if not dry_run:
                        client.images.remove(tag)
                    yield Item("image", tag, image.attrs["Size"])


def _size(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*"))
