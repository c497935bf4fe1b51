"""Check a document against one of our JSON schemas, and say where it departs."""

import json
from dataclasses import dataclass
from functools import cache
from textwrap import shorten
from typing import Any

import jsonschema_rs

from torchrig.bundled import SCHEMAS
from torchrig.errors import unknown


@dataclass(frozen=True)
class Violation:
    path: tuple[str | int, ...]
    message: str

    def __str__(self) -> str:
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path)
        return f"{place.removeprefix('.') or 'top level'}: {self.message}"


@cache
def schema(name: str) -> dict[str, Any]:
    return dict(json.loads((SCHEMAS / f"{name}.schema.json").read_bytes()))


def first_violation(document: Any, name: str) -> Violation | None:
    """None if `document` fits `schemas/<name>.schema.json`."""
    # jsonschema-rs is hundreds of times faster; jsonschema is better at picking the error to show.
    if jsonschema_rs.is_valid(schema(name), document):
        return None
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    errors = list(Draft202012Validator(schema(name)).iter_errors(document))
    # A misspelt key is also a missing one, and the misspelling is the cause.
    error = best_match([e for e in errors if e.validator == "additionalProperties"] or errors)
    assert error is not None
    path = tuple(error.absolute_path)
    rule: Any = error.schema
    found: Any = error.instance
    if error.validator == "additionalProperties":
        key = next(key for key in found if key not in rule["properties"])
        return Violation((*path, key), str(unknown("key", key, rule["properties"])))
    if error.validator == "enum":
        return Violation(path, str(unknown("value", str(found), map(str, rule["enum"]))))
    return Violation(path, error.message.replace(repr(found), shorten(repr(found), 80), 1))
