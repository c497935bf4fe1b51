"""A U-Net, for two classes of pixel."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, max_pool2d

from torchrig.workloads.inputs import indices, normal, redraw_weights
from torchrig.workloads.interface import Model, Request, Unsupported
from torchrig.workloads.models.statistics import with_statistics

_WIDTHS, _CLASSES = (16, 32, 64, 128, 256), 2


def unet(request: Request, batch: int, size: int) -> Model:
    if size % (least := 2 ** (len(_WIDTHS) - 1)):
        raise Unsupported(f"size must be a multiple of {least}")
    module = redraw_weights(nn.Sequential(_level(3, *_WIDTHS), nn.Conv2d(_WIDTHS[0], _CLASSES, 1)))
    pixels, classes = normal(batch, 3, size, size), indices(batch, size, size, below=_CLASSES)
    return with_statistics(Model(module, (pixels,), cross_entropy, (classes,)), request)


def _convolutions(channels: int, width: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(channels, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU()),
        *(nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU()),
    )


def _level(channels: int, width: int, *deeper: int) -> nn.Module:
    return _Level(channels, width, deeper) if deeper else _convolutions(channels, width)


class _Level(nn.Module):
    def __init__(self, channels: int, width: int, deeper: tuple[int, ...]) -> None:
        super().__init__()
        self.down, self.below = _convolutions(channels, width), _level(width, *deeper)
        self.widen = nn.ConvTranspose2d(deeper[0], width, 2, stride=2)
        self.up = _convolutions(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        skip = self.down(x)
        return self.up(torch.cat([skip, self.widen(self.below(max_pool2d(skip, 2)))], 1))
