"""A BERT-style encoder and a GPT-style decoder, from one kind of block."""

# TorchScript evaluates these annotations, in Python 3.8 too.
from typing import List, Optional, Tuple

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from torchrig.workloads.inputs import indices, normal, redraw_weights
from torchrig.workloads.interface import Model, Unsupported
from torchrig.workloads.models.losses import token_entropy

_VOCABULARY, _HEAD = 8192, 64


def bert(batch: int, sequence: int, layers: int, hidden: int) -> Model:
    return _on_tokens(_Encoder(sequence, layers, hidden), batch, sequence)


def gpt_prefill(batch: int, sequence: int, layers: int, hidden: int) -> Model:
    return _on_tokens(_Prefill(sequence, layers, hidden), batch, sequence)


def gpt_decode(batch: int, sequence: int, layers: int, hidden: int) -> Model:
    """One more token, after `sequence` whose keys and values are in the cache."""
    module = redraw_weights(_Decode(sequence + 1, layers, hidden))
    cache = [normal(2, batch, hidden // _HEAD, sequence, _HEAD) for _ in range(layers)]
    return Model(module, (indices(batch, 1, below=_VOCABULARY), cache))


def _on_tokens(module: nn.Module, batch: int, sequence: int) -> Model:
    redraw_weights(module)
    tokens, targets = (indices(batch, sequence, below=_VOCABULARY) for _ in range(2))
    return Model(module, (tokens,), token_entropy, (targets,))


class _Block(nn.Module):
    """The encoder's normalises after each half, and the decoder's, which is causal, before."""

    def __init__(self, hidden: int, causal: bool) -> None:
        super().__init__()
        self.causal, self.head = causal, _HEAD
        self.project, self.join = nn.Linear(hidden, 3 * hidden), nn.Linear(hidden, hidden)
        self.feed = nn.Sequential(
            nn.Linear(hidden, 4 * hidden), nn.GELU(), nn.Linear(4 * hidden, hidden)
        )
        self.first, self.second = nn.LayerNorm(hidden), nn.LayerNorm(hidden)

    def forward(self, x: Tensor, past: Optional[Tensor] = None) -> Tuple[Tensor, Tensor]:
        projected = self.project(self.first(x) if self.causal else x)
        heads = projected.view(x.size(0), x.size(1), 3, -1, self.head).permute(2, 0, 3, 1, 4)
        cache = heads[1:] if past is None else torch.cat([past, heads[1:]], 3)
        masked = self.causal and past is None
        attended = scaled_dot_product_attention(heads[0], cache[0], cache[1], is_causal=masked)
        x = x + self.join(attended.transpose(1, 2).flatten(2))
        if self.causal:
            return x + self.feed(self.second(x)), cache
        x = self.first(x)
        return self.second(x + self.feed(x)), cache


class _Transformer(nn.Module):
    causal = True

    def __init__(self, positions: int, layers: int, hidden: int) -> None:
        super().__init__()
        if hidden % _HEAD:
            raise Unsupported(f"hidden must be a multiple of {_HEAD}, the width of a head")
        self.words = nn.Embedding(_VOCABULARY, hidden)
        self.places = nn.Embedding(positions, hidden)
        self.blocks = nn.ModuleList(_Block(hidden, self.causal) for _ in range(layers))
        self.head = nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, _VOCABULARY))


class _Prefill(_Transformer):
    def forward(self, tokens: Tensor) -> Tensor:
        x = self.words(tokens) + self.places.weight
        for block in self.blocks:
            x = block(x)[0]
        return self.head(x)


class _Encoder(_Prefill):
    causal = False


class _Decode(_Transformer):
    def forward(self, token: Tensor, cache: List[Tensor]) -> Tuple[Tensor, List[Tensor]]:
        x = self.words(token) + self.places.weight[-1]
        grown = []
        for number, block in enumerate(self.blocks):
            x, kept = block(x, cache[number])
            grown.append(kept)
        return self.head(x), grown
