"""Inside a child that serves one built-in case after another."""

from __future__ import annotations

import gc
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from torchrig import protocol
from torchrig.worker import conditions, handover, process_tree

_MOST_GROWTH = 256 << 20  # bytes that cases may leave on the heap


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


class SharedProcess:
    """Creating one notes the state that every case should find, so do it before the first."""

    def __init__(self) -> None:
        self._settings, self._resident = _settings(), process_tree.resident() or 0
        self._precision = torch.get_float32_matmul_precision()

    def clear(self, _request: protocol.Close) -> protocol.Cleared:
        """Free the last case's memory, and see whether it has spoiled the process for the next."""
        gc.collect()
        gc.freeze()  # what is left are modules, which every later collection would walk
        fit = _settings() == self._settings
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()  # a late error shows here
            torch._C._cuda_clearCublasWorkspaces()
            torch.cuda.empty_cache()  # for the other arms
        elif sys.platform == "linux":
            growth = (process_tree.resident() or 0) - self._resident
            fit &= growth < _MOST_GROWTH and handover.is_solitary() and torch.get_num_threads() == 1
            fit &= torch.get_float32_matmul_precision() == self._precision  # a GPU's cases set it
        return {"status": "ok", "fit": fit}


def _settings() -> tuple[object, ...]:
    """Those that outlive a case, and that no case sets again when it starts."""
    return (
        sys.float_info.min / 2 > 0,  # false once the CPU flushes denormal numbers to zero
        torch.get_default_dtype(),
        torch._C._len_torch_function_stack(),  # which holds a default device too
        torch._C._len_torch_dispatch_stack(),
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_anomaly_enabled(),
        torch._C._is_any_autocast_enabled(),
        torch.get_deterministic_debug_mode(),
        torch.backends.mkldnn.enabled,
        torch.backends.quantized.engine,
        gc.isenabled(),
        os.nice(0),
    )
