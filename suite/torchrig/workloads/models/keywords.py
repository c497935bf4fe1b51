"""Give a module its keyword arguments by position, as the axes and tracing need them."""

from __future__ import annotations

from typing import Any

from torch import nn


class ByName(nn.Module):
    def __init__(self, inner: Any, names: list[str]) -> None:
        super().__init__()
        self.inner, self.names = inner, names

    def forward(self, *inputs: Any) -> Any:
        return self.inner(**dict(zip(self.names, inputs)))
