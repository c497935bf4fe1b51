"""Models of timm and of Hugging Face's transformers. The host has fetched their files."""

from __future__ import annotations

import os
from typing import Any

from torch.nn.functional import cross_entropy

from torchrig.catalog.models import hub_folder
from torchrig.workloads.extras import extra
from torchrig.workloads.inputs import indices, normal, redraw_weights
from torchrig.workloads.interface import Missing, Model, Request, Unsupported
from torchrig.workloads.models.keywords import ByName
from torchrig.workloads.models.losses import mean_square
from torchrig.workloads.models.statistics import with_statistics

_TOKENS = 128
_AUDIO_SAMPLES = 16_000


def timm(request: Request, model: str, batch: int, repository: str | None = None) -> Model:
    """With no `repository`, the weights are seeded."""
    folder = files_of(request, repository) if repository else None
    library = extra("timm")
    if not library.is_model(model):
        raise Missing(f"timm {library.__version__} has no model {model}")
    if folder:
        file = os.path.join(folder, "model.safetensors")
        module = library.create_model(model, True, pretrained_cfg_overlay={"file": file})
    else:
        module = redraw_weights(library.create_model(model))
    inputs = (normal(batch, *module.pretrained_cfg["input_size"]),)
    built = Model(module, inputs, mean_square)
    if module.num_classes:
        built = Model(module, inputs, cross_entropy, (indices(batch, below=module.num_classes),))
    return built if repository else with_statistics(built, request)


def hf(request: Request, repository: str, batch: int, sequence: int | None = None) -> Model:
    folder = files_of(request, repository)
    library = extra("transformers")
    if request.axes["mode"] == "script":
        raise Unsupported("TorchScript can't script transformers' models")
    config = library.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    config.use_cache = False
    kind = getattr(library, (config.architectures or ["AutoModel"])[0], library.AutoModel)
    network = kind.from_pretrained(folder, config=config, use_safetensors=True).float()
    for weight in network.parameters():  # or they stay pages of the file, which no peak counts
        weight.data = weight.data.clone()
    main = network.main_input_name
    inputs = {main: _main_input(main, config, batch, sequence)}
    if config.is_encoder_decoder and hasattr(config, "vocab_size"):
        inputs["decoder_input_ids"] = _main_input("input_ids", config, batch, sequence)
    if sequence and not any(name.endswith("input_ids") for name in inputs):
        raise Unsupported("this model reads no tokens, so it has no sequence")
    return Model(_FirstOutput(network, list(inputs)), tuple(inputs.values()), mean_square)


def files_of(request: Request, repository: str) -> str:
    """Ask before importing a library, which must not look for them on the hub."""
    os.environ["HF_HUB_OFFLINE"] = "1"
    return os.path.join(request.files, hub_folder(repository))


def _main_input(name: str, config: Any, batch: int, sequence: int | None) -> Any:
    if name == "input_ids" and hasattr(config, "vocab_size"):
        return indices(batch, sequence or _TOKENS, below=config.vocab_size)
    if name == "pixel_values":
        size = getattr(config, "image_size", 224)
        sides = (size, size) if isinstance(size, int) else size
        return normal(batch, getattr(config, "num_channels", 3), *sides)
    if name == "input_features" and hasattr(config, "num_mel_bins"):
        return normal(batch, config.num_mel_bins, 2 * config.max_source_positions)
    if name == "input_values":
        return normal(batch, _AUDIO_SAMPLES)
    raise Unsupported(f"torchrig can't make this model's {name}; give it inputs in a Python file")


class _FirstOutput(ByName):
    """The logits, or else the last hidden state."""

    def forward(self, *inputs: Any) -> Any:
        return super().forward(*inputs)[0]
