"""JSON has one kind of number, so a tool that saves a result again may turn 8 into 8.0, or back."""

import re
from copy import deepcopy
from statistics import median
from typing import Any

from torchrig.hashing import fingerprint
from torchrig.results.document import COMPILE, FIRST_CALL, Metric, Result, Value
from torchrig.results.values import spell
from torchrig.schemas import schema

_LARGEST = 2**64  # no integer of a result is larger
_COUNTED = (FIRST_CALL, COMPILE, "import_time", "setup_time", "sustained_", "graph")


def restore_whole_numbers(result: Result) -> None:
    """Give each whole number of a result that fits the schema the type that torchrig wrote."""
    intact = {k: deepcopy(v) for k, v in result["definitions"].items() if fingerprint(v) == k}
    _as_integers(result, schema("result"), schema("result")["$defs"])
    result["definitions"].update(intact)
    for arm in result["arms"]:
        _as_spelt(arm["params"], arm["label"])
    for case in result["cases"]:
        _as_spelt(case["params"], case["id"])
        if isinstance(config := case.get("entry", {}).get("config"), dict):
            _as_spelt(config, case["id"])
        for each in case["measurements"]:
            for name, metric in each["metrics"].items() if each["rounds"] else ():
                if name.startswith(_COUNTED) or metric["unit"] == "bytes":
                    _as_counted(metric)


def _as_counted(metric: Metric) -> None:
    """It was read in whole units. Only the median of an even number of samples is a float."""
    _as_integers(metric, {}, {})
    if (samples := metric.get("samples")) and median(samples) == metric["value"]:
        metric["value"] = median(samples)


def _as_integers(node: Any, rule: dict[str, Any], named: dict[str, Any]) -> None:
    """All but those that the schema calls numbers, which are measures and not counts."""
    rule = rule.get("else", rule)
    shared = named[rule["$ref"].rpartition("/")[2]] if "$ref" in rule else {}
    for key, child in node.items() if type(node) is dict else enumerate(node):
        kind = type(child)
        if kind is dict or kind is list:
            _as_integers(child, _rule_of(key, rule) or _rule_of(key, shared), named)
        elif kind is float and child.is_integer() and abs(child) <= _LARGEST:
            wanted = (_rule_of(key, rule) or _rule_of(key, shared)).get("type")
            if wanted not in ("number", ["number", "null"]):
                node[key] = int(child)


def _rule_of(key: str | int, rule: dict[str, Any]) -> dict[str, Any]:
    others = rule.get("items") or rule.get("additionalProperties")
    return rule.get("properties", {}).get(key) or others or {}


def _as_spelt(params: dict[str, Any], name: str) -> None:
    """A parameter is a float if the id or label `name` says so."""
    for key, value in params.items():
        if isinstance(value, list):
            params[key] = _list_as_spelt(value, name, key)
        elif (
            type(value) is int
            and not _spells(name, key, value)
            and _spells(name, key, float(value))
        ):
            params[key] = float(value)


def _list_as_spelt(value: list[Value], name: str, key: str) -> Value:
    def pattern(part: Value) -> str:
        if isinstance(part, list):
            return rf"\[{','.join(map(pattern, part))}\]"
        return r"([-+.\de]+)" if type(part) is int else re.escape(spell(part))

    def restored(part: Value) -> Value:
        if isinstance(part, list):
            return list(map(restored, part))
        return float(part) if type(part) is int and next(texts) != str(part) else part

    found = re.search(rf"(?<![\w=]){re.escape(key)}={pattern(value)}", name)
    texts = iter(found.groups() if found else ())
    return restored(value) if found else value


def _spells(name: str, key: str, value: float) -> bool:
    """As `f[n=2.0]` does, or operator_benchmark's `f_n2.0_cpu`."""
    if str(value) not in name:
        return False
    key, text = re.escape(key), re.escape(str(value))
    return bool(re.search(rf"(?<![\w=]){key}={text}(?![\w.])|_{key}{text}(_|$)", name))
