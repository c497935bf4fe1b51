"""How the host names the packages that a user gave, and which folders hold their source."""

from __future__ import annotations

import os
import re
from pathlib import Path

VARIABLE = "TORCHRIG_GIVEN_PACKAGES"  # their names, with commas between
DESCRIPTIONS = ("pyproject.toml", "setup.cfg", "setup.py")
_NAMED = re.compile(
    r"^\[(?:project|tool\.poetry|metadata)\]\s*(?:#.*)?\n(?:(?!\[).*\n)*?"
    r"\s*name\s*=\s*['\"]?([\w.-]+)|\bsetup\((?:(?!Extension\()[\s\S])*?\bname\s*=\s*['\"]([\w.-]+)",
    re.MULTILINE,
)


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def is_source_of(name: str, folder: Path) -> bool:
    """A setup.py may work its name out, and is then known by the package beside it."""
    files = [folder / each for each in DESCRIPTIONS if os.path.isfile(folder / each)]
    for file in files:
        if found := _NAMED.search(file.read_text("utf-8-sig", "replace")):
            return normal(found[1] or found[2]) == name
    return folder / "setup.py" in files and any(
        os.path.isdir(folder / home / name) for home in ("", "src")
    )
