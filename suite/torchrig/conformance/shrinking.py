"""The smallest and plainest sample that still shows a difference."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from torchrig.conformance import calls, kinds, shapes
from torchrig.conformance.arrays import COMPLEX, Input, Values, is_inexact
from torchrig.conformance.differences import Difference
from torchrig.conformance.judging import Judge
from torchrig.conformance.samples import Sample
from torchrig.conformance.unspecified import Rules
from torchrig.conformance.variants import in_dtype

_MOST_TRIES, _MOST_HARMLESS, _MOST_COMPILED = 150, 12, 3
_FEW = 12  # elements, which are then made plain one value at a time

Steps = Callable[[Difference, Rules], Iterator[Sample]]


def shrink(difference: Difference, judge: Judge) -> Difference:
    tries = _MOST_HARMLESS if difference.is_harmless else _MOST_TRIES
    tries = _MOST_COMPILED if judge.compiles else tries
    tried = {_identity(difference.sample)}

    def improved(steps: Steps) -> Difference | None:
        for sample in filter(judge.rules.allows, steps(difference, judge.rules)):
            if len(tried) > tries:
                break
            if (identity := _identity(sample)) not in tried:
                tried.add(identity)
                (found,) = judge.judge([sample])
                if isinstance(found, Difference) and found.is_like(difference):
                    return found
        return None

    for steps in (_one_element, _options, _constant, _smaller, _options, _constant, _plainer) * 2:
        while better := improved(steps):
            difference = better
    return difference


def _identity(sample: Sample) -> object:
    return sample.code(), *((e.dtype, e.shape, e.used.tobytes()) for e in sample.inputs.values())


def _one_element(difference: Difference, _: Rules) -> Iterator[Sample]:
    """Alone, or repeated for a difference that only the vector path has."""
    sample, found = difference.sample, difference.suspect
    whole = [each for each in sample.inputs.values() if each.shape]
    if not (found and whole) or any(list(each.shape) != found.part["shape"] for each in whole):
        return
    if any(len(np.unique(each.used)) > 1 for each in whole):
        for shape in ((1,), (64,), whole[0].shape):
            yield sample.given(
                {
                    name: replace(each, shape=shape, pattern=each.values.ravel()[found.worst :][:1])
                    for name, each in sample.inputs.items()
                    if each.shape
                }
            )


def _options(difference: Difference, rules: Rules) -> Iterator[Sample]:
    sample, found = difference.sample, difference.suspect
    yield from (replace(sample, **each) for each in ({"threads": 1}, {"autocast": False}))
    yield sample.given({name: replace(each, layout="") for name, each in sample.inputs.items()})
    yield from (sample.given({k: replace(v, layout="")}) for k, v in sample.inputs.items())
    if sample.gradient:
        yield replace(sample, weighted=False)
        names = sample.differentiated
        yield from (
            replace(sample, leaves=(n,)) for n in (names[found.place - 1 :][:1] if found else names)
        )
    if len({each.dtype for each in sample.data.values()}) > 1:
        yield sample.mapped(lambda each: each.holding(each.pattern, "float32"))
    elif sample.dtype in ("float64", "complex128", "bfloat16", "float16"):
        yield in_dtype(sample, "complex64" if sample.dtype in COMPLEX else "float32")
    for call in calls.without_a_keyword(sample.call):
        used = calls.names_in(f"{sample.setup}\n{call}")
        if "stable=" in call or "stable=" not in sample.call:
            yield replace(
                sample, call=call, inputs={k: v for k, v in sample.inputs.items() if k in used}
            )


def _constant(difference: Difference, rules: Rules) -> Iterator[Sample]:
    """Values that a script can make in a few words."""
    sample = difference.sample
    for name, given in sample.inputs.items() if not rules.factors else ():
        if not given.is_data and (rules.keeps_shapes or given.size <= _FEW):
            continue
        distinct = np.unique(given.used)
        patterns: list[Values] = []
        if given.is_data and not (given.used == 1).all():
            patterns.append(np.ones(1))
        if len(distinct) > 1:
            patterns += [given.used[:1], given.used[1:2], distinct[-1:]]
        patterns += [given.used[:length] for length in (2, 3, 7) if len(distinct) > length]
        yield from (sample.given({name: given.holding(each)}) for each in patterns)


def _smaller(difference: Difference, rules: Rules) -> Iterator[Sample]:
    sample = difference.sample
    if rules.keeps_shapes:
        return
    axes = [(k, axis, size) for k, v in sample.inputs.items() for axis, size in enumerate(v.shape)]
    sizes = {size for *_, size in axes} if axes else {n.value for n in calls.numbers(sample.call)}
    for size in sorted((e for e in sizes if isinstance(e, int) and e > 1), reverse=True):
        equal = [(name, axis) for name, axis, each in axes if each == size]
        ends = {axis - len(sample.inputs[name].shape) for name, axis in equal}
        groups = [
            equal,
            *(
                [(k, a) for k, a in equal if a - len(sample.inputs[k].shape) == end]
                for end in sorted(ends)
            ),
        ]
        for group in groups:
            for new in sorted({1, 2, size // 4, size // 2, size * 3 // 4} - {0, size}):
                for start in dict.fromkeys(
                    [0, size - new] if new * 2 >= size and not rules.factors else [0]
                ):
                    cut = _cut(sample, group, start, new)
                    yield cut
                    yield replace(cut, call=shapes.resized_call(sample.call, size, new))
    leading = {
        k: replace(v, shape=v.shape[1:])
        for k, v in sample.inputs.items()
        if v.shape[:-1][:1] == (1,)
    }
    yield sample.given(leading)


def _cut(sample: Sample, axes: list[tuple[str, int]], start: int, size: int) -> Sample:
    def cut(name: str, given: Input) -> Input:
        kept = [
            slice(start, start + size) if (name, axis) in axes else slice(None)
            for axis in range(len(given.shape))
        ]
        values = given.values[tuple(kept)]
        is_short = len(given.pattern) <= _FEW < given.size  # so it stays short to write
        return replace(given, shape=values.shape) if is_short else given.shaped_as(values)

    return sample.given({name: cut(name, sample.inputs[name]) for name, _ in axes})


def _plainer(difference: Difference, rules: Rules) -> Iterator[Sample]:
    """Fewer digits, and 1 for each awkward value that is not needed, wherever it stands."""
    sample = difference.sample
    for digits in (1, 2, 3)[2 * rules.factors :]:
        yield sample.mapped(partial(_rounded, digits=digits))
    data = [each.used for each in sample.data.values()]
    if rules.factors or not 0 < sum(map(len, data)) <= _FEW or sample.kind == kinds.ORDINARY:
        return
    yield from (sample.mapped(partial(_without, value=e)) for e in np.unique(np.concatenate(data)))
    if is_inexact(sample.dtype):
        yield sample.mapped(lambda each: each.holding(each.used + 0))  # which drops a zero's sign


def _without(given: Input, value: Any) -> Input:
    return given.holding(np.where(np.isclose(given.used, value, 0, 0, True), 1, given.used))


def _rounded(given: Input, digits: int) -> Input:
    if not is_inexact(given.dtype) or len(given.used) > 4096:
        return given
    parse = complex if given.dtype in COMPLEX else float
    return given.holding([parse(f"{each:.{digits}g}") for each in given.used.tolist()])
