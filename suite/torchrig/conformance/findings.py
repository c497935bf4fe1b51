"""A difference in the words of a finding, with its kind, its side and its script."""

import numpy as np

from torchrig.conformance import kinds
from torchrig.conformance.arrays import DTYPES, Values, is_inexact
from torchrig.conformance.calls import numbers
from torchrig.conformance.differences import LACKING, NEXT_DRAW, SHARING, Difference
from torchrig.conformance.judging import Judge
from torchrig.conformance.samples import Sample
from torchrig.conformance.scripts import number_code, script
from torchrig.conformance.sides import Side, side_of
from torchrig.metrics.outputs.wording import told_apart
from torchrig.protocol import Warned
from torchrig.results.document import READINGS, Change, Reading

_LONG, _GRAIN = 32, 16_000  # elements
_LARGE, _TINY = 10, 1e-2
_QUOTED = 3  # inputs of one value each, that a finding's text gives
_ASPECTS = ("crash", "error", "api", "form", "values", "gradient", "stream", "strides", "warning")


def gravity(change: Change) -> tuple[int, int]:
    return READINGS.index(change["reading"]), _ASPECTS.index(change["aspect"])


def kind_of(sample: Sample) -> str:
    """Of a shrunk sample: what is still awkward about it, whichever kind it began as."""
    data = [each.used for each in sample.data.values() if is_inexact(each.dtype)]
    reals = np.concatenate([[], *(part for e in data for part in (e.real, e.imag[e.imag != 0]))])
    traits = {
        kinds.AUTOCAST: sample.autocast,
        kinds.MIXED: len({each.dtype for each in sample.data.values()}) > 1,
        kinds.EMPTY: any(not each.size for each in sample.inputs.values()),
        kinds.GRAIN: sample.kind == kinds.GRAIN and (sample.threads > 1 or sample.size > _GRAIN),
        kinds.NAN: np.isnan(reals).any() or "'nan'" in sample.call,
        kinds.MASKED: sample.kind == kinds.MASKED and (reals < -_LARGE).any(),
        kinds.INFINITE: np.isinf(reals).any()
        or (sample.kind == kinds.NUMBER and "'inf'" in sample.call),
        **(_of_sizes(reals) if sample.kind in kinds.OF_VALUES else {}),
        kinds.STRIDED: any(each.layout for each in sample.inputs.values()),
        kinds.BOUND: (sample.elementwise or sample.size <= _QUOTED) and _is_at_a_bound(sample),
        kinds.LONG: sample.kind == kinds.LONG and sample.size >= _LONG,
    }
    is_spent = sample.kind in traits or sample.kind in kinds.OF_VALUES
    plain = kinds.BOUND if sample.kind in kinds.OF_VALUES else kinds.ORDINARY
    if sample.kind == kinds.LARGE and not data:
        return kinds.LARGE
    return next((k for k, has in traits.items() if has), plain if is_spent else sample.kind)


def _is_at_a_bound(sample: Sample) -> bool:
    """Whether it is down to one value in each input, and two of them or of its numbers meet."""
    values = [np.unique(each.used) for each in sample.data.values()]
    if not sample.gradient or any(len(each) != 1 for each in values):
        return False
    own = [each[0].item() for each in values]
    return len({*own}) < len(own) or any(each.value in own for each in numbers(sample.call))


def _of_sizes(reals: Values) -> dict[str, bool]:
    sizes = np.abs(reals)
    return {
        kinds.LARGE: bool(((sizes > _LARGE) & (sizes != 20)).any()),
        kinds.TINY: bool(((sizes < _TINY) & (sizes > 0)).any()),
        kinds.ZEROS: bool(((sizes == 0) & np.signbit(reals)).any()),
    }


