"""Packages that only some cases need."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from torchrig.workloads.interface import Unsupported


def extra(name: str) -> Any:
    if find_spec(name) is None:
        remedy = "" if "." in name else f"; add it with --with {name}"
        raise Unsupported(f"{name} is not installed{remedy}")
    return import_module(name)
