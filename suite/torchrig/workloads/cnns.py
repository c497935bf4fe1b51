"""What `torchrig infer` measures: a torchvision classifier, fed as a deployment would feed it."""

from __future__ import annotations

import os
from typing import Any

import torch

from torchrig.workloads.extras import extra
from torchrig.workloads.inputs import indices, redraw_weights
from torchrig.workloads.interface import Model, Request

# ImageNet's, by channel.
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class _Prepare(torch.nn.Module):
    """Casts pixels to the dtype that this module is given, and may normalise them."""

    def __init__(self, normalize: bool) -> None:
        super().__init__()
        mean, deviation = (torch.tensor(each).view(3, 1, 1) for each in (_MEAN, _DEVIATION))
        self.register_buffer("scale", 1 / (255 * deviation))
        self.register_buffer("shift", mean / deviation)
        self.normalize = normalize

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:  # TorchScript reads these types
        values = pixels.to(self.scale.dtype)
        return values * self.scale - self.shift if self.normalize else values


def weights_addresses() -> dict[str, str]:
    """Every classifier that this torchvision has, and where it keeps its weights."""
    models = extra("torchvision").models
    return {name: models.get_model_weights(name).DEFAULT.url for name in models.list_models(models)}


def build(request: Request) -> Model:
    params, arguments = request.params, request.definition["arguments"]
    network = _network(params["model"], arguments["weights"], request.files)
    preset = extra("torchvision").models.get_model_weights(params["model"]).DEFAULT.transforms()
    if params["data"] == "real":
        names = arguments["images"][: params["batch"]]
        images = [_image(request.files, name, preset) for name in names]
    else:
        torch.manual_seed(0)
        images = [indices(3, preset.crop_size[0], preset.crop_size[0], below=255).byte()]
    pixels = torch.stack([images[index % len(images)] for index in range(params["batch"])])
    if params["normalization"] == "host":
        pixels = _Prepare(normalize=True)(pixels)
    elif params["input"] != "uint8":
        pixels = pixels.float()
    module = torch.nn.Sequential(_Prepare(params["normalization"] == "device"), network)
    return Model(module, (pixels,), streamed=params["data"] != "synthetic", layers=network)


def _network(name: str, weights: str, files: str) -> Any:
    """The host has put the weights under `files`: an environment downloads nothing."""
    get_model = extra("torchvision").models.get_model
    if weights == "random":
        return redraw_weights(get_model(name))
    if weights == "pretrained":
        torch.hub.set_dir(files)
        return get_model(name, weights="DEFAULT")
    network = get_model(name)
    try:
        state = torch.load(os.path.join(files, weights), map_location="cpu", weights_only=True)
        # Training scripts keep the weights beside the optimiser's state, under one of these keys.
        state = next((state[key] for key in ("state_dict", "model") if key in state), state)
        torch.nn.modules.utils.consume_prefix_in_state_dict_if_present(state, "module.")
        network.load_state_dict(state)
    except Exception as error:  # what a wrong file raises depends on its bytes
        raise ValueError(f"{_as_given(weights)} is not a state dict of {name}") from error
    return network


def _image(files: str, name: str, preset: Any) -> Any:
    vision = extra("torchvision")
    edit = vision.transforms.functional
    try:
        image = vision.datasets.folder.pil_loader(os.path.join(files, name))
    except OSError as error:
        raise ValueError(f"{_as_given(name)} can't be read as an image") from error
    image = edit.resize(image, preset.resize_size, preset.interpolation)
    return edit.pil_to_tensor(edit.center_crop(image, preset.crop_size))


def _as_given(name: str) -> str:
    """A file's name, less the hash that the host put before it."""
    return name.partition("-")[2]
