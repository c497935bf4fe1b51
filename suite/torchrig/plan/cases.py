"""A case: a workload with every parameter fixed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from torchrig.catalog.axes import AXES, MODES
from torchrig.catalog.kinds import KINDS
from torchrig.catalog.workload import Workload
from torchrig.catalog.workloads import WORKLOADS
from torchrig.errors import InputError, unknown
from torchrig.results.document import OutputRules
from torchrig.results.document import Value as Value
from torchrig.results.values import spell as spell

MAX_THREADS = 4096


@dataclass(frozen=True)
class Case:
    """A user's parameter with an axis' name is `linked`, and sets it too, or leaves it `hidden`."""

    workload: Workload
    params: Mapping[str, Value]
    axes: Mapping[str, Value]
    allocator: str
    tags: frozenset[str] = frozenset()
    captions: Mapping[str, str] = field(default_factory=dict)
    optional: bool = False
    output_rules: OutputRules = field(default_factory=OutputRules)
    linked: frozenset[str] = frozenset()
    hidden: frozenset[str] = frozenset()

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
    def is_users(self) -> bool:
        return self.is_own or self.kind == "statement"

    @property
    def is_screened(self) -> bool:
        return KINDS[self.kind].screened

    @property
    def is_launched(self) -> bool:
        return KINDS[self.kind].launched

    @property
    def definition(self) -> dict[str, Any]:
        """In older results such parameters set no axis, so those measured something else."""
        defaults = _default_axes(self.kind)
        applied = [n for n in self.linked if n not in self.params or self.axes[n] != defaults[n]]
        marks = {"linked_axes": sorted(applied)} if applied else {}
        return {**self.workload.definition, "allocator": self.allocator, **marks}

    @property
    def hidden_axes(self) -> list[str]:
        """Those whose names a user has given to parameters of their own."""
        return [name for name in self.axes if name in self.hidden]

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
        values = {f"{{{name}}}": spell(each) for name, each in {**self.axes, **self.params}.items()}
        return {
            key: re.sub(r"\{\w+\}", lambda found: values.get(found[0], found[0]), text)
            for key, text in self.captions.items()
        }

    def has(self, name: str) -> bool:
        return name in self.params or name in self.axes or name in self.workload.extras

    def with_values(self, values: Mapping[str, Value]) -> "Case":
        if not values:
            return self  # which has its id cached
        params, axes = dict(self.params), dict(self.axes)
        for name, value in values.items():
            if name in axes and name not in self.hidden:
                axes[name] = _axis_value(self.kind, name, value)
                self._require_configured(name, axes[name])
                if name in self.linked:
                    params[name] = value
            elif self.kind in ("statement", "program") or self._is_argument(name):
                params[name] = value
            elif name not in (*self.workload.params, *self.workload.extras):
                known = [*self.workload.params, *self.workload.extras, *axes]
                raise unknown(f"parameter of {self.workload.name}", name, known)
            elif type(value) is not int or value < 1:
                raise InputError(f"{name} must be a positive whole number, not '{spell(value)}'.")
            else:
                params[name] = value
        return replace(self, params=params, axes=axes)

    def _is_argument(self, name: str) -> bool:
        """Of a user's function. The extra `batch` is ours, and resizes its inputs."""
        is_extra = name in self.workload.extras and name != "batch"
        return self.is_own and (name in self.workload.params or is_extra)

    def _require_configured(self, name: str, value: Value) -> None:
        """An operator_benchmark test has its configuration in its name."""
        if not (named := self.workload.entry.get("config", {}).get(name)):
            return
        # Only here, since benchmarks/core_coverage.py lists cases where there is no YAML.
        from torchrig.yamlfiles import read_scalar

        if is_axis_value(name, fixed := read_scalar(named.lower())) and fixed != value:
            raise InputError(
                f"{self.workload.name} sets {name}={named} in its file, so it can't run with "
                f"{name}={spell(value)}. Leave out the flag, or rename the file's parameter."
            )

    def without(self, name: str) -> "Case":
        """The case that is left when the arms choose `name`."""
        captions = {key: text.replace(f"{{{name}}}", name) for key, text in self.captions.items()}
        case = replace(self, captions=captions)
        if name in self.axes:
            case = replace(case, axes={**self.axes, name: _default_axes(self.kind)[name]})
        return replace(case, params={k: v for k, v in self.params.items() if k != name})


def default_case(workload: Workload) -> Case:
    kind = workload.definition["kind"]
    return Case(workload, workload.params, _default_axes(kind), KINDS[kind].allocator)


def statement_case(name: str, setup: str, stmt: str, own_params: frozenset[str]) -> Case:
    """A user's statement, before its parameters have values."""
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
    return default_case(Workload(name, "statement", definition, {}))


def is_axis_value(name: str, value: Value) -> bool:
    """For the axes that torchrig can apply to any code: whether the value is meant for them."""
    value = value.lower() if isinstance(value, str) else value
    if name == "threads":
        return value == "all" or type(value) is int
    if name == "record_function":
        return value in ("stock", "off") or _is_share(value)
    return name == "mode" and value in MODES


def _is_share(value: Value) -> bool:
    return isinstance(value, int | float) and value is not True and 0 < value <= 1


def _default_axes(kind: str) -> dict[str, Any]:
    axes = {name: values[0] for name, values in AXES[kind].items()}
    return {**axes, "threads": KINDS[kind].threads, "record_function": "stock"}


def _axis_value(kind: str, name: str, value: Value) -> Value:
    value = value.lower() if isinstance(value, str) else value
    if name == "record_function":
        if KINDS[kind].launched and value != "stock":
            raise InputError(f"{name} can't be set for a {kind}, which runs as it is.")
        if value not in ("stock", "off") and not _is_share(value):
            raise InputError(f"{name} must be off, or a share up to 1, not '{spell(value)}'.")
    elif name != "threads":
        if value not in AXES[kind][name]:
            raise unknown(f"{name} for {kind}s", spell(value), AXES[kind][name])
    elif value != "all" and (type(value) is not int or not 1 <= value <= MAX_THREADS):
        raise InputError(f"threads must be 'all' or 1 to {MAX_THREADS}, not '{spell(value)}'.")
    return value
