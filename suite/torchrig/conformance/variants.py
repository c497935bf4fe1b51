"""Every awkward sample of an operator, kind by kind, from the forms in which it is called."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, product

from torchrig.conformance import calls, kinds, shapes, values
from torchrig.conformance.arrays import COMPLEX, DTYPES, HALVES, INTEGERS, is_inexact
from torchrig.conformance.fillings import with_awkward_values
from torchrig.conformance.forms import MOST_ELEMENTS, Form, resized, spread
from torchrig.conformance.samples import Sample
from torchrig.conformance.unspecified import Rules

_AROUND_VECTORS = (1, 7, 8, 17, 31, 64, 129)
_AROUND_GRAIN = (32_767, 70_001)  # torch gives each thread 32,768 elements at the least
_LONG = (384, 4099)  # bfloat16 counts to 256 and float16 to 2,048
_MIXTURES = (
    *(("float32", "float64"), ("bfloat16", "float32"), ("float16", "float32")),
    *(("float32", "bfloat16"), ("int64", "float32"), ("float32", "int64"), ("bool", "float32")),
    *(("uint8", "int8"), ("int32", "int64"), ("uint8", "int64"), ("complex64", "float64")),
)
_NUMBERS = (0, 1, 2, -1, 0.5, -0.5, 3.0, 1e5, float("inf"), float("nan"))
_OTHER_FORMS = 2  # that each further dtype gets. They take turns, so that all are reached
_MOST_FORMS = 6  # that get awkward values in their own dtype


def variants(templates: Sequence[Sample], forms: Sequence[Form], rules: Rules) -> list[Sample]:
    """A gradient comes right after the call that it belongs to."""
    made = _Variants(forms, rules)
    parts = (made.dtypes, made.values, made.sizes, made.strides, made.mixtures, made.arguments)
    return _finished(chain(templates, *(each() for each in parts)), rules)


def compiled_variants(forms: Sequence[Form], rules: Rules) -> list[Sample]:
    """Each shape, dtype and layout takes seconds to compile, and other values take nothing."""
    found: list[Sample] = []
    for form in [each for each in forms if not each.sample.draws][:1]:
        wanted = (form.sample.dtype, "bfloat16", "int64")
        for dtype in dict.fromkeys(each for each in wanted if each in form.sample.dtypes):
            plain = in_dtype(form.wide, dtype)
            plain = plain if dtype == form.sample.dtype else replace(plain, leaves=())
            found += [plain, *with_awkward_values(plain, rules)]
    return _finished(iter(found), rules)


def _finished(samples: Iterator[Sample], rules: Rules) -> list[Sample]:
    found = []
    for sample in filter(rules.allows, samples):
        found.append(sample)
        if sample.differentiated and sample.kind != kinds.GRAIN:
            found.append(replace(sample, gradient=True))
    return found


def in_dtype(sample: Sample, dtype: str, kind: str | None = None) -> Sample:
    if dtype == sample.dtype:
        return replace(sample, kind=kind) if kind else sample
    data = enumerate(sample.data.items())
    inputs = {name: values.converted(each, dtype, not place) for place, (name, each) in data}
    return sample.given(inputs, kind).renamed_to(dtype)


def _dtypes(sample: Sample) -> list[str]:
    if not sample.data and f"torch.{sample.dtype}" not in sample.call:
        return [sample.dtype]
    return [each for each in DTYPES if each in sample.dtypes or each == sample.dtype]


class _Variants:
    def __init__(self, forms: Sequence[Form], rules: Rules) -> None:
        self._forms, self._rules, self._turn = forms, rules, 0

    def _in_turn(self, dtype: str, most: int = _OTHER_FORMS) -> list[Form]:
        able = [each for each in self._forms if dtype in _dtypes(each.sample)]
        self._turn += 1
        start = self._turn % len(able) if able else 0
        return spread(able[start:] + able[:start], most)

    def dtypes(self) -> Iterator[Sample]:
        for form in self._forms:
            for dtype in _dtypes(form.sample):
                yield in_dtype(form.wide, dtype)
                if dtype != form.sample.dtype and form.wide is not form.sample:
                    yield replace(in_dtype(form.sample, dtype), leaves=())

    def values(self) -> Iterator[Sample]:
        for dtype in DTYPES:
            is_own = any(each.sample.dtype == dtype for each in self._forms)
            few = 1 if dtype in ("complex128", "int32", "int8") else _OTHER_FORMS
            for form in self._in_turn(dtype, _MOST_FORMS if is_own else few):
                plain = in_dtype(form.wide, dtype)
                if dtype in (*HALVES[1:], *COMPLEX[1:]):
                    plain = replace(plain, leaves=())
                yield from with_awkward_values(plain, self._rules)

    def sizes(self) -> Iterator[Sample]:
        for place, form in enumerate(self._forms):
            sample, rules = form.sample, self._rules
            others = [each for each in _dtypes(sample) if each != sample.dtype] or [sample.dtype]
            for stretch, growth in form.stretches:
                yield replace(resized(sample, stretch, 0, rules), kind=kinds.EMPTY)
                for turn, size in enumerate(_AROUND_VECTORS, place):
                    if place < _OTHER_FORMS or turn % 4 == 0:
                        sized = resized(sample, stretch, size, rules)
                        yield in_dtype(sized, sample.dtype, kinds.VECTOR)
                        other = in_dtype(sized, others[turn % len(others)], kinds.VECTOR)
                        yield replace(other, leaves=())
                if growth and not rules.factors and not sample.elementwise and place < 4:
                    yield from _long(sample, stretch, growth, rules)
            if place < _OTHER_FORMS and not rules.factors:
                yield from _past_the_grain(form, others[0] if place else sample.dtype, rules)
            if sample.data and not rules.keeps_shapes:
                yield from _with_scalars(sample)

    def strides(self) -> Iterator[Sample]:
        for place, form in enumerate(self._forms):
            sample = form.wide
            if sample.elementwise and form.stretches:
                sample = shapes.with_shape(form.sample, (2, 3, 2, 9))
            dtypes = _dtypes(sample)
            further = [each for each in (*HALVES, *COMPLEX[:1], *INTEGERS[:1]) if each in dtypes]
            for dtype in [sample.dtype, *(further if not place else further[place:][:1])]:
                yield from _with_strides(in_dtype(sample, dtype, kinds.STRIDED), self._rules)

    def mixtures(self) -> Iterator[Sample]:
        for place, form in enumerate(self._forms[:4]):
            sample, names = form.wide, list(form.wide.data)
            if sample.dtype == "float32" and names:
                yield replace(sample, autocast=True, kind=kinds.AUTOCAST)
                if "bfloat16" in sample.dtypes:
                    half = in_dtype(sample, "bfloat16", kinds.AUTOCAST)
                    yield replace(half, autocast=True, leaves=())
            for first, rest in _MIXTURES[place % 2 :: 1 + bool(place)] if len(names) > 1 else ():
                if self._rules.keeps_shapes and is_inexact(first) != is_inexact(rest):
                    continue
                mixed = in_dtype(sample, rest, kinds.MIXED)
                own = values.converted(sample.inputs[names[0]], first, True)
                mixed = replace(mixed.given({names[0]: own}), dtype=first)
                yield mixed
                if sample.elementwise:
                    yield mixed.given({names[-1]: replace(mixed.inputs[names[-1]], shape=())})

    def arguments(self) -> Iterator[Sample]:
        for form in self._forms[:3]:
            yield from self._numbers_for_tensors(form.wide)
        for form in self._forms if not self._rules.keeps_shapes else ():
            yield from _with_other_numbers(form.wide if form.sample.data else form.sample)

    def _numbers_for_tensors(self, sample: Sample) -> Iterator[Sample]:
        names = list(sample.data)
        if len(names) < 2 or sample.setup or not (sample.elementwise or "clamp" in sample.call):
            return
        for name in (names[-1], names[0]):
            rest = {key: each for key, each in sample.inputs.items() if key != name}
            if f"{name}." in sample.call or self._rules.counts:
                continue
            for turn, number in enumerate(_NUMBERS):
                call = calls.with_name(
                    sample.call,
                    name,
                    f"({calls.literal(number)})"
                    if number < 0 and "**" in sample.call
                    else calls.literal(number),
                )
                plain = replace(sample, call=call, inputs=rest, kind=kinds.NUMBER)
                dtypes = _dtypes(plain)
                for dtype in {plain.dtype, dtypes[turn % len(dtypes)], dtypes[-turn % len(dtypes)]}:
                    typed = in_dtype(plain, dtype)
                    awkward = with_awkward_values(typed, self._rules) if turn < 6 else ()
                    yield from [typed, *(e for e in awkward if dtype == plain.dtype)]


def _long(sample: Sample, stretch: shapes.Stretch, growth: float, rules: Rules) -> Iterator[Sample]:
    longest = min(_LONG[-1], int(MOST_ELEMENTS / 8 / growth))
    halves = [each for each in HALVES if each in _dtypes(sample)]
    for dtype, length in product(halves, dict.fromkeys([_LONG[0], longest])):
        if _LONG[0] <= length <= longest and (dtype == "bfloat16" or length > _LONG[0]):
            long = resized(sample, stretch, length, rules)
            data = enumerate(long.data.items())
            inputs = {name: each.holding(values.positive(at), dtype) for at, (name, each) in data}
            long = long.given(inputs, kinds.LONG).renamed_to(dtype)
            yield long if length == _LONG[0] else replace(long, leaves=())


def _past_the_grain(form: Form, dtype: str, rules: Rules) -> Iterator[Sample]:
    for stretch, growth in form.stretches[:1]:
        sizes = (each.size for each in resized(form.sample, stretch, 1, rules).inputs.values())
        step = max(sizes, default=1) or 1
        for length in (max(2, -(-elements // step)) for elements in _AROUND_GRAIN):
            if growth and length * growth <= 2 * MOST_ELEMENTS:
                large = in_dtype(resized(form.sample, stretch, length, rules), dtype, kinds.GRAIN)
                yield replace(large, threads=2)


def _with_scalars(sample: Sample) -> Iterator[Sample]:
    names = list(sample.data)
    for chosen in dict.fromkeys([(*names,), (names[0],), (names[-1],)]):
        inputs = {name: replace(sample.inputs[name], shape=()) for name in chosen}
        yield sample.given(inputs, kinds.SCALAR)


def _with_strides(sample: Sample, rules: Rules) -> Iterator[Sample]:
    ranks = {name: len(each.shape) for name, each in sample.data.items()}
    fitting = {name: shapes.layouts(rank, sample.dtype) for name, rank in ranks.items()}
    for turn, layout in enumerate(dict.fromkeys(chain(*fitting.values()))):
        if "expand" in layout and rules.factors:
            continue  # which makes a matrix singular
        names = [name for name in fitting if layout in fitting[name]]
        for chosen in dict.fromkeys([(*names,), (names[turn % len(names)],)]):
            yield sample.given({k: replace(sample.inputs[k], layout=layout) for k in chosen})


def _with_other_numbers(sample: Sample) -> Iterator[Sample]:
    numbers = calls.numbers(sample.call)
    for number in [each for each in numbers if isinstance(each.value, float)][:3]:
        for new in (0.0, 1.0):
            call = calls.with_values(sample.call, {number: new})
            yield replace(sample, call=call, kind=kinds.ARGUMENT)
    dtypes = [each for each in INTEGERS[: 2 - bool(sample.inputs)] if each in _dtypes(sample)]
    choices = dict.fromkeys([*((number,) for number in numbers[:3]), numbers[:2]])
    for dtype, chosen, shift in product(dtypes, filter(None, choices), (0.5, -0.3)):
        call = calls.with_values(sample.call, {each: each.value + shift for each in chosen})
        yield in_dtype(replace(sample, call=call), dtype, kinds.FRACTION)
