"""A case's `tolerance` and `ignore`, as YAML or the decorator gives them."""

import re
import sys
from collections.abc import Mapping
from typing import Any

from torchrig.errors import InputError, unknown
from torchrig.results.document import OutputRules

_PERCENTAGE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*%\s*")


def output_rules(given: Mapping[str, Any]) -> OutputRules:
    rules: OutputRules = {}
    if "tolerance" in given:
        parts = given["tolerance"]
        if not isinstance(parts, dict):
            rules["rtol"], rules["atol"] = _amount("tolerance", parts), 0.0
        elif not parts:
            raise InputError("tolerance needs rtol, atol or both.")
        elif strange := parts.keys() - {"rtol", "atol"}:
            raise unknown("key of tolerance", min(strange), ("rtol", "atol"))
        else:
            rules["rtol"] = _amount("rtol", parts.get("rtol", 0))
            rules["atol"] = _amount("atol", parts.get("atol", 0))
    if "ignore" in given:
        names = given["ignore"] if isinstance(given["ignore"], list) else [given["ignore"]]
        if not all(isinstance(name, str) and name.strip() for name in names):
            raise InputError(f"ignore must be a name or a list of names, not {given['ignore']!r}.")
        if names:
            rules["ignore"] = sorted({name.strip() for name in names})
    return rules


def _amount(name: str, value: Any) -> float:
    is_relative = name != "atol"
    if is_relative and isinstance(value, str) and (found := _PERCENTAGE.fullmatch(value)):
        value = float(found[1]) / 100
    if type(value) not in (int, float) or not 0 <= value <= sys.float_info.max:
        examples = "1e-3 or 1%" if is_relative else "1e-5"
        raise InputError(f"{name} must be a number from 0 up, such as {examples}, not {value!r}.")
    return float(value)
