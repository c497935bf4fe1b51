"""One sample with each kind of awkward value in its data."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from torchrig.conformance import calls, kinds, shapes, values
from torchrig.conformance.arrays import REALS, Input, Values, is_inexact
from torchrig.conformance.samples import Sample
from torchrig.conformance.unspecified import Rules

Data = Mapping[str, Input]

_ALSO_STRIDED = (kinds.LARGE, kinds.INFINITE, kinds.NAN)
_CENTRES = re.compile(r"\b(var|std|cov|corrcoef)(_mean)?\(|(layer|group|batch|instance)_norm\w*\(")
_TAKES_MASKS = re.compile("soft(max|min)|attention|logsumexp")
_IGNORED = -100  # the default `ignore_index` of the losses


def with_awkward_values(sample: Sample, rules: Rules) -> Iterator[Sample]:
    data = {name: each for name, each in sample.data.items() if each.size}
    if rules.counts:
        data = dict(list(data.items())[:1])
    if not data or rules.factors:
        return
    numbers = [each.value for each in calls.numbers(sample.call)]
    for kind, table in values.tables(sample.dtype, numbers, sample.elementwise):
        if kind == kinds.LARGE and not (sample.elementwise or "float32" in sample.dtypes):
            continue  # it counts or indexes with its integers
        spreads = kind in (kinds.INFINITE, kinds.NAN) and not sample.elementwise
        yield from (_sprinkled if spreads else _filled)(sample, data, kind, table)
    if is_inexact(sample.dtype) and not sample.elementwise:
        yield from _scaled(sample, data)
        yield from _with_masked_rows(sample)


def _filled(sample: Sample, data: Data, kind: str, table: Values) -> Iterator[Sample]:
    whole = {
        name: each.holding(values.crossed(table, place, sample.dtype))
        for place, (name, each) in enumerate(data.items())
    }
    first, *others = data
    yield sample.given(whole, kind)
    if others and not sample.elementwise:
        yield sample.given({first: whole[first]}, kind)
    elif sample.elementwise and sample.dtype in REALS and kind in _ALSO_STRIDED:
        # Only strided inputs take the scalar path throughout.
        layout = shapes.layouts(1, "")[0]
        strided = {name: replace(each, layout=layout) for name, each in whole.items() if each.shape}
        yield replace(sample.given(strided, kind), leaves=())


def _sprinkled(sample: Sample, data: Data, kind: str, table: Values) -> Iterator[Sample]:
    """A few in the first input, a few in the last, and then nothing else in the first."""
    first, *others = data
    for place, name in enumerate([first, *others[-1:]]):
        chosen = table[place:] if len(table) > 1 else table
        yield sample.given({name: values.sprinkled(data[name], chosen, place)}, kind)
    yield replace(sample.given({first: data[first].holding(table[:1])}, kind), leaves=())


def _scaled(sample: Sample, data: Data) -> Iterator[Sample]:
    first = next(iter(data))
    for kind in (kinds.LARGE, kinds.TINY):
        yield sample.given({first: values.scaled(data[first], kind, 1)}, kind)
        yield sample.given({k: values.scaled(v, kind, 2) for k, v in data.items()}, kind)
    if sample.dtype == "float32" and _CENTRES.search(sample.call):
        yield sample.given({first: data[first].holding(values.far_from_zero())}, kinds.LARGE)


def _with_masked_rows(sample: Sample) -> Iterator[Sample]:
    names = [name for name, each in sample.inputs.items() if each.shape and each.size]
    for name in dict.fromkeys([*names[:1], *names[-1:]]) if sample.dtype in REALS else ():
        given = sample.inputs[name]
        for masked in values.with_a_masked_row(given, bool(_TAKES_MASKS.search(sample.call))):
            yield sample.given({name: masked}, kinds.MASKED)
        if given.dtype == "int64" and ("nll_loss" in sample.call or "entropy" in sample.call):
            yield sample.given({name: given.holding([_IGNORED])}, kinds.MASKED)
