"""A sample's inputs on the host. NumPy has no bfloat16, so float32 holds those values."""

import math
from base64 import b64decode, b64encode
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchrig.protocol import Array, Part

Values = NDArray[Any]
Shape = tuple[int, ...]

HALVES = ("bfloat16", "float16")
REALS = ("float32", *HALVES, "float64")
COMPLEX = ("complex64", "complex128")
INTEGERS = ("int64", "int32", "uint8", "int8")
DTYPES = (*REALS, *COMPLEX, *INTEGERS, "bool")


class Limits(NamedTuple):
    """`tiny` is the least normal number."""

    largest: float
    tiny: float
    eps: float


def limits(dtype: str) -> Limits:
    if dtype == "bfloat16":
        return Limits(float.fromhex("0x1.fep127"), 2.0**-126, 2.0**-7)
    found = np.finfo("float16" if dtype == "complex32" else dtype)
    return Limits(float(found.max), float(found.tiny), float(found.eps))


def is_inexact(dtype: str) -> bool:
    return "float" in dtype or "complex" in dtype


def cast(values: Any, dtype: str) -> Values:
    """As torch.tensor does it. Values for an integer dtype must be within its range."""
    values = np.asarray(values)
    if values.dtype.kind == "c" and dtype not in COMPLEX:
        values = values.real
    with np.errstate(all="ignore"):
        if dtype == "bfloat16":
            single = np.array(values, np.float32)
            bits = single.view(np.uint32)
            rounded = (bits + np.uint32(0x7FFF) + ((bits >> 16) & 1)) & np.uint32(0xFFFF0000)
            return np.where(np.isnan(single), single, rounded.astype(np.uint32).view(np.float32))
        through: Values = values.astype(np.float32) if dtype == "float16" else values
        return through.astype(dtype)


def decoded(array: Array | Part) -> Values | None:
    """Flat, or None for a dtype that can't be read here."""
    data, dtype = b64decode(array.get("data", "")), array["dtype"]
    if dtype == "bfloat16":
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
    if dtype == "complex32":
        return np.frombuffer(data, np.float16).astype(np.float32).view(np.complex64)
    return np.frombuffer(data, dtype) if dtype in np.sctypeDict else None


@dataclass(frozen=True, eq=False)
class Input:
    """Its flat `pattern` is repeated or cut short to fill the shape.

    One that `is_data` takes awkward values and other dtypes, which an index or a mask does not.
    `layout` is code that gives it other strides, with `{0}` for its name.
    """

    dtype: str
    shape: Shape
    pattern: Values
    is_data: bool
    layout: str = ""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def values(self) -> Values:
        return np.resize(self.pattern, self.shape)

    @property
    def used(self) -> Values:
        return self.pattern[: self.size]

    def holding(self, pattern: Any, dtype: str | None = None) -> "Input":
        dtype = dtype or self.dtype
        return Input(dtype, self.shape, cast(pattern, dtype).ravel(), self.is_data, self.layout)

    def shaped_as(self, values: Values) -> "Input":
        return replace(self, shape=values.shape, pattern=values.ravel())

    @cached_property
    def array(self) -> Array:
        used = np.ascontiguousarray(self.used)
        if self.dtype == "bfloat16":
            used = (used.view(np.uint32) >> 16).astype(np.uint16)
        return {
            "dtype": self.dtype,
            "shape": list(self.shape),
            "data": b64encode(used.data).decode(),
        }