def finding(
    difference: Difference, judge: Judge, dtypes: set[str], count: int, always: bool
) -> Change:
    """It shows `always` if no sample that the baseline runs is spared."""
    sample, arms = difference.sample, (judge.old, judge.new)
    kind, side = kind_of(sample), side_of(difference, arms)
    ordered = [each for each in DTYPES if each in dtypes]
    where = "" if always else f" {kind}" * (kind != kinds.ORDINARY) + _in(ordered, sample)
    change: Change = {
        "aspect": difference.aspect,
        "reading": _reading(difference, side),
        "kind": kind,
        "dtypes": ordered,
        "text": _text(difference, where, always) + _verdict(difference, side, judge),
        "script": script(sample, difference.shown, arms, difference.seen),
        "samples": count,
    }
    if side:
        change["reference"] = side.reference
        change["closer"] = None if side.closer is None else arms[side.closer].label
    return change


def _in(dtypes: list[str], sample: Sample) -> str:
    if not sample.inputs and "torch." + sample.dtype not in sample.call:
        return ""
    return f", in {len(dtypes)} dtypes" if len(dtypes) > 4 else f", in {', '.join(dtypes)}"


def _reading(difference: Difference, side: Side | None) -> Reading:
    if difference.is_harmless:
        return "harmless"
    if difference.aspect == "crash" or (side and side.closer == 0):
        return "regression"
    return "fix" if side and side.closer == 1 else "change"


def _text(difference: Difference, where: str, always: bool) -> str:
    sample, (old, new) = difference.sample, difference.seen
    subject = "Its gradient" if sample.gradient else "It"
    if difference.aspect in ("error", "crash"):
        if always and not difference.is_harmless:
            return f"It now only {new.rstrip('.')}."
        if difference.is_harmless and difference.cause != LACKING:
            was = {"r": "raised", "c": "crashed", "h": "hung"}[old[0]]
            return f"{subject} {was}{where}{',' * bool(where)} and now {new.partition(':')[0]}."
        return f"{subject} now fails{where}: it {new.rstrip('.')}."
    if difference.shown == NEXT_DRAW:
        return f"It leaves the generator elsewhere{where}, so later draws differ."
    if difference.cause == SHARING:
        return (
            f"The result {'now' if new == 'True' else 'no longer'} shares an input's memory{where}."
        )
    what = {
        "values": "The values differ",
        "gradient": "The gradient differs",
        "stream": "The same seed draws other values",
        "strides": "The result has other strides",
        "form": {
            "dtype": "The result has another dtype",
            "shape": "The result has another shape",
            "input": "What it does to an input differs",
        }.get(difference.cause, "The result differs"),
    }[difference.aspect]
    return f"{what}{where}: {old} -> {new}{_inputs(sample) if difference.suspect else ''}."


def _inputs(sample: Sample) -> str:
    given = sample.inputs
    if (
        sample.draws
        or not 0 < len(given) <= _QUOTED
        or any(len(np.unique(e.used)) != 1 for e in given.values())
    ):
        return ""
    if not sample.elementwise and any(each.size > 1 for each in given.values()):
        return ""
    values = (f"{name} = {number_code(each.used[0], each.dtype)}" for name, each in given.items())
    return " for " + ", ".join(values).replace("float('", "").replace("')", "")


def _verdict(difference: Difference, side: Side | None, judge: Judge) -> str:
    if difference.aspect not in ("values", "gradient"):
        return ""
    if side is None:
        return " No reference takes a side."
    found = difference.suspect
    assert found
    farther = (found.new, found.old)[bool(side.closer)][found.worst]
    name = side.reference[0].upper() + side.reference[1:]
    value = told_apart(side.value, farther)[0]
    if side.closer is None:
        return f" {name} gives {value}, which is near neither."
    label, reading = ((judge.old.label, "a regression"), (judge.new.label, "a fix"))[side.closer]
    return f" {name} gives {value} and sides with {label}: {reading}."


def warning_finding(
    sample: Sample, warned: Warned, judge: Judge, dtypes: set[str], count: int
) -> Change:
    told = f"{warned['category']}: {warned['text'].partition(chr(10))[0]}"
    arms, seen = (judge.old, judge.new), ("no such warning", told)
    return {
        "aspect": "warning",
        "reading": "warning",
        "kind": sample.kind,
        "dtypes": [each for each in DTYPES if each in dtypes],
        "text": f"It gives a new {told}",
        "script": script(sample, "", arms, seen, warns=True),
        "samples": count,
    }
