"""A sample: one call with its inputs. Its code is what the arms run, and what a script shows."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from torchrig.conformance.arrays import Input, decoded, is_inexact
from torchrig.conformance.kinds import ORDINARY
from torchrig.protocol import Template

_NAMED_FLOAT = re.compile(r"torch\.(b?float16|float32|float64|complex64|complex128)\b")
_UPSTREAM = "(torch.arange(output.numel()) % 3 + 1).view(output.shape).to(output)"


@dataclass(frozen=True, eq=False)
class Sample:
    """`dtype` is that of its data, and `dtypes` are all that the call takes.

    With `gradient`, the result is the gradient of the call's `output`, which is a suffix such as
    `[0]`, for the inputs in `leaves`. It is `weighted` since a plain sum hides much, such as all
    of softmax's. A call that `draws` uses the generator.
    """

    call: str
    inputs: Mapping[str, Input] = field(default_factory=dict)
    setup: str = ""
    dtype: str = "float32"
    dtypes: tuple[str, ...] = ()
    elementwise: bool = False
    kind: str = ORDINARY
    output: str = ""
    leaves: tuple[str, ...] = ()
    gradient: bool = False
    weighted: bool = True
    draws: bool = False
    threads: int = 1
    autocast: bool = False
    default_dtype: str = "float32"

    @property
    def data(self) -> dict[str, Input]:
        return {name: each for name, each in self.inputs.items() if each.is_data}

    @property
    def size(self) -> int:
        return sum(each.size for each in self.inputs.values())

    @property
    def inexact_dtypes(self) -> set[str]:
        """Those that its arithmetic may be done in."""
        named = _NAMED_FLOAT.findall(self.call) + ["bfloat16"] * self.autocast
        return {each.dtype for each in self.inputs.values() if is_inexact(each.dtype)} | {*named}

    @property
    def differentiated(self) -> list[str]:
        return [n for n in self.leaves if n in self.inputs and is_inexact(self.inputs[n].dtype)]

    def given(self, inputs: Mapping[str, Input], kind: str | None = None) -> "Sample":
        return replace(self, inputs={**self.inputs, **inputs}, kind=kind or self.kind)

    def mapped(self, change: Callable[[Input], Input], kind: str | None = None) -> "Sample":
        """With each of its data changed."""
        return self.given({name: change(each) for name, each in self.data.items()}, kind)

    def renamed_to(self, dtype: str) -> "Sample":
        """Only what its code says: the inputs are for the caller to convert."""
        call = re.sub(rf"torch\.{self.dtype}\b", f"torch.{dtype}", self.call)
        return replace(self, call=call, dtype=dtype)

    def in_precision(self, real: str, complex_: str) -> "Sample":
        def dtype_for(old: str) -> str:
            return complex_ if "complex" in old else real

        inexact = {name: each for name, each in self.inputs.items() if is_inexact(each.dtype)}
        return replace(
            self.given({k: v.holding(v.pattern, dtype_for(v.dtype)) for k, v in inexact.items()}),
            call=_NAMED_FLOAT.sub(lambda found: f"torch.{dtype_for(found[1])}", self.call),
            dtype=dtype_for(self.dtype) if is_inexact(self.dtype) else self.dtype,
            autocast=False,
            default_dtype=real,
        )

    def code(self, compiled: bool | str = False) -> str:
        """It leaves `result`. Given a name, it compiles if that variable is true."""
        return "\n".join(self._lines(compiled))

    def _lines(self, compiled: bool | str) -> Iterator[str]:
        if self.threads > 1:
            yield f"torch.set_num_threads({self.threads})"
        if self.default_dtype != "float32":
            yield f"torch.set_default_dtype(torch.{self.default_dtype})"
        yield from (f"{k} = {v.layout.format(k)}" for k, v in self.inputs.items() if v.layout)
        leaves = self.differentiated if self.gradient else []
        yield from (f"{name}.requires_grad_()" for name in leaves)
        yield from filter(None, [self.setup])
        call, names = self.call, ", ".join(self.inputs)
        if compiled:
            switch = f", disable=not {compiled}" * isinstance(compiled, str)
            yield f"function = torch.compile(lambda {names}: {call}, dynamic=False{switch})"
            call = f"function({names})"
        if self.autocast:
            yield "with torch.autocast(device, torch.bfloat16):"
        indent = "    " * self.autocast
        if not self.gradient:
            yield f"{indent}result = {call}"
            return
        yield f"{indent}output = {f'({call}){self.output}' if self.output else call}"
        yield f"upstream = {_UPSTREAM if self.weighted else 'torch.ones_like(output)'}"
        yield f"result = torch.autograd.grad(output, [{', '.join(leaves)}], upstream)"


def from_template(template: Template) -> Sample | None:
    """None if an input has a dtype that can't be held here."""
    inputs = {}
    for name, array in template["inputs"].items():
        if (values := decoded(array)) is None or array["dtype"] == "complex32":
            return None
        is_data = array["dtype"] == template["dtype"]
        inputs[name] = Input(array["dtype"], tuple(array["shape"]), values, is_data)
    return Sample(
        *(template["call"], inputs, template["setup"], template["dtype"]),
        dtypes=tuple(template["dtypes"]),
        elementwise=template["elementwise"],
    )
