"""What the host and a worker agree on about a user's folder and the commands that run in it."""

from __future__ import annotations

import hashlib
import re
import shlex
from collections.abc import Mapping
from typing import Any

UNTOUCHED = 946_684_800  # the date of every file in a new copy, which shows what a program wrote
SERIES_KEYS = {"series": "--series", "rates": "--rate", "times": "--time"}  # with their flags
PYTEST_ARCHIVE = "pytest.tar"
NOT_COLLECTED = "pytest does not collect it here"


def folder_archive(code: str) -> str:
    """Where a folder lies among the files that the host sends."""
    return f"folders/{code}.tar"


def prepared_archive(definition: Mapping[str, Any]) -> str:
    return f"prepared/{hashlib.sha256(definition['prepare'].encode()).hexdigest()[:16]}.tar"


def command_of(definition: Mapping[str, Any], params: Mapping[str, Any]) -> list[str]:
    """`{name}` stands for that parameter's value. Other braces stay as typed."""
    words = definition["command"]
    spell = shlex.quote if words[:2] == ["/bin/sh", "-c"] else str
    values = {f"{{{name}}}": spell(str(value)) for name, value in params.items()}
    return [re.sub(r"\{\w+\}", lambda found: values.get(found[0], found[0]), w) for w in words]
