"""What `torchrig infer` measures, as a suite of one case."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from torchrig.catalog.workload import Workload
from torchrig.catalog.workloads import WORKLOADS
from torchrig.compat.infer import IMAGES
from torchrig.errors import InputError
from torchrig.plan.cases import default_case
from torchrig.plan.suites import Suite

DTYPES = {"16.16": "float16", "32.32": "float32"}
AXES = ("batch", "dtype", "mode", "threads")  # those that --across can take

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".ppm", ".tif", ".tiff", ".webp")
_MOST_IMAGES = 256  # a larger batch repeats them
# Graphcore's names, where they are not torchvision's with hyphens.
_MODELS = {
    "mobilenet": "mobilenet_v2",
    "resnext50": "resnext50_32x4d",
    "resnext101": "resnext101_32x8d",
}


@dataclass(frozen=True)
class Inference:
    """With neither `random_weights` nor a file of `weights`, they are torchvision's."""

    model: str = "resnet18"
    micro_batch_size: int = 1
    precision: str = "16.16"
    data: str = "real"
    images: Path = IMAGES
    random_weights: bool = False
    weights: Path | None = None
    eight_bit_io: bool = False
    normalization_location: str = "host"


def inference_suite(asked: Inference) -> Suite:
    model = _MODELS.get(asked.model.lower(), asked.model.lower().replace("-", "_"))
    images = _by_content(_images_in(asked.images) if asked.data == "real" else [])
    own = _by_content([asked.weights] if asked.weights else [])
    weights = next(iter(own), "random" if asked.random_weights else "pretrained")
    definition = {
        "kind": "model",
        "builder": "cnn",
        "arguments": {"weights": weights, "images": list(images)},
        "revision": 1,
    }
    params = {
        "model": model,
        "batch": asked.micro_batch_size,
        "data": asked.data,
        "input": "uint8" if asked.eight_bit_io else "float",
        "normalization": asked.normalization_location,
    }
    seconds = asked.micro_batch_size * WORKLOADS["resnet18"].step_seconds
    case = default_case(Workload("infer", "vision", definition, params, seconds))
    return Suite(None, (case.with_values({"dtype": DTYPES[asked.precision]}),), files=images | own)


def _images_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"--images needs a folder, and {folder} is none.")
    found = sorted(
        path
        for path in folder.rglob("[!.]*")  # macOS leaves a hidden ._name beside each file
        if path.suffix.lower() in _IMAGE_SUFFIXES and path.is_file()
    )
    if not found:
        raise InputError(f"There is no image under {folder}: {', '.join(_IMAGE_SUFFIXES)}.")
    return found[:_MOST_IMAGES]


def _by_content(paths: list[Path]) -> dict[str, Path]:
    """Names that hold a hash, so that results from other files are not compared with these."""
    named = {}
    for path in paths:
        try:
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
                if not file.tell():
                    raise InputError(f"{path} is empty.")
        except OSError as error:
            raise InputError(f"Can't read {path}: {error.strerror}.") from error
        named[f"{digest[:16]}-{path.name}"] = path
    return named
