"""A sample as a few lines of plain torch, for a bug report."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from torchrig.conformance import calls
from torchrig.conformance.arms import Arm
from torchrig.conformance.arrays import COMPLEX, Input, Values, cast, is_inexact
from torchrig.conformance.samples import Sample
from torchrig.results.text import visible

_IMPORTS = {"F": "import torch.nn.functional as F", "nn": "from torch import nn"}
_DEFAULTS = ("float32", "int64", "bool", "complex64")
_SPELT_OUT = 8  # elements that are written out, however they repeat
_WIDTH = 100


def script(
    sample: Sample, shown: str, arms: tuple[Arm, Arm], seen: tuple[str, str], warns: bool = False
) -> str:
    """Where the arms differ in device or in mode, it runs both."""
    devices = list(dict.fromkeys(arm.device for arm in arms))
    modes = list(dict.fromkeys(arm.compiles for arm in arms))
    body = [f"{k} = {tensor_code(v, devices != ['cpu'])}" for k, v in sample.inputs.items()]
    body += ["torch.manual_seed(0)"] * (sample.draws or "rand(" in shown)
    body += [
        sample.code("compiled" if len(modes) > 1 else modes[0]),
        f"print({shown or repr('it works')})",
    ]
    code = "\n".join(body)
    used = calls.names_in(code)
    if len(modes) > 1:
        code = f"for compiled in {tuple(modes)}:\n{textwrap.indent(code, '    ')}"
    if len(devices) > 1:
        code = f"for device in {tuple(devices)}:\n{textwrap.indent(code, '    ')}"
    elif "device" in used:
        code = f"device = {devices[0]!r}\n{code}"
    if warns:
        code = f"warnings.simplefilter('always')\n{code}"
    imports = ["import torch" + ", warnings" * warns]
    imports += [line for name, line in _IMPORTS.items() if name in used]
    return "\n".join([*imports, "", code, *comments([arm.label for arm in arms], seen)]) + "\n"


def comments(labels: list[str], seen: tuple[str, str]) -> Iterator[str]:
    for label, text in zip(labels, seen, strict=True):
        yield textwrap.shorten(visible(f"# {label}: {text}"), 2 * _WIDTH, placeholder=" ...")


def tensor_code(given: Input, on_device: bool = False) -> str:
    options = f", dtype=torch.{given.dtype}" * (given.dtype not in _DEFAULTS or not given.size)
    options += ", device=device" * on_device
    if not given.size:
        return f"torch.zeros({given.shape}{options})"
    pattern = _period(given.values.ravel()) if given.size > _SPELT_OUT else given.values.ravel()
    words = [number_code(each, given.dtype) for each in pattern]
    if len(words) == 1 < given.size:
        return f"torch.full({given.shape}, {words[0]}{options})"
    if not given.shape:
        return f"torch.tensor({words[0]}{options})"
    listed = ",".join(f" {each.replace(' ', chr(0))}" for each in words).strip()
    listed = "\n    ".join(textwrap.wrap(listed, _WIDTH - 24, break_on_hyphens=False)).replace(
        "\0", " "
    )
    code = f"torch.tensor([{listed}]{options})"
    if len(words) < given.size:
        code += f".repeat({-(-given.size // len(words))})"
        code += f"[:{given.size}].clone()" * bool(given.size % len(words))
    return code + f".view({', '.join(map(str, given.shape))})" * (len(given.shape) > 1)


def _period(values: Values) -> Values:
    data, width = values.tobytes(), values.itemsize
    lengths = range(1, min(len(values), 300))
    return values[: next((n for n in lengths if data[n * width :] == data[: -n * width]), None)]


def number_code(value: Any, dtype: str) -> str:
    """With the fewest digits that give it back."""
    if dtype in COMPLEX:
        part = "float32" if dtype == "complex64" else "float64"
        return f"complex({number_code(value.real, part)}, {number_code(value.imag, part)})"
    if not is_inexact(dtype):
        return repr(value.item())
    exact = float(value)
    near = (float(f"{exact:.{digits}g}") for digits in range(1, 18))
    whole = [exact] if np.isfinite(exact) and exact.is_integer() and abs(exact) < 1e6 else near
    return calls.literal(next((each for each in whole if cast(each, dtype) == value), exact))
