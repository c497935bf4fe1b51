"""Take a terminal's colours and styles out of messages. Names stay as they are."""

import re
from typing import Any, TypeVar, cast

from torchrig.results.document import Result

_STYLE = re.compile(r"\x1b\[[0-9;:]*m")
# The fields that hold messages, and those that lead to them.
_MESSAGES = frozenset({"reason", "traceback", "warnings", "notes", "text", "category"})
_PATHS = frozenset({"runs", "cases", "measurements", "comparisons", "outputs", "against_eager"})

_Node = TypeVar("_Node")


def unstyled(result: Result) -> Result:
    return _cleaned(result)


def _cleaned(node: _Node) -> _Node:
    cleaned: Any = node
    if isinstance(node, str):
        cleaned = _STYLE.sub("", node)
    elif isinstance(node, list):
        cleaned = [_cleaned(each) for each in node]
    elif isinstance(node, dict):
        keys = (key for key in node if key in _MESSAGES or key in _PATHS)
        cleaned = node | {key: _cleaned(node[key]) for key in keys}
    return cast(_Node, cleaned)
