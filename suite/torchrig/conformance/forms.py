"""Ask the baseline which templates it runs, how they stretch, and what has gradients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from torchrig.conformance import calls, shapes
from torchrig.conformance.arms import Arm
from torchrig.conformance.arrays import Input, is_inexact
from torchrig.conformance.samples import Sample
from torchrig.conformance.shapes import Stretch
from torchrig.conformance.unspecified import Rules
from torchrig.protocol import Evaluation

Item = TypeVar("Item")

WIDE = 67  # two of the widest vectors, and a tail
ELEMENTS = 259  # the same for an elementwise call, with room for every pair of 16 values
MOST_ELEMENTS = 1 << 18  # in the inputs and results of any sample
_PROBED = 11, 22  # sizes that show whether a stretch is valid, and how fast it grows
_LARGEST = 129  # of the sizes that one gets which grows as a square
_MOST_FORMS = 10
_MOST_STRETCHES = 3


@dataclass(frozen=True)
class Form:
    """One way to call an operator. `wide` is its sample at a size that takes the vector path.

    A stretch's `growth` is the number of elements that one more step along it adds, and is None
    where they grow faster than that.
    """

    sample: Sample
    wide: Sample
    stretches: tuple[tuple[Stretch, float | None], ...] = ()


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """Evenly, from the first on."""
    return [items[n * len(items) // most] for n in range(most)] if len(items) > most else [*items]


def usable(templates: Sequence[Sample], arm: Arm) -> list[Sample]:
    """Those that it runs, each with what it draws and what it can differentiate."""
    samples: list[Sample] = []
    trials: list[tuple[int, str]] = []
    for sample, found in zip(templates, arm.evaluate(templates, eager=True), strict=True):
        if found["status"] != "ok":
            continue
        paths = [p["path"] for p in found["parts"] if is_inexact(p.get("dtype", ""))]
        paths = [each.removeprefix("result") for each in paths if each.startswith("result")]
        output = paths[len(samples) % len(paths)] if paths else ""
        samples.append(replace(sample, draws="draws" in found, output=output))
        inexact = [name for name, each in sample.inputs.items() if is_inexact(each.dtype)]
        trials += [(len(samples) - 1, name) for name in inexact if paths]
    gradients = [replace(samples[at], gradient=True, leaves=(name,)) for at, name in trials]
    for (at, name), found in zip(trials, arm.evaluate(gradients, eager=True), strict=True):
        if found["status"] == "ok":
            samples[at] = replace(samples[at], leaves=(*samples[at].leaves, name))
    return samples


def forms_of(samples: Sequence[Sample], arm: Arm, rules: Rules) -> list[Form]:
    chosen = _distinct(samples)
    if rules.keeps_shapes:
        return [Form(each, each) for each in chosen]
    trials = [(sample, stretch) for sample in chosen for stretch in _stretches(sample, rules)]
    counts: dict[tuple[Sample, Stretch], list[int]] = {each: [] for each in trials}
    for size in _PROBED:
        due = {each: resized(*each, size, rules) for each in counts}
        due = {each: sample for each, sample in due.items() if sample.size <= MOST_ELEMENTS}
        found = map(_elements, due.values(), arm.evaluate(list(due.values()), eager=True))
        counts = {each: [*counts[each], n] for each, n in zip(due, found, strict=True) if n}
    valid: dict[int, list[tuple[Stretch, float | None]]] = {id(each): [] for each in chosen}
    for (sample, stretch), (once, twice) in counts.items():
        growth = twice / _PROBED[1] if twice <= 2.1 * once else None
        if growth or (
            twice <= 4.2 * once and twice * (_LARGEST / _PROBED[1]) ** 2 <= MOST_ELEMENTS
        ):
            valid[id(sample)].append((stretch, growth))
    return [_form(each, valid[id(each)][:_MOST_STRETCHES], rules) for each in chosen]


def _distinct(samples: Sequence[Sample]) -> list[Sample]:
    """The largest of each outline. Calls with other options come before those with other ranks."""
    best: dict[str, dict[object, Sample]] = {}
    for sample in sorted(samples, key=lambda each: min(each.size, 256)):
        if all(each.size for each in sample.inputs.values()):
            ranks = [] if sample.elementwise else [len(e.shape) for e in sample.inputs.values()]
            alike = best.setdefault(sample.setup + calls.outline(sample.call), {})
            alike.pop(key := tuple(ranks), None)
            alike[key] = sample
    order = {id(each): place for place, each in enumerate(samples)}
    groups = [[*each.values()][::-1] for each in best.values()]
    firsts = spread(sorted((each[0] for each in groups), key=lambda e: order[id(e)]), _MOST_FORMS)
    return [*firsts, *(each for group in groups for each in group[1:])][:_MOST_FORMS]


def _stretches(sample: Sample, rules: Rules) -> list[Stretch]:
    if sample.elementwise:
        return [Stretch(())]
    if rules.factors and len(sample.data) < len(sample.inputs):
        return []  # pivots only fit their own matrix
    return list(shapes.stretches(sample))


def resized(sample: Sample, stretch: Stretch, size: int, rules: Rules) -> Sample:
    if sample.elementwise:
        return shapes.with_shape(sample, (size,))
    sample = shapes.stretched(sample, stretch, size)
    return sample.mapped(_dominant) if rules.factors else sample


def _dominant(given: Input) -> Input:
    """A matrix of full rank, which is positive definite if it is square."""
    if len(given.shape) < 2 or not 0 < given.size <= MOST_ELEMENTS:
        return given
    rows, columns = given.shape[-2:]
    diagonal = min(rows, columns) * (2 + np.arange(columns) / 4)  # so that no eigenvalues crowd
    values = given.values / (np.abs(given.pattern).max() or 1)
    values = (values + values.swapaxes(-1, -2)) / 2 if rows == columns else values
    return given.holding(np.round(values, 2) + np.eye(rows, columns) * diagonal)


def _elements(sample: Sample, found: Evaluation) -> int | None:
    if found["status"] != "ok":
        return None
    return sample.size + sum(int(np.prod(each.get("shape", ()))) for each in found["parts"])


def _form(sample: Sample, valid: list[tuple[Stretch, float | None]], rules: Rules) -> Form:
    if not valid:
        return Form(sample, sample)
    wide = resized(sample, valid[0][0], ELEMENTS if sample.elementwise else WIDE, rules)
    return Form(sample, wide if wide.size <= MOST_ELEMENTS // 32 else sample, tuple(valid))
