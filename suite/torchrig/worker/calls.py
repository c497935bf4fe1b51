"""Note which operators a process calls, and with which dtypes.

A program loads this by its path, so it imports nothing of ours. Listening makes torch take slower
paths, so nothing that is compared comes from a process that listens.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

_seen: set[tuple[str, str]] = set()


def listen(folder: str) -> None:
    """Until the process ends. One mode hears the public functions, and one what they come to."""
    import torch
    from torch.overrides import TorchFunctionMode
    from torch.utils._python_dispatch import TorchDispatchMode

    def note(name: str, values: Any) -> None:
        flat = (e for each in values for e in (each if type(each) in (list, tuple) else [each]))
        with torch._C.DisableTorchFunction():
            dtypes = {str(each.dtype)[6:] for each in flat if isinstance(each, torch.Tensor)}
        for key in {(name, each) for each in dtypes or [""]} - _seen:
            _seen.add(key)
            with suppress(OSError), open(f"{folder}/{os.getpid()}", "a") as file:
                file.write(json.dumps(key) + "\n")

    class Functions(TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            note(getattr(func, "__name__", ""), args)
            return func(*args, **(kwargs or {}))

    class Kernels(TorchDispatchMode):
        supports_higher_order_operators = True

        def __torch_dispatch__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            note(func.__name__.partition(".")[0], args)
            return func(*args, **(kwargs or {}))

    os.makedirs(folder, exist_ok=True)
    torch.nn.modules.module.register_module_forward_pre_hook(
        lambda module, args: note(f"nn.{type(module).__name__}", args)
    )
    made = torch.optim.Optimizer.__init__

    def optimizer(self: Any, *args: Any, **kwargs: Any) -> None:
        note(f"optim.{type(self).__name__}", ())
        made(self, *args, **kwargs)

    torch.optim.Optimizer.__init__ = optimizer
    Functions().__enter__()
    Kernels().__enter__()


def take(folder: str) -> list[dict[str, Any]]:
    """All that has been noted there. A process that was ended may have left half a line."""
    found = set()
    for path in Path(folder).glob("*"):
        found.update(path.read_text().split("\n")[:-1])
        path.unlink()
    return [dict(zip(("name", "dtype"), json.loads(line))) for line in sorted(found)]
