"""`normal` and `place` that keep their large results in files, for the rest of the run.

Drawing an input takes longer than timing its operator, and since every case starts from the same
seed, most cases and all rounds draw the same numbers. The values are as in inputs.py.
"""

from __future__ import annotations

import ctypes
import hashlib
import math
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable
from weakref import WeakValueDictionary

import torch

from torchrig.workloads import inputs

_FEWEST_ELEMENTS = 1 << 14
_MOST_BYTES, _SHARE_OF_FREE = 3 << 29, 1 / 4  # in a container, the folder is in memory


class KeptDraws:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self._drawn: WeakValueDictionary[str, Any] = WeakValueDictionary()

    def normal(self, *shape: int) -> Any:
        elements = math.prod(shape)
        if elements < _FEWEST_ELEMENTS:
            return inputs.normal(*shape)
        state = torch.get_rng_state()
        name = f"{hashlib.sha256(_bytes_of(state)).hexdigest()[:32]}-{elements}"
        values = self._read(name, elements, torch.float64)
        after = self._read(f"{name}-state", len(state), torch.uint8)
        if values is None or after is None:
            values = inputs.normal(elements)
            self._write(f"{name}-state", torch.get_rng_state())
            self._write(name, values)
        else:
            torch.set_rng_state(after)
        self._drawn[name] = values
        return values.view(shape)

    def place(self, tensor: Any, dtype: Any, device: Any) -> Any:
        name = next((key for key, each in self._drawn.items() if tensor._base is each), None)
        values = tensor._base
        if (
            not name
            or tensor._version
            or not tensor.is_contiguous()
            or tensor.numel() < len(values)
        ):
            return inputs.place(tensor, dtype, device)
        if dtype != torch.float64:
            values = self._kept(
                f"{name}-{dtype}", len(values), dtype, lambda: inputs.place(tensor, dtype, "cpu")
            )
        return values.view(tensor.shape).to(device, copy=True)  # off the file, and onto the heap

    def _kept(self, name: str, elements: int, dtype: Any, make: Callable[[], Any]) -> Any:
        if (values := self._read(name, elements, dtype)) is None:
            self._write(name, values := make())
        return values

    def _read(self, name: str, elements: int, dtype: Any) -> Any:
        path = self._folder / name
        return torch.from_file(str(path), size=elements, dtype=dtype) if path.exists() else None

    def _write(self, name: str, values: Any) -> None:
        """Only if there is room. Other lanes may be reading, so it appears whole."""
        partial, data = self._folder / f"{name}.{os.getpid()}", _bytes_of(values)
        try:
            self._folder.mkdir(exist_ok=True)
            used = sum(each.stat().st_size for each in os.scandir(self._folder))
            room = min(_MOST_BYTES - used, _SHARE_OF_FREE * shutil.disk_usage(self._folder).free)
            if len(data) <= room:
                partial.write_bytes(data)
                partial.replace(self._folder / name)
        except OSError:
            with suppress(OSError):
                partial.unlink()


def _bytes_of(tensor: Any) -> Any:
    """Its memory, which must be contiguous, without a copy."""
    return (ctypes.c_char * (tensor.numel() * tensor.element_size())).from_address(
        tensor.data_ptr()
    )
