"""A sample at other sizes and with other strides. Only an arm can tell which of them are valid."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from torchrig.conformance import calls, values
from torchrig.conformance.arrays import Input, Shape
from torchrig.conformance.samples import Sample

_TRANSPOSED = "{{0}}.transpose({0}, {1}).contiguous().transpose({0}, {1})"
# By the least rank that each needs. A broadcast input repeats the first of its values.
_LAYOUTS = (
    (1, "{0}.repeat_interleave(2, -1)[..., ::2]"),
    (1, "{0}[..., :1].expand({0}.shape)"),
    (2, _TRANSPOSED.format(-2, -1)),
    (3, _TRANSPOSED.format(0, 1)),
    (4, _TRANSPOSED.format(1, 2)),
)
_CHANNELS_LAST = {4: "channels_last", 5: "channels_last_3d"}


class Stretch(NamedTuple):
    """The axes, of each input, that change together. So do the call's numbers that equal `size`."""

    axes: tuple[tuple[str, int], ...]
    size: int | None = None


def stretches(sample: Sample) -> Iterator[Stretch]:
    """The likeliest first: along the first input's last axis, its first, and then the others."""
    shapes = {name: each.shape for name, each in sample.inputs.items() if each.shape}
    first = next(iter(shapes.values()), ())
    axes = dict.fromkeys([len(first) - 1, 0, *range(len(first))]) if first else ()
    found = []
    for axis in axes:
        size, from_end = first[axis], axis - len(first)
        equal = tuple((k, n) for k, v in shapes.items() for n in range(len(v)) if v[n] == size)
        found += [
            Stretch(tuple((k, n) for k, n in equal if n - len(shapes[k]) == from_end)),
            Stretch(tuple((k, n) for k, n in equal if n == axis)),
            Stretch(equal),
        ]
        if any(each.value == size for each in calls.numbers(sample.call)):
            found.append(Stretch(equal, size))
    if not sample.inputs:
        sizes = (each.value for each in calls.numbers(sample.call))
        found += [Stretch((), each) for each in sizes if isinstance(each, int) and each > 1]
    yield from dict.fromkeys(found)


def stretched(sample: Sample, stretch: Stretch, size: int) -> Sample:
    inputs = {}
    for stream, (name, each) in enumerate(sample.inputs.items()):
        shape = tuple(size if (name, n) in stretch.axes else s for n, s in enumerate(each.shape))
        if shape != each.shape:
            inputs[name] = _resized(each, shape, stream)
    return replace(sample.given(inputs), call=resized_call(sample.call, stretch.size, size))


def resized_call(call: str, old: int | None, new: int) -> str:
    return calls.with_numbers(call, lambda n: new if repr(n.value) == repr(old) else n.value)


def _resized(given: Input, shape: Shape, stream: int) -> Input:
    """An index keeps its values along each axis, so that it stays in range."""
    if given.is_data or not given.size:
        return replace(given, shape=shape).holding(values.ordinary(given, stream))
    places = np.ix_(*(np.arange(new) % old for new, old in zip(shape, given.shape, strict=True)))
    return given.shaped_as(given.values[places])


def with_shape(sample: Sample, shape: Shape) -> Sample:
    """Every input, as an elementwise call takes them."""
    inputs = {
        name: replace(each, shape=shape).holding(values.ordinary(each, stream))
        for stream, (name, each) in enumerate(sample.inputs.items())
    }
    return sample.given(inputs)


def layouts(rank: int, dtype: str) -> list[str]:
    found = [layout for least, layout in _LAYOUTS if rank >= least]
    if rank in _CHANNELS_LAST:
        found.append(f"{{0}}.contiguous(memory_format=torch.{_CHANNELS_LAST[rank]})")
    return found + ["{0}.conj()"] * ("complex" in dtype)
