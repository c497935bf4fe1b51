"""The part of a script that makes a case's first calls, and prints what a check found in them.

A result may have been edited, so a path enters the script only as a string or as whole numbers.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Any

from torchrig.investigate.excerpts import Excerpts
from torchrig.protocol import RECORDED_CALLS
from torchrig.results.document import Comparison, Difference

_STRUCTURE = "worker.recording.structure"
_FEWEST_DIGITS = 6  # with which a report prints a number
# The notes of metrics/outputs/places.py.
_STRIDES = re.compile(r"The strides of (.+) were \[.*", re.DOTALL)
_ALIASES = re.compile(r"(.+) (?:now|no longer) aliases (.+): [^:]*", re.DOTALL)
_BY_PLACE = re.compile(r"output(\[(0|[1-9][0-9]{0,8})\])*")

SEEDING = """\
def seed_all(number):
    import importlib.util, random
    torch.manual_seed(number)
    random.seed(number)
    if importlib.util.find_spec("numpy"):
        importlib.import_module("numpy.random").seed(number)"""
_LISTENING = """\
warnings.simplefilter("default")
warnings.showwarning = lambda text, kind, *_, **__: print(f"{kind.__name__}: {text}")"""
_PRINTERS = {
    "element": """\
def element(value, index, digits):
    value = value.dequantize() if getattr(value, "is_quantized", False) else value
    value = value.to_dense() if getattr(value, "is_mkldnn", False) else value
    for place in index:
        value = value[place]
    value = value.item() if hasattr(value, "item") else value
    return value if isinstance(value, int) else f"{value:.{digits}g}"
""",
    "form": """\
def form(value):
    if isinstance(value, (float, complex)):
        return "a float" if isinstance(value, float) else "a complex number"
    if isinstance(value, (array.array, bytes, bytearray, memoryview)):
        dtype = {"d": "float64", "q": "int64"}.get(getattr(value, "typecode", ""), "uint8")
        return f"{dtype} of shape {[len(value)]}"
    if hasattr(value, "shape"):
        return f"{str(value.dtype).replace('torch.', '')} of shape {list(value.shape)}"
    return value.text if isinstance(value, Spelt) else repr(value)
""",
    "strides": """\
def strides(tensor):
    steps = [step * (length > 1) for step, length in zip(tensor.stride(), tensor.shape)]
    return f"{steps} ({'' if tensor.is_contiguous() else 'not '}contiguous)"
""",
    "shared": """\
def shared(one, other):
    return one.untyped_storage().data_ptr() == other.untyped_storage().data_ptr()
""",
}


@dataclass(frozen=True)
class Shown:
    """`layouts` are notes on strides and aliasing. `whole` prints all of the first output."""

    differences: Sequence[Difference]
    layouts: Sequence[str]
    warnings: bool
    whole: bool


def layout_notes(row: Comparison) -> list[str]:
    return [n for n in row.get("notes", []) if _STRIDES.fullmatch(n) or _ALIASES.fullmatch(n)]


def opening(shown: Shown, label: str, axes: Mapping[str, Any]) -> Iterator[str]:
    """What comes before the setup, as in the worker's recorder. `label` is arguments of print."""
    yield f'print("torch", torch.__version__, {label}'.rstrip(", ") + ")"
    if axes.get("mode") == "compile":
        yield "import torch._inductor.config"
        yield "torch._inductor.config.fallback_random = True  # draw as eager code does"
    if shown.warnings:
        yield f"import warnings\n{_LISTENING}"
    yield "seed_all(0)"


def showing(shown: Shown, variables: str) -> str:
    """The function `show_calls`. All else is inside it, apart from the names that the case uses."""
    prints = list(_prints(shown))
    expressions = [expression for _, _, expression in prints]
    walks = any(each.partition("(")[2].startswith("parts") for each in expressions)
    walks |= any(each.startswith("shared(") for each in expressions)
    last = max((call for call, _, _ in prints), default=1)
    last = RECORDED_CALLS if shown.warnings or shown.whole else last
    lines = list(_walker()) if walks else []
    used = {each.partition("(")[0] for each in expressions}
    lines += [code for name, code in _PRINTERS.items() if name in used]
    lines += [f"for call in range(1, {last + 1}):", "    seed_all(call)", "    output = step()"]
    for number in sorted({call for call, _, _ in prints}):
        lines.append(f"    if call == {number}:")
        if walks:
            lines.append(f"        parts = state_leaves({variables})")
            lines.append("        parts.update(output_leaves(output))")
        lines += [f"        print({name!r}, {code})" for n, name, code in prints if n == number]
    return "def show_calls(step):\n" + indent("\n".join(lines), "    ")


def _prints(shown: Shown) -> Iterator[tuple[int, str, str]]:
    """After which call, under what name, and the expression."""
    if shown.whole:
        yield 1, "output:", "output"
    for each in shown.differences:
        call, path = int(each["call"]), each["path"]
        index = [int(place) for place in each.get("index", [])]
        name = f"{path}{index or ''}{f' in call {call}' * (call > 1)}:"
        if "index" in each:
            yield call, name, f"element({_array(path)}, {index}, {_digits(each)})"
        else:
            yield call, name, f"form(parts.get({path!r}, Spelt('absent')))"
    for note in shown.layouts:
        if found := _STRIDES.fullmatch(note):
            yield 1, f"strides of {found[1]}:", f"strides({_array(found[1])})"
        elif found := _ALIASES.fullmatch(note):
            one, other = found.groups()
            yield 1, f"{one} aliases {other}:", f"shared(parts[{one!r}], parts[{other!r}])"


def _array(path: str) -> str:
    """The output, or an item of it by number, needs none of the code that takes values apart."""
    return path if _BY_PLACE.fullmatch(path) else f"parts[{path!r}]"


def _digits(difference: Difference) -> int:
    """As many as the report needed to tell the two values apart."""
    numbers = re.findall(r"[\d.]+", f"{difference['baseline']} {difference['candidate']}")
    return max([_FEWEST_DIGITS, *(len(each.replace(".", "").lstrip("0")) for each in numbers)])


def _walker() -> Iterator[str]:
    """The worker's own code, so that a path means here what it meant there."""
    parts = Excerpts()
    for name in ("output_leaves", "state_leaves"):
        parts.take(_STRUCTURE, name)
    yield "# Down to the loop, this only finds a part of the output or of the state by its name."
    yield from sorted(parts.imports - {"import torch"})
    yield from parts.definitions
