"""Describe a leaf by its hash, and on request write its elements to a file of that name."""

from __future__ import annotations

import array
import ctypes
import hashlib
import re
import struct
import sys
from pathlib import Path
from typing import Any

import torch

from torchrig.protocol import Leaf
from torchrig.worker.recording.structure import Spelt, Unreadable

_MOST_BYTES = 64 << 30  # a broadcast view can stand for more than any memory holds
_TEXT_KEPT = 20_000  # characters; the hash covers all of them
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")  # in the text of an object; it differs by process
_IN_NUMPY = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|complex(64|128)")


def describe(value: Any, folder: Path | None) -> Leaf:
    """No failure here is the case's fault, so it only makes the leaf unreadable."""
    try:
        return _describe(value, folder)
    except Exception as error:
        headline = str(error).partition("\n")[0]
        return _describe(Unreadable(f"{type(error).__name__} while reading it: {headline}"), None)


def _describe(value: Any, folder: Path | None) -> Leaf:
    if isinstance(value, Unreadable):
        return {"kind": "unreadable", "hash": "", "text": value.why[:_TEXT_KEPT]}
    if value is None or isinstance(value, (Spelt, str, int)):
        text = _ADDRESS.sub("", value.text if isinstance(value, Spelt) else _spelling(value))
        return {"kind": "text", "hash": _hash("", text.encode()), "text": text[:_TEXT_KEPT]}
    if isinstance(value, torch.Tensor):
        return _tensor(value, folder)
    if isinstance(value, (float, complex)):
        if isinstance(value, float):
            return _array("number", "float64", [], struct.pack("d", value), folder)
        return _array("number", "complex128", [], struct.pack("2d", value.real, value.imag), folder)
    if isinstance(value, array.array) and value.typecode in "dq":
        dtype = "float64" if value.typecode == "d" else "int64"
        return _array("number", dtype, [len(value)], value, folder)
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.ndarray):
        native = numpy.ascontiguousarray(value, value.dtype.newbyteorder("="))
        if not _IN_NUMPY.fullmatch(native.dtype.name):
            raise TypeError(f"{native.dtype.name} differs from machine to machine")
        return _array("tensor", native.dtype.name, list(value.shape), native.reshape(-1), folder)
    data = bytes(value)
    return _array("number", "uint8", [len(data)], data, folder)


def _spelling(value: str | int | None) -> str:
    if isinstance(value, int) and value.bit_length() > 8000:
        return hex(value)  # Python refuses to print so many decimal digits
    return repr(str(value)) if isinstance(value, str) else repr(value)


def _tensor(tensor: Any, folder: Path | None) -> Leaf:
    if tensor.is_meta:
        raise TypeError("a tensor on the meta device has no values")
    if tensor.numel() * tensor.element_size() > _MOST_BYTES:
        raise MemoryError(f"it stands for more than {_MOST_BYTES >> 30} GiB")
    dtype, plain, quantum = dtype_name(tensor.dtype), tensor.detach(), 0.0
    if plain.is_quantized:
        each = plain.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric)
        quantum = plain.q_scale() if each else float(plain.q_per_channel_scales().max())
        plain = plain.dequantize()
    plain = plain.to_dense() if plain.is_mkldnn else plain.resolve_conj().resolve_neg()
    plain = plain.cpu().contiguous()
    if plain._is_zerotensor():
        plain = plain.clone()
    shape = list(plain.shape)
    leaf = _array("tensor", dtype, shape, _memory(plain), None)
    stored = _stored(plain)
    leaf["stored"] = dtype_name(stored)
    if folder:
        plain = plain.to(stored) if _is_inexact(plain) else plain  # bits keep their bytes
        _write(_memory(plain), folder / leaf["hash"])
    if tensor.requires_grad:
        leaf["requires_grad"] = True
    if quantum:
        leaf["quantum"] = quantum
    if not tensor.is_mkldnn and tensor.numel():
        # The stride of a dimension of length 1 says nothing.
        leaf["strides"] = [step * (length > 1) for step, length in zip(tensor.stride(), shape)]
    return leaf


def _is_inexact(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _stored(tensor: Any) -> Any:
    """A dtype that NumPy has, for the same values or, if they are packed bits, the same bytes."""
    if _IN_NUMPY.fullmatch(dtype_name(tensor.dtype)):
        return tensor.dtype
    if not _is_inexact(tensor):
        return {1: torch.uint8, 2: torch.int16}[tensor.element_size()]
    return torch.complex64 if tensor.is_complex() else torch.float32


def _memory(tensor: Any) -> Any:
    """Of a contiguous tensor, uncopied. NumPy may not be installed."""
    size = tensor.numel() * tensor.element_size()
    if size and not tensor.data_ptr():
        raise TypeError(f"a {type(tensor).__name__} has no memory of its own")
    return (ctypes.c_char * size).from_address(tensor.data_ptr()) if size else b""


def _array(kind: Any, dtype: str, shape: list[int], data: Any, folder: Path | None) -> Leaf:
    digest = _hash(f"{dtype}{shape}", data)
    if folder:
        _write(data, folder / digest)
    return {"kind": kind, "hash": digest, "dtype": dtype, "stored": dtype, "shape": shape}


def _hash(form: str, data: Any) -> str:
    digest = hashlib.sha256(form.encode())
    digest.update(data)
    return digest.hexdigest()[:32]


def _write(data: Any, path: Path) -> None:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            path.write_bytes(data)
        except OSError:
            path.unlink(missing_ok=True)  # or a later call would take the part for the whole
            raise


def dtype_name(dtype: Any) -> str:
    return str(dtype).replace("torch.", "")
