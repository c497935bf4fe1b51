"""Where a project's settings say that its tests are."""

import configparser
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from torchrig.environments.projects.project import PYPROJECT, decoded, read_bytes, read_toml, table


def paths_of_pytest() -> list[str]:
    """The `testpaths` of the first file that pytest would take its settings from."""
    own = table(read_toml(Path(PYPROJECT)), "tool", "pytest")
    found = (
        *(table(read_toml(Path(each)), "pytest") for each in ("pytest.toml", ".pytest.toml")),
        *(_section(each, "pytest") for each in ("pytest.ini", ".pytest.ini")),
        table(own, "ini_options") or own,
        _section("tox.ini", "pytest"),
        _section("setup.cfg", "tool:pytest"),
    )
    paths = next(filter(None, found), {}).get("testpaths", [])
    return paths.split() if isinstance(paths, str) else list(map(str, paths))


def _section(file: str, name: str) -> dict[str, Any]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):  # pytest says what is wrong, if it needs the file
        parser.read_string(decoded(read_bytes(Path(file))) if os.path.isfile(file) else "")
    return dict(parser[name]) if name in parser else {}
