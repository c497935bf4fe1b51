"""A difference between two evaluations of a sample, and those that need no look at the values."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import TypeVar

from torchrig.conformance.elements import Suspect
from torchrig.conformance.references import References
from torchrig.conformance.samples import Sample
from torchrig.protocol import Evaluation, Part
from torchrig.results.document import Aspect

Item = TypeVar("Item")

NEXT_DRAW = "torch.rand((), device=device).item()"
LACKING, SHARING, ADVANCING = "lacking", "sharing", "advancing"  # causes

_ENDINGS = {"failed": "raises", "crashed": "crashes:", "timeout": "hangs:"}
_FAULTS = ("crashed", "timeout")
# What an error's text has of its sample, and not of its cause: names, numbers, shapes and dtypes.
_INCIDENTAL = re.compile(r"'\w+'|\[[^\]]*\]|\([^)]*\)|\d|\b[A-Z][A-Za-z]+\b|torch\.\w+|\W")
# What the worker has put around a part's path tells what sort of value it is.
_SORTS = {
    "torch.tensor(": "a number",
    "len(": "a list",
    "sorted(": "a dict",
    "type(": "an object",
    ".to_dense()": "a sparse tensor",
    ".dequantize()": "a quantized tensor",
}
_WRAPPING = re.compile(r"^[\w.]+\(|(, dtype=.*|\.to_dense\(|\.dequantize\()?\)(\.__name__)?$")
_CAUSE_WORDS = 5  # the rest of a message usually describes the inputs
_OF_A_DEVICE = re.compile(r"(?i)not implemented|could not run|not support|cpu|cuda|device")


@dataclass(frozen=True, eq=False)
class Difference:
    """`shown` is an expression, and `seen` what it is in each arm.

    Differences with the same aspect and `cause` are one change. One that `is_harmless` is a call
    that works now, or one that a device lacks.
    """

    sample: Sample
    aspect: Aspect
    shown: str
    seen: tuple[str, str]
    cause: str = ""
    is_harmless: bool = False
    suspect: Suspect | None = None
    references: References | None = None

    def is_like(self, other: "Difference") -> bool:
        return (self.aspect, self.cause) == (other.aspect, other.cause)


def _both(tell: Callable[[Item], object], old: Item, new: Item) -> tuple[str, str]:
    return str(tell(old)), str(tell(new))


def of_status(
    sample: Sample, old: Evaluation, new: Evaluation, across_devices: bool
) -> Difference | None:
    """For a sample that one arm at least can't run."""
    before, after = old["status"], new["status"]
    if before == after or "missing" in (before, after) or {before, after} == {*_FAULTS}:
        return None
    seen = _both(_ending, old, new)
    if after in _FAULTS:
        return Difference(sample, "crash", "", seen, after)
    if before != "ok":
        return Difference(sample, "crash" if before in _FAULTS else "error", "", seen, "", True)
    if across_devices and _OF_A_DEVICE.search(new["reason"]):
        return Difference(sample, "error", "", seen, LACKING, is_harmless=True)
    cause = " ".join(_INCIDENTAL.sub(" ", new["reason"]).split()[:_CAUSE_WORDS])
    return Difference(sample, "error", "", seen, f"raises {cause}")


def _ending(found: Evaluation) -> str:
    return "works" if found["status"] == "ok" else f"{_ENDINGS[found['status']]} {found['reason']}"


def of_form(sample: Sample, old: Sequence[Part], new: Sequence[Part]) -> Difference | None:
    for before, after in zip_longest(old, new):
        if before is None or after is None or before["path"] != after["path"]:
            return _of_other_parts(sample, before, after)
        path, pair = before["path"], (before, after)
        if before.get("text") != after.get("text"):
            shown = path if "text" in before and "text" in after else f"type({path})"
            return Difference(
                sample, "form", shown, _both(lambda e: e.get("text", "a tensor"), *pair)
            )
        if before.get("dtype") != after.get("dtype"):
            seen = _both(lambda each: f"torch.{each['dtype']}", *pair)
            return Difference(sample, "form", f"{path}.dtype", seen, "dtype")
        if before.get("shape") != after.get("shape"):
            seen = _both(lambda each: each["shape"], *pair)
            return Difference(sample, "form", f"list({path}.shape)", seen, "shape")
    return None


def _of_other_parts(sample: Sample, before: Part | None, after: Part | None) -> Difference:
    """One arm changes an input, or gives another sort of result."""
    paths = [each["path"] if each else "" for each in (before, after)]
    if not (name := next((each for each in paths if each in sample.inputs), None)):
        sorts = _both(_sort_of, *paths)
        shown = min((_WRAPPING.sub("", each) for each in paths if each), key=len)
        return Difference(sample, "form", f"repr({shown})", sorts, "sort")
    seen = _both(lambda path: "changed" if path == name else "as it was", *paths)
    return Difference(sample, "form", name, seen, "input")


def _sort_of(path: str) -> str:
    return next((sort for mark, sort in _SORTS.items() if mark in path), "a tensor or text")


def of_draws(sample: Sample, old: Evaluation, new: Evaluation) -> Difference | None:
    if old.get("draws") == new.get("draws"):
        return None
    seen = _both(lambda each: each.get("draws", "the seed's first number"), old, new)
    return Difference(sample, "stream", NEXT_DRAW, seen, ADVANCING)


def of_layout(sample: Sample, old: Sequence[Part], new: Sequence[Part]) -> Difference | None:
    """The stride of an axis of one element means nothing."""
    for before, after in zip(old, new, strict=True):
        if "strides" not in before or "strides" not in after:
            continue
        steps = zip(before["shape"], before["strides"], after["strides"], strict=True)
        if any(size > 1 and one != other for size, one, other in steps):
            seen = _both(lambda each: tuple(each["strides"]), before, after)
            return Difference(sample, "strides", f"{before['path']}.stride()", seen)
        if before.get("shares") != after.get("shares"):
            name = before.get("shares") or after["shares"]
            shown = " == ".join(f"{e}.untyped_storage().data_ptr()" for e in (before["path"], name))
            seen = str(before.get("shares") == name), str(after.get("shares") == name)
            return Difference(sample, "strides", shown, seen, SHARING)
    return None
