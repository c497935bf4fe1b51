"""Models that are mostly linear layers: an MLP, and DLRM's recommender."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from torchrig.workloads.inputs import indices, mask, normal, redraw_weights
from torchrig.workloads.interface import Model

_FEATURES, _TABLES, _LOOKUPS, _WIDTH = 13, 8, 10, 64


def mlp(batch: int) -> Model:
    module = redraw_weights(_layers(784, 512, 256, 10))
    return Model(module, (normal(batch, 784),), cross_entropy, (indices(batch, below=10),))


def dlrm(batch: int, rows: int) -> Model:
    inputs = normal(batch, _FEATURES), indices(batch, _TABLES, _LOOKUPS, below=rows)
    clicks = mask(batch, 1).float()
    return Model(redraw_weights(_Dlrm(rows)), inputs, binary_cross_entropy_with_logits, (clicks,))


def _layers(*widths: int) -> nn.Sequential:
    pairs = zip(widths, widths[1:])
    return nn.Sequential(*[layer for pair in pairs for layer in (nn.Linear(*pair), nn.ReLU())][:-1])


class _Dlrm(nn.Module):
    """Dense features and bags of embeddings meet in their pairwise dot products."""

    def __init__(self, rows: int) -> None:
        super().__init__()
        self.bottom = _layers(_FEATURES, 512, 256, _WIDTH)
        self.tables = nn.ModuleList(
            nn.EmbeddingBag(rows, _WIDTH, mode="sum") for _ in range(_TABLES)
        )
        self.register_buffer("pairs", torch.tril_indices(_TABLES + 1, _TABLES + 1, -1))
        self.top = _layers(_WIDTH + self.pairs.shape[1], 512, 256, 1)

    def forward(self, features: Tensor, lookups: Tensor) -> Tensor:
        dense = self.bottom(features)
        vectors = [dense]
        for number, table in enumerate(self.tables):
            vectors.append(table(lookups[:, number]).to(dense.dtype))
        stacked = torch.stack(vectors, 1)
        products = stacked @ stacked.transpose(1, 2)
        return self.top(torch.cat([dense, products[:, self.pairs[0], self.pairs[1]]], 1))
