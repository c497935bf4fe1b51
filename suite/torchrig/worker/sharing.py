"""Inside a child that keeps its CUDA context from one built-in case to the next."""

from __future__ import annotations

import gc
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from torchrig import protocol
from torchrig.worker import conditions


@contextmanager
def recording() -> Iterator[None]:
    """Hear the warnings that torch gives once in a process, and undo what a recording sets."""
    torch.set_warn_always(True)
    try:
        with warnings.catch_warnings():
            yield
    finally:
        torch.set_warn_always(False)
        conditions.stop_filling_memory()


def clear(_request: protocol.Close) -> protocol.Done:
    """Give the last case's memory back to the GPU, for the other arms. A late error shows here."""
    gc.collect()
    gc.freeze()  # what is left are modules, which every later collection would walk
    torch.cuda.synchronize()
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    return protocol.DONE
