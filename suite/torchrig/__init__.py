"""Compare PyTorch releases, builds and devices. The main interface is the `torchrig` command."""

TYPE_CHECKING = False  # importing `typing` takes long enough for a Ctrl-C to land in it
if TYPE_CHECKING:
    from torchrig.catalog.marking import workload
    from torchrig.measurements import from_measurements, to_measurements

__version__ = "0.1.0"
__all__ = ["__version__", "from_measurements", "to_measurements", "workload"]


def __getattr__(name: str) -> object:
    """Loaded on first use: the worker shares this file, and lacks the host's libraries."""
    if name not in __all__:
        raise AttributeError(f"module 'torchrig' has no attribute '{name}'")
    from importlib import import_module

    module = "torchrig.catalog.marking" if name == "workload" else "torchrig.measurements"
    return getattr(import_module(module), name)
