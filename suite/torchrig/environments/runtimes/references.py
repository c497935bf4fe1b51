"""The names of images, as every container runtime reads them."""

from torchrig.environments.context import BuildContext
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.targets import TARGETS


def base_of(spec: EnvironmentSpec, python: str, context: BuildContext) -> str:
    return context.base_image or TARGETS[spec.target].base.format(python=python)


def looks_like_path(name: str) -> bool:
    """No registry could have an image of this name."""
    return name.startswith(("/", ".", "~")) or (name.endswith((".sif", "/")) and ":" not in name)
