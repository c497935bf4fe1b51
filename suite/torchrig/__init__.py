"""Compare PyTorch releases, builds and devices. The main interface is the `torchrig` command."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from torchrig.catalog.marking import workload

if TYPE_CHECKING:
    from torchrig.measurements import from_measurements, to_measurements

__version__ = "0.1.0"
__all__ = ["__version__", "from_measurements", "to_measurements", "workload"]


def __getattr__(name: str) -> Any:
    """Loaded on first use: the worker shares this file, and lacks the host's libraries."""
    if name not in __all__:
        raise AttributeError(f"module 'torchrig' has no attribute '{name}'")
    return getattr(import_module("torchrig.measurements"), name)
