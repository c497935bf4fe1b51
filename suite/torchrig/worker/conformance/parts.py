"""Tensors from raw bytes, and what a call gave as a flat list of parts."""

from __future__ import annotations

import ctypes
import math
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import torch

from torchrig.protocol import Array, Part

_MOST_ELEMENTS = 1 << 21  # of one part. A larger one is known by its shape alone
_MOST_ITEMS = 64  # of a list, from both its ends
_NUMBERS = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}


def name_of(dtype: Any) -> str:
    return str(dtype)[len("torch.") :]


def raw(tensor: Any) -> bytes:
    plain = tensor.detach().resolve_conj().resolve_neg().cpu().contiguous()
    size = plain.numel() * plain.element_size()
    return ctypes.string_at(plain.data_ptr(), size) if size else b""


def array_of(tensor: Any) -> Array:
    data = b64encode(raw(tensor)).decode()
    return {"dtype": name_of(tensor.dtype), "shape": list(tensor.shape), "data": data}


def bytes_of(array: Array) -> bytes:
    pattern, width = b64decode(array["data"]), _width(array["dtype"])
    size = math.prod(array["shape"]) * width
    return (pattern * -(-size // len(pattern)))[:size] if size else b""


@lru_cache(maxsize=None)
def _width(dtype: str) -> int:
    return int(torch.empty(0, dtype=getattr(torch, dtype)).element_size())


def tensor_of(array: Array, data: bytes) -> Any:
    """In memory of torch's own, since a library's order of adding can depend on alignment."""
    tensor = torch.empty(array["shape"], dtype=getattr(torch, array["dtype"]))
    if data:
        ctypes.memmove(tensor.data_ptr(), data, len(data))
    return tensor


def parts_of(value: Any, path: str, owners: Mapping[int, str], values: bool) -> Iterator[Part]:
    """`owners` are the inputs, by the address of their memory."""
    if isinstance(value, torch.Tensor):
        yield _tensor_part(value, path, owners, values)
    elif isinstance(value, (tuple, list)):
        yield {"path": f"len({path})", "text": str(len(value))}
        for index, each in enumerate(value):
            if min(index, len(value) - 1 - index) < _MOST_ITEMS // 2:
                yield from parts_of(each, f"{path}[{index}]", owners, values)
    elif isinstance(value, dict):
        yield {"path": f"sorted({path})", "text": repr(sorted(value))}
        for key in sorted(value):
            yield from parts_of(value[key], f"{path}[{key!r}]", owners, values)
    elif type(value) in _NUMBERS and not (type(value) is int and abs(value) >= 1 << 63):
        dtype = _NUMBERS[type(value)]
        made = f"torch.tensor({path}, dtype={dtype})"
        yield _tensor_part(torch.tensor(value, dtype=dtype), made, {}, values)
    elif value is None or isinstance(value, (int, str, torch.dtype)):
        yield {"path": path, "text": str(value)}
    else:
        yield {"path": f"type({path}).__name__", "text": type(value).__name__}


def _tensor_part(tensor: Any, path: str, owners: Mapping[int, str], values: bool) -> Part:
    if tensor.layout != torch.strided:
        tensor, path = tensor.to_dense(), f"{path}.to_dense()"
    elif tensor.is_quantized:
        tensor, path = tensor.dequantize(), f"{path}.dequantize()"
    part: Part = {"path": path, "dtype": name_of(tensor.dtype), "shape": list(tensor.shape)}
    if 0 < tensor.numel() <= _MOST_ELEMENTS:
        data = raw(tensor)
        part["strides"], part["hash"] = list(tensor.stride()), zlib.crc32(data)
        if owner := owners.get(tensor.untyped_storage().data_ptr()):
            part["shares"] = owner
        if values:
            part["data"] = b64encode(data).decode()
    return part
