"""What a user's parameter means if it is named like an axis. No id may claim what never ran."""

import ast
import dis
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from types import CodeType

from torchrig.catalog.axes import AXIS_NAMES, MODES
from torchrig.errors import InputError
from torchrig.plan.cases import Case, Value, is_axis_value, spell

_READ_ANY_NAME = {"eval", "exec", "globals", "locals", "vars"}


def with_parameters(
    case: Case, grid: Mapping[str, Sequence[Value]], reads: Callable[[str], bool]
) -> Case:
    """Each such parameter is the axis too, or is the user's own and hides it, or is refused."""
    linked, hidden = set(), set()
    for name in sorted(grid.keys() & AXIS_NAMES):
        if is_the_axis(name, grid[name]):
            # A statement's `threads` is in its id only as an axis, unless the code needs it.
            if name != "threads" or case.is_own or reads(name):
                linked.add(name)
        elif reads(name):
            hidden.add(name)
        else:
            modes = f" The axis mode takes {', '.join(MODES)}." * (name == "mode")
            raise InputError(
                f"The code never reads the parameter '{name}', and torchrig does not apply it "
                f"here, so the id would claim {name}={spell(grid[name][0])} for a case that ran "
                f"without it. Use it in the code, rename it or remove it.{modes}"
            )
    return replace(case, linked=frozenset(linked), hidden=frozenset(hidden & case.axes.keys()))


def is_the_axis(name: str, values: Sequence[Value]) -> bool:
    ours = [each for each in values if is_axis_value(name, each)]
    others = [each for each in values if not is_axis_value(name, each)]
    if ours and others:
        raise InputError(
            f"{name}={spell(ours[0])} is a value of torchrig's axis '{name}', and "
            f"{name}={spell(others[0])} is not. Give your own parameter another name."
        )
    return bool(ours)


def require_own_values(case: Case, name: str, values: Sequence[Value]) -> None:
    """A flag can't reach an axis that a parameter hides."""
    if name in case.hidden and (ours := [each for each in values if is_axis_value(name, each)]):
        raise InputError(
            f"{case.workload.name} has its own parameter '{name}', so {name}={spell(ours[0])} "
            "would not be applied. Rename the parameter, or leave the case out."
        )


def statement_reads(case: Case, name: str) -> bool:
    """Whether the setup or the statement uses that variable before it assigns to it."""
    for part in ("setup", "stmt"):
        for node in ast.parse(case.definition[part]).body:
            code = compile(ast.Module([node], []), part, "exec", dont_inherit=True)
            if {name, *_READ_ANY_NAME}.intersection(_globals_read(code)):
                return True
            if isinstance(node, ast.Assign) and name in map(ast.unparse, node.targets):
                return False
    return False


def _globals_read(code: CodeType) -> Iterator[str]:
    for each in dis.get_instructions(code):
        if each.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            yield each.argval
        elif isinstance(each.argval, CodeType):
            yield from _globals_read(each.argval)
