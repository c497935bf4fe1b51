"""Losses that several models share. Each takes the output, and then any targets."""

from __future__ import annotations

from typing import Any

from torch.nn.functional import cross_entropy

from torchrig.workloads.inputs import tensors_in


def mean_square(output: Any) -> Any:
    """For a model that comes with no loss: it reaches every weight that the output does."""
    terms = [each.float().square().mean() for each in tensors_in(output) if each.requires_grad]
    if not terms:
        raise ValueError("no tensor in the output depends on a weight, so give a loss")
    return sum(terms)


def token_entropy(logits: Any, tokens: Any) -> Any:
    return cross_entropy(logits.flatten(0, 1), tokens.flatten())
