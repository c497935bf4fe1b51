"""Small edits to the text of a call: its numbers, its keywords and the names in it."""

import ast
import math
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

_CACHED = 4096


class Number(NamedTuple):
    """A literal with its sign, and where it stands in the text."""

    value: int | float
    start: int
    end: int


@lru_cache(_CACHED)
def numbers(call: str) -> tuple[Number, ...]:
    """Those among its arguments. One that picks a part of the result is none."""
    return tuple(sorted(_numbers(ast.parse(call, mode="eval")), key=lambda each: each.start))


def _numbers(node: ast.AST) -> Iterator[Number]:
    inner = node.operand if isinstance(node, ast.UnaryOp) else node
    if isinstance(inner, ast.Constant) and type(inner.value) in (int, float):
        assert isinstance(node, ast.expr)
        yield Number(ast.literal_eval(node), node.col_offset, node.end_col_offset or 0)
    elif isinstance(node, ast.Subscript):
        yield from _numbers(node.value)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _numbers(child)


def literal(value: float) -> str:
    return repr(value) if math.isfinite(value) else f"float('{value}')"


def with_numbers(call: str, change: Callable[[Number], float]) -> str:
    for number in reversed(numbers(call)):
        if repr(new := change(number)) != repr(number.value):
            call = call[: number.start] + literal(new) + call[number.end :]
    return call


def with_values(call: str, new: Mapping[Number, float]) -> str:
    return with_numbers(call, lambda each: new.get(each, each.value))


def outline(call: str) -> str:
    """What calls of one form have in common."""
    return re.sub(r"-?\b\d+(\.\d+)?(e-?\d+)?", lambda found: "0." if found[1] else "0", call)


def with_name(call: str, name: str, text: str) -> str:
    return re.sub(rf"(?<![.\w']){name}\b(?!=[^=])", lambda _: text, call)


def names_in(code: str) -> set[str]:
    return {each.id for each in ast.walk(ast.parse(code)) if isinstance(each, ast.Name)}


def without_a_keyword(call: str) -> Iterator[str]:
    for place in range(call.count("=")):
        tree = ast.parse(call, mode="eval")
        calls = (each for each in ast.walk(tree) if isinstance(each, ast.Call))
        for owner, keyword in [(each, k) for each in calls for k in each.keywords][place:][:1]:
            owner.keywords.remove(keyword)
            yield ast.unparse(tree)
