"""Whether two arms computed the same thing, from the digests of their outputs."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from torchrig.results.document import Agreement

Digest = dict[str, Any]

# Errors are relative to a tensor's largest value. Kernels that add in another order differ by
# the dtype's rounding times the depth of the computation, which these leave room for.
TOLERANCES = {"float64": 1e-9, "float32": 1e-3, "float16": 2e-2, "bfloat16": 1e-1, "qint8": 1e-1}
_COARSEST = 0.25  # 8-bit floats
# A gradient that is zero in theory is all rounding, so it is judged by its larger neighbours.
# Neighbours count as 1 at the most: a mask full of -3e38 must not excuse everything beside it.
_NEGLIGIBLE = 1e-3
# In training, that of a bias before a norm sums the rounding of every pixel in the batch.
_NEGLIGIBLE_IN_TRAINING = 1e-2


def compare_outputs(
    before: Mapping[str, Any], after: Mapping[str, Any], same_generator: bool
) -> Agreement | str:
    """From two arms' inspections: how their outputs agree, or why they were not compared."""
    sides = before["outputs"], after["outputs"]
    shared = min(map(len, sides)) if before["partial"] or after["partial"] else None
    baseline, candidate = (side[:shared] for side in sides)
    if not baseline and not candidate:
        return "The step returns no tensor or number that can be read, so no output was compared."
    if before["input_hash"] != after["input_hash"]:
        return (
            "The arms' inputs differ, so their outputs were not compared. Draw inputs on the "
            "CPU, with rand in float32 or randn in float64, and then cast them; avoid empty."
        )
    precisions = [each["precision"] for each in (before, after) if each.get("precision")]
    negligible = _NEGLIGIBLE_IN_TRAINING if before.get("trains") else _NEGLIGIBLE
    found = _agreement(baseline, candidate, precisions, negligible)
    if found["agree"] or same_generator or not before["random"]:
        return found
    unlike = "The step draws random numbers, so only the form of its outputs was compared."
    return _other_form(baseline, candidate) or unlike


def compare_with_eager(inspection: Mapping[str, Any]) -> Agreement | None:
    """None for an eager step, and where other draws or changed inputs could explain a change."""
    if not inspection.get("eager_outputs") or inspection["drifts"]:
        return None
    eager = {**inspection, "outputs": inspection["eager_outputs"]}
    found = compare_outputs(eager, inspection, same_generator=False)
    return None if isinstance(found, str) else found


def _other_form(baseline: Sequence[Digest], candidate: Sequence[Digest]) -> Agreement | None:
    """A difference that other random draws would not explain, if there is one."""
    if len(baseline) != len(candidate):
        return {"agree": False, "reason": f"{len(baseline)} tensors, then {len(candidate)}"}
    for number, (before, after) in enumerate(zip(baseline, candidate, strict=True), start=1):
        for key in ("dtype", "shape", "nan", "+inf", "-inf"):
            if before[key] != after[key]:
                reason = f"tensor {number}: {key} was {before[key]} and is {after[key]}"
                return {"agree": False, "reason": reason}
    return None


def _agreement(
    baseline: Sequence[Digest],
    candidate: Sequence[Digest],
    precisions: Sequence[str],
    negligible: float,
) -> Agreement:
    """`precisions` are dtypes that the arms computed in, whatever those of their outputs."""
    if difference := _other_form(baseline, candidate):
        return difference
    pairs = zip(baseline, candidate, strict=True)
    largest = max((each["largest"] for each in baseline if "float" in each["dtype"]), default=0)
    floor = negligible * min(1.0, largest)
    found: Agreement = {"agree": True, "max_abs_error": 0.0, "max_rel_error": 0.0}
    for number, (before, after) in enumerate(pairs, start=1):
        error = max(abs(b - a) for b, a in zip(_figures(before), _figures(after), strict=True))
        error = min(error, sys.float_info.max)
        relative = error and error / max(before["largest"], after["largest"], floor)
        found["max_abs_error"] = max(found["max_abs_error"], error)
        found["max_rel_error"] = max(found["max_rel_error"], relative)
        inexact = precisions if "float" in before["dtype"] else ()
        dtype = max(before["dtype"], *inexact, key=_tolerance) if inexact else before["dtype"]
        tolerance = _tolerance(dtype)
        # The norm of whole numbers is itself rounded, in an order that depends on the threads.
        if found["agree"] and relative > max(tolerance, 1e-12):
            found["agree"] = False
            found["reason"] = (
                f"tensor {number}: relative error {relative:.2g}, "
                f"where {dtype} allows {tolerance:g}"
            )
    ours, theirs = ([v for d in side for v in d["samples"]] for side in (baseline, candidate))
    lengths = math.hypot(*ours), math.hypot(*theirs)
    if all(0 < length < math.inf for length in lengths):
        products = (b / lengths[0] * (a / lengths[1]) for b, a in zip(ours, theirs, strict=True))
        found["cosine"] = min(1.0, math.fsum(products))
    return found


def _figures(digest: Digest) -> list[float]:
    return [*digest["samples"], digest["largest"], digest["rms"]]


def _tolerance(dtype: str) -> float:
    return TOLERANCES.get(dtype, _COARSEST if "float" in dtype else 0.0)
