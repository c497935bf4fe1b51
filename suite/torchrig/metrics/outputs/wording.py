"""A difference in words: its path, its index, both values, and how many elements share it."""

from typing import Any

import numpy as np

from torchrig.metrics.outputs.elements import Tally
from torchrig.metrics.outputs.places import Place, size_of
from torchrig.protocol import Leaf
from torchrig.results.document import Difference

_BEFORE, _SHOWN = 30, 80  # characters of a long text: before the two part, and in all


def of_form(place: Place, baseline: Leaf | None, candidate: Leaf | None) -> Difference:
    """For leaves that are text, or that differ in kind, dtype or shape."""
    old, new = _form(baseline), _form(candidate)
    unequal = (place for place, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    start = max(0, next(unequal, min(len(old), len(new))) - _BEFORE)
    old, new = (
        _excerpt(text, start if max(len(old), len(new)) > _SHOWN else 0) for text in (old, new)
    )
    if old == new:  # they part in a secret, or after all that the worker sent
        new = "another text, which differs where it is not shown"
    return {"call": place.call, "path": place.path, "baseline": old, "candidate": new}


def of_elements(place: Place, leaf: Leaf, found: Tally) -> Difference:
    assert found.worst is not None
    position, old, new = found.worst
    before, after = told_apart(old, new)
    return {
        "call": place.call,
        "path": place.path,
        "index": [int(each) for each in np.unravel_index(position, leaf["shape"] or [1])][
            : len(leaf["shape"])
        ],
        "baseline": before,
        "candidate": after,
        "elements": found.unexplained,
        "of": size_of(leaf),
    }


def told_apart(old: Any, new: Any) -> tuple[str, str]:
    """Two of NumPy's numbers, with six digits or as many as it takes."""
    digits = next((n for n in range(6, 18) if _number(old, n) != _number(new, n)), 6)
    return _number(old, digits), _number(new, digits)


def sentence(difference: Difference) -> str:
    """Such as `output.logits[3, 7]: 0.412 -> 0.912; 1 of 1,000,000 elements`."""
    text = f"{difference['path']}{difference.get('index') or ''}"
    text += f" in call {difference['call']}" * (difference["call"] > 1)
    text += f": {difference['baseline']} -> {difference['candidate']}"
    if difference.get("of", 1) > 1:
        text += f"; {difference['elements']:,} of {difference['of']:,} elements"
    return text


def _form(leaf: Leaf | None) -> str:
    if leaf is None:
        return "absent"
    if "text" in leaf:
        return leaf["text"]
    if leaf["kind"] == "number" and not leaf["shape"]:
        return "a float" if leaf["dtype"] == "float64" else "a complex number"
    return f"{leaf['dtype']} of shape {leaf['shape']}"


def _excerpt(text: str, start: int) -> str:
    return "…" * (start > 0) + text[start : start + _SHOWN] + "…" * (len(text) > start + _SHOWN)


def _number(value: Any, digits: int) -> str:
    plain = value.item()
    return str(plain) if isinstance(plain, int) else f"{plain:.{digits}g}"
