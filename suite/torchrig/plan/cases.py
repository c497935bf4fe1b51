"""A case: a workload with every parameter fixed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from torchrig.catalog.axes import AXES
from torchrig.catalog.kinds import KINDS
from torchrig.catalog.workload import Workload
from torchrig.catalog.workloads import WORKLOADS
from torchrig.errors import InputError, unknown
from torchrig.results.document import OutputRules

Value = str | int | float | bool | None

MAX_THREADS = 4096


@dataclass(frozen=True)
class Case:
    workload: Workload
    params: Mapping[str, Value]
    axes: Mapping[str, Value]
    allocator: str
    tags: frozenset[str] = frozenset()
    captions: Mapping[str, str] = field(default_factory=dict)
    optional: bool = False
    output_rules: OutputRules = field(default_factory=OutputRules)

    @property
    def kind(self) -> str:
        return str(self.workload.definition["kind"])

    @property
    def is_built_in(self) -> bool:
        return self.workload == WORKLOADS.get(self.workload.name)

    @property
    def stores_entry(self) -> bool:
        return KINDS[self.kind].stores_entry

    @property
    def is_own(self) -> bool:
        """Whether it is a function in a user's file."""
        return self.workload.definition.get("builder") == "own"

    @property
    def definition(self) -> dict[str, Any]:
        return {**self.workload.definition, "allocator": self.allocator}

    @property
    def hidden_axes(self) -> list[str]:
        """Those whose names a user has given to parameters of their own."""
        own = self.workload.params if self.is_own else ()
        return [name for name in _default_axes(self.kind) if name in own or name not in self.axes]

    @cached_property
    def named_params(self) -> dict[str, Value]:
        """Those in the id. An axis at its default is left out, so a new axis changes no id."""
        defaults = _default_axes(self.kind)
        axes = {name: value for name, value in self.axes.items() if value != defaults[name]}
        return dict(sorted({**self.params, **axes}.items()))

    @cached_property
    def id(self) -> str:
        inner = ",".join(f"{name}={spell(value)}" for name, value in self.named_params.items())
        return f"{self.workload.name}[{inner}]" if inner else self.workload.name

    @property
    def filled_captions(self) -> dict[str, str]:
        """`{name}` stands for the value of that parameter or axis. Other braces stay as typed."""
        values = {f"{{{name}}}": spell(each) for name, each in {**self.params, **self.axes}.items()}
        return {
            key: re.sub(r"\{\w+\}", lambda found: values.get(found[0], found[0]), text)
            for key, text in self.captions.items()
        }

    def has(self, name: str) -> bool:
        return name in self.params or name in self.axes or name in self.workload.extras

    def with_values(self, values: Mapping[str, Value]) -> "Case":
        params, axes = dict(self.params), dict(self.axes)
        for name, value in values.items():
            if self.is_own and name in self.workload.params:  # it takes the place of an axis
                params[name] = value
            elif name in axes:
                axes[name] = _axis_value(self.kind, name, value)
            elif self.kind == "statement":
                params[name] = value
            elif name not in (*self.workload.params, *self.workload.extras):
                known = [*self.workload.params, *self.workload.extras, *axes]
                raise unknown(f"parameter of {self.workload.name}", name, known)
            elif type(value) is not int or value < 1:
                raise InputError(f"{name} must be a positive whole number, not '{spell(value)}'.")
            else:
                params[name] = value
        return replace(self, params=params, axes=axes)

    def without(self, name: str) -> "Case":
        """The case that is left when the arms choose `name`."""
        captions = {key: text.replace(f"{{{name}}}", name) for key, text in self.captions.items()}
        case = replace(self, captions=captions)
        if name in self.axes and name not in self.params:
            return replace(case, axes={**self.axes, name: _default_axes(self.kind)[name]})
        return replace(case, params={k: v for k, v in self.params.items() if k != name})


def default_case(workload: Workload) -> Case:
    kind = workload.definition["kind"]
    return Case(workload, workload.params, _default_axes(kind), KINDS[kind].allocator)


def statement_case(name: str, setup: str, stmt: str, own_params: frozenset[str]) -> Case:
    """A user's statement. Their own `mode` hides the axis; `threads` is always the axis."""
    for part, text in (("setup", setup), ("statement", stmt)):
        try:
            compile(text, part, "exec", dont_inherit=True)  # checks it, and runs nothing
        except (SyntaxError, ValueError) as error:
            raise InputError(f"The {part} of '{name}' is not valid Python: {error}.") from error
    if all(line.lstrip()[:1] in ("", "#") for line in stmt.splitlines()):
        raise InputError(f"The statement of '{name}' is empty.")
    if taken := own_params & {"torch", "device"}:
        raise InputError(f"A parameter can't be named '{min(taken)}': torchrig sets that name.")
    definition = {"kind": "statement", "setup": setup, "stmt": stmt}
    case = default_case(Workload(name, "statement", definition, {}))
    hidden = own_params - {"threads"}
    return replace(case, axes={k: v for k, v in case.axes.items() if k not in hidden})


def spell(value: Value) -> str:
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _default_axes(kind: str) -> dict[str, Any]:
    axes = {name: values[0] for name, values in AXES[kind].items()}
    return {**axes, "threads": KINDS[kind].threads, "record_function": "stock"}


def _axis_value(kind: str, name: str, value: Value) -> Value:
    value = value.lower() if isinstance(value, str) else value
    if name == "record_function":
        is_share = isinstance(value, int | float) and value is not True and 0 < value <= 1
        if value not in ("stock", "off") and not is_share:
            raise InputError(f"{name} must be off, or a share up to 1, not '{spell(value)}'.")
    elif name != "threads":
        if value not in AXES[kind][name]:
            raise unknown(f"{name} for {kind}s", spell(value), AXES[kind][name])
    elif value != "all" and (type(value) is not int or not 1 <= value <= MAX_THREADS):
        raise InputError(f"threads must be 'all' or 1 to {MAX_THREADS}, not '{spell(value)}'.")
    return value
