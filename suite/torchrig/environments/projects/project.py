"""Which project is meant, at which commit, and its files as they are there."""

import codecs
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from torchrig.environments.projects import git
from torchrig.environments.releases import DEFAULT_PYTHON
from torchrig.errors import InputError

PYPROJECT = "pyproject.toml"
_MINORS = range(8, 20)  # of Python 3


@dataclass(frozen=True)
class Project:
    """With no `commit` it is the folder as it is now. `file` is that of `requirements:`.

    `top` is that of its repository. `locked` keeps what was made of it, so that an edit during a
    command changes none of its runs.
    """

    folder: Path
    top: Path | None = None
    commit: str | None = None
    file: Path | None = None
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    locked: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def text_of(self, path: Path) -> str | None:
        if self.top and self.commit:
            data = git.read_file(self.top, self.commit, path)
        else:
            data = read_bytes(path) if path.is_file() else None
        return None if data is None else decoded(data)

    def python(self) -> str:
        """That of .python-version, or else the allowed one that is nearest to our default."""
        top = self.top or self.folder
        for folder in (self.folder, *self.folder.parents):
            text = self.text_of(folder / ".python-version") if folder.is_relative_to(top) else None
            if found := re.search(r"^\s*(?:c?python[@-]?)?(3\.\d+(\.\d+)?)\b", text or "", re.M):
                return found[1]
        try:
            allowed = [] if self.file else self._allowed_pythons()
        except InputError:  # locking says what is wrong, and a bisection then skips the commit
            allowed = []
        default = int(DEFAULT_PYTHON.partition(".")[2])
        return f"3.{min(allowed, key=lambda minor: abs(minor - default), default=default)}"

    def _allowed_pythons(self) -> list[int]:
        settings = parse_toml(self.text_of(self.folder / PYPROJECT) or "", PYPROJECT)
        lock = parse_toml(self.text_of(self.folder / "pylock.toml") or "", "pylock.toml")
        wanted = [
            table(settings, "project").get("requires-python"),
            table(settings, "tool", "poetry", "dependencies").get("python"),
            lock.get("requires-python"),
        ]
        return [
            minor
            for minor in _MINORS
            if any(
                all(allows_python(str(each), f"3.{minor}.{patch}") for each in wanted if each)
                for patch in range(30)
            )
        ]


def allows(constraint: str, version: str) -> bool:
    """In the standard's spelling, or in Poetry's."""
    return any(each.contains(version, prereleases=True) for each in alternatives(constraint))


def allows_python(constraint: str, version: str) -> bool:
    """To Poetry a bare 3.11 is any of its patch releases."""
    return allows(re.sub(r"^\s*(3\.\d+)\s*$", r"\1.*", constraint), version)


def alternatives(constraint: str) -> list[SpecifierSet]:
    def standard(clause: re.Match[str]) -> str:
        sign, version = clause[1] or "==", clause[2]
        if sign not in ("^", "~"):
            version = version.removesuffix(".*") if sign[0] in "<>" else version
            return f"{'==' if sign == '=' else sign}{version}"
        numbers = [int(each) for each in re.findall(r"\d+", version)[:3]]
        first = next((k for k, number in enumerate(numbers) if number), len(numbers) - 1)
        place = first if sign == "^" else min(1, len(numbers) - 1)
        return f">={version},<{'.'.join(map(str, [*numbers[:place], numbers[place] + 1]))}"

    clauses = re.compile(r"([<>=!~^]+)?\s*(\d[^\s,]*)")
    try:
        return [
            SpecifierSet(",".join(map(standard, clauses.finditer(each))))
            for each in re.split(r"\|\|?", constraint)
        ]
    except InvalidSpecifier as error:
        raise InputError(f"'{constraint}' is not a range of versions.") from error


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Can't read {path.name}: {error.strerror}.") from error


def decoded(data: bytes) -> str:
    """PowerShell's `pip freeze > requirements.txt` writes UTF-16."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    return re.sub(r"\r\n?", "\n", text)


def read_toml(path: Path) -> dict[str, Any]:
    """Nothing, if there is no such file."""
    return parse_toml(decoded(read_bytes(path)), path.name) if path.is_file() else {}


def parse_toml(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{name} is not valid TOML: {error}.") from error


def table(data: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        data = data.get(key, {})
        if not isinstance(data, dict):
            raise InputError(f"[{'.'.join(keys)}] must be a table.")
    return data
