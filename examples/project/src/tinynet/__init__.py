import torch


def unit_range(x: torch.Tensor) -> torch.Tensor:
    return x.clamp(0, 1)


def expand(x: torch.Tensor) -> torch.Tensor:
    """Undo the compression of a signal with a wide range."""
    return torch.sinh(x)
