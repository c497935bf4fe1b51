"""Which arm is right about an element: ask float64, NumPy, SciPy, a copy, or the slope."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from torchrig.conformance.arms import Arm
from torchrig.conformance.arrays import HALVES, Values, decoded
from torchrig.conformance.differences import Difference
from torchrig.conformance.elements import Suspect, in_range
from torchrig.conformance.references import is_wide, widened
from torchrig.conformance.samples import Sample
from torchrig.metrics.outputs import elements
from torchrig.protocol import Evaluation

_SAME_NAME = """abs sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh square
reciprocal hypot logaddexp logaddexp2 fmod remainder floor_divide floor ceil trunc add angle"""
_FUNCTIONS: dict[str, Any] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{
        f"a{n}": getattr(np, f"arc{n}")
        for n in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")
    },
    "mul": np.multiply,
    "div": np.divide,
    "true_divide": np.divide,
    "pow": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}
_SPECIAL = {  # torch's last name, and SciPy's
    **{name: name for name in ("erf", "erfc", "erfcx", "erfinv", "digamma", "logit", "ndtr")},
    **{name: name for name in ("i0", "i0e", "i1", "i1e", "ndtri")},
    **{f"bessel_{name}": name for name in ("j0", "j1", "y0", "y1")},
    **{f"modified_bessel_{name}": name for name in ("i0", "i1", "k0", "k1")},
    "lgamma": "gammaln",
    "igamma": "gammainc",
    "igammac": "gammaincc",
    "airy_ai": "airy",
    **{name: name for name in ("log_ndtr", "zeta", "xlogy", "xlog1py", "entr")},
}
_PLAIN_CALL = re.compile(r"torch\.(?:special\.)?(\w+)\((\w+(?:, \w+)?)\)")
_COPIED = ".clone(memory_format=torch.contiguous_format)"
_NEARER = 10  # how many times nearer than the other an arm must be, to be sided with
_STEP = 1e-6  # of an input's size, for a slope


class Side(NamedTuple):
    """`closer` is 0 for the baseline and 1 for the candidate."""

    reference: str
    value: Any
    closer: int | None


def side_of(difference: Difference, arms: Sequence[Arm]) -> Side | None:
    """None if no reference has an opinion."""
    sample, found = difference.sample, difference.suspect
    if found is None or difference.references is None or sample.draws:
        return None
    with np.errstate(all="ignore"):
        for name, exact in _opinions(difference, found, arms):
            if exact is not None:
                return Side(name, exact[0], _closer(found, exact))
    return None


def _opinions(
    difference: Difference, found: Suspect, arms: Sequence[Arm]
) -> Iterator[tuple[str, Values | None]]:
    yield "a contiguous copy", _when_contiguous(difference.sample, found, arms)
    yield "float64", _in_float64(difference, found)
    name, arguments = _plain_call(difference.sample, found)
    with suppress(TypeError):  # it has no such function for complex numbers
        if name in _FUNCTIONS and np.finfo(np.longdouble).eps < np.finfo(np.float64).eps:
            extended = (each.astype(np.result_type(each, np.longdouble)) for each in arguments)
            yield "NumPy in extended precision", elements.widened(_FUNCTIONS[name](*extended))
        elif name in _SPECIAL:
            function = getattr(import_module("scipy.special"), _SPECIAL[name])
            yield "SciPy", np.ravel(function(*map(elements.widened, arguments)))[:1]
    yield "the slope in float64", _slope(difference.sample, found, arms[0])


def _closer(found: Suspect, exact: Values) -> int | None:
    own = (elements.widened(each[found.worst :][:1]) for each in (found.old, found.new))
    old, new = (float(elements.distance(each, in_range(exact, found))[0]) for each in own)
    if old == new == 0:
        return int(np.signbit(found.new[found.worst]) == np.signbit(exact[0]))
    if min(old, new) > max(1, float(np.abs(exact[0]))):
        return None  # the less wrong of two wild values is not right
    gap = max(old, new) if np.isfinite(max(old, new)) else float(np.abs(exact[0]))
    return int(new < old) if not min(old, new) or _NEARER * min(old, new) < gap else None


def _when_contiguous(sample: Sample, found: Suspect, arms: Sequence[Arm]) -> Values | None:
    """In 16 bits a copy may sum in a worse order than the strided input, so it is no judge."""
    strided = {name: each for name, each in sample.inputs.items() if each.layout}
    if not strided or found.precision in HALVES:
        return None
    copies = {k: replace(v, layout=f"{v.layout}{_COPIED}") for k, v in strided.items()}
    return _agreed(
        found, [arm.evaluate([sample.given(copies)], True, eager=True)[0] for arm in arms]
    )


def _in_float64(difference: Difference, found: Suspect) -> Values | None:
    assert difference.references
    return None if is_wide(difference.sample) else _agreed(found, difference.references.wide)


def _agreed(found: Suspect, evaluations: Sequence[Evaluation]) -> Values | None:
    """The element at fault, if both arms agree on it in their other evaluation."""
    old, new = map(found.read, evaluations)
    if old is None or new is None:
        return None
    old, new, *own = (
        elements.widened(each[found.worst :][:1]) for each in (old, new, found.old, found.new)
    )
    agree = _NEARER * elements.distance(old, new)[0] < elements.distance(*own)[0]
    return old if agree else None


def _plain_call(sample: Sample, found: Suspect) -> tuple[str, list[Values]]:
    """An elementwise function's name, and what it was given at the element that is at fault."""
    call = _PLAIN_CALL.fullmatch(sample.call)
    names = call[2].split(", ") if call else []
    inputs = [sample.inputs[name] for name in names if name in sample.inputs]
    is_viewed = any("expand" in each.layout or "conj" in each.layout for each in inputs)
    if (
        not call
        or sample.gradient
        or is_viewed
        or len(inputs) < len(names)
        or not sample.elementwise
    ):
        return "", []
    whole = (np.broadcast_to(each.values, found.part["shape"]).ravel() for each in inputs)
    return call[1] * bool(sample.inexact_dtypes), [each[found.worst :][:1] for each in whole]


def _slope(sample: Sample, found: Suspect, arm: Arm) -> Values | None:
    """None at a corner, where either one-sided slope may be called the gradient."""
    if not sample.gradient or found.part["path"] != f"result[{found.place - 1}]":
        return None
    wide, name = replace(widened(sample), gradient=False), sample.differentiated[found.place - 1]
    given = wide.inputs[name]
    if given.dtype != "float64" or given.layout:
        return None
    values = given.values.ravel()
    step = _STEP * (abs(values[found.worst]) or 1)
    shifts = (np.arange(len(values)) == found.worst) * np.array([[-step], [0], [step]])
    points = [wide.given({name: given.holding(values + each)}) for each in shifts]
    outputs = [
        decoded(part)
        for each in arm.evaluate(points, values=True, eager=True)
        for part in each.get("parts", ())
        if part["path"] == f"result{sample.output}" and "data" in part
    ]
    if len(read := [each for each in outputs if each is not None]) < len(points):
        return None
    weights = np.arange(len(read[0])) % 3 + 1 if sample.weighted else 1
    left, right = (
        np.sum(weights * np.where(a == b, 0, b - a).real) / step for a, b in (read[:2], read[1:])
    )
    gap = elements.distance(
        *(elements.widened(e[found.worst :][:1]) for e in (found.old, found.new))
    )
    is_smooth = abs(left - right) * _NEARER < min(gap[0], abs(left) + abs(right) + step)
    return np.array([(left + right) / 2]) if is_smooth else None
