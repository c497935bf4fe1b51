"""Requirements files. uv resolves them; this finds what its answer leaves out."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchrig.environments.pins import Index, Platform, local_path
from torchrig.environments.projects.copies import Copy
from torchrig.environments.projects.project import decoded, read_bytes
from torchrig.environments.projects.settings import Rules, applying, located
from torchrig.errors import InputError

_OPTION = re.compile(r"(--[\w-]+|-\w)[\s=]*['\"]?(.*?)['\"]?$")
_INCLUDING = ("-r", "--requirement", "-c", "--constraint")
_AS_PIP = "unsafe-best-match"  # which these files are written for; it looks in every index


@dataclass
class Scanned:
    """`texts` are those of the file and of all that it includes. `paths` are its local packages."""

    texts: dict[Path, str] = field(default_factory=dict)
    indexes: list[Index] = field(default_factory=list)
    requirements: list[Requirement] = field(default_factory=list)
    hashes: dict[str, list[str]] = field(default_factory=dict)
    paths: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)

    @property
    def is_pinned(self) -> bool:
        exact = {canonicalize_name(each.name) for each in self.requirements if is_exact(each)}
        return bool(exact) and all(
            each.url or canonicalize_name(each.name) in exact for each in self.requirements
        )

    def rules(self, file: Path, copy: Copy) -> Rules:
        start = self.start(file, copy.of(copy.top))
        found = (located(each, start) for each in self.indexes)
        indexes = tuple(each._replace(address=copy.without_root(each.address)) for each in found)
        return Rules(indexes, tuple(map(str, self.requirements)), (), _AS_PIP, self.hashes)

    def start(self, file: Path, top: Path) -> Path:
        """The folder that `-e .` means: the file's own, or the nearest above with its paths."""
        for folder in (each for each in file.parents if each.is_relative_to(top)):
            if all(_is_package(folder / each) for each in self.paths):
                return folder
        return file.parent


def is_exact(requirement: Requirement) -> bool:
    return any(s.operator in ("==", "===") and "*" not in s.version for s in requirement.specifier)


def scan(file: Path, target: Platform) -> Scanned:
    found = Scanned()
    for folder, line in _lines(file, found.texts):
        option = _OPTION.match(line)
        name, value = option.groups() if option else ("", line)
        if name in ("-i", "--index-url", "--extra-index-url", "-f", "--find-links"):
            flat, default = name in ("-f", "--find-links"), name in ("-i", "--index-url")
            index = Index(os.path.expandvars(value), flat=flat, default=default)
            is_beside = os.path.exists(folder / index.address)  # as pip looks for it
            found.indexes.append(located(index, folder) if is_beside else index)
        elif name == "--pre":
            found.flags.append("--prerelease=allow")
        elif name in ("", "-e", "--editable") and (path := _path_in(value, bool(name))):
            found.paths.append(path)
        elif not name:
            with suppress(InputError):  # uv says what is wrong with it, and where
                for each in applying([re.split(r"\s--", line)[0]], target):
                    found.requirements.append(each)
                    if hashes := re.findall(r"--hash[=\s]+sha256:(\w+)", line):
                        found.hashes[canonicalize_name(each.name)] = hashes
    return found


def _path_in(requirement: str, is_editable: bool) -> str | None:
    place = re.split(r"\[| ;| --", re.sub(r"^[\w.\[\],-]+\s*@\s*", "", requirement))[0]
    is_path = is_editable or place.startswith(".") or "/" in place or place.endswith(".whl")
    path = local_path(os.path.expandvars(place))
    return str(path) if is_path and path else None


def for_uv(text: str) -> str:
    """pip takes `-e` before a git address too."""
    return re.sub(r"(?m)^[ \t]*(-e|--editable)[ \t=]*(?=git\+)", "", text)


def _lines(file: Path, texts: dict[Path, str]) -> Iterator[tuple[Path, str]]:
    texts[file] = decoded(read_bytes(file))
    for line in re.sub(r"(?m)(^|[ \t])#.*", "", texts[file]).replace("\\\n", " ").split("\n"):
        option = _OPTION.match(line.strip())
        if not option or option[1] not in _INCLUDING:
            yield from [(file.parent, line.strip())] if line.strip() else ()
        elif path := local_path(os.path.expandvars(option[2])):
            included = Path(os.path.normpath(file.parent / path))
            if not included.is_file():
                raise InputError(f"{file.name} includes {option[2]}, and there is no such file.")
            yield from () if included in texts else _lines(included, texts)


def _is_package(path: Path) -> bool:
    return path.is_file() or any((path / name).exists() for name in ("pyproject.toml", "setup.py"))
