"""What a project's pyproject.toml says of its indexes, its requirements and its build."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchrig.environments.pins import Index, Platform, local_path, origin_of
from torchrig.environments.projects.copies import Copy, workspace_of
from torchrig.environments.projects.project import PYPROJECT, read_toml, table
from torchrig.errors import InputError, unknown

ALL, NONE = "all", "none"


@dataclass(frozen=True)
class Rules:
    """What holds when a lock is resolved again. `limits` are the ranges that the user asks for."""

    indexes: tuple[Index, ...] = ()
    limits: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    strategy: str | None = None
    hashes: dict[str, list[str]] = field(default_factory=dict)

    def index_at(self, origin: str) -> Index:
        """A lock may name one that the settings don't."""
        known = (each for each in self.indexes if origin_of(each.address) == origin)
        path = local_path(origin)
        is_flat = path is not None and any(each.is_file() for each in path.glob("*-*"))
        return next(known, Index(origin, flat=is_flat, explicit=True))


def rules_of(copy: Copy, target: Platform) -> Rules:
    root, settings = workspace_of(copy.folder), read_toml(copy.folder / PYPROJECT)
    uv = table(read_toml(root / PYPROJECT), "tool", "uv") | read_toml(root / "uv.toml")
    indexes = [(each, root) for each in _uv_indexes(uv)]
    indexes += [(each, copy.folder) for each in _uv_indexes(table(settings, "tool", "uv"))]
    indexes += [(each, copy.folder) for each in _poetry_indexes(settings)]
    limits = [*declared(settings, copy), *uv.get("constraint-dependencies", ())]
    return Rules(
        tuple(dict.fromkeys(located(each, copy.real(folder)) for each, folder in indexes)),
        tuple(map(str, applying(limits, target))),
        tuple(each for each in uv.get("override-dependencies", ()) if isinstance(each, str)),
        uv.get("index-strategy"),
    )


def located(index: Index, folder: Path) -> Index:
    path = local_path(index.address)
    return index._replace(address=os.path.normpath(folder / path)) if path else index


def _uv_indexes(uv: dict[str, Any]) -> Iterator[Index]:
    for each in uv.get("index", ()):
        flags = (
            each.get("format") == "flat",
            each.get("explicit", False),
            each.get("default", False),
        )
        yield Index(each["url"], each.get("name", ""), *flags)
    yield from map(Index, uv.get("extra-index-url", ()))
    yield from (Index(each, flat=True) for each in uv.get("find-links", ()))
    if "index-url" in uv:
        yield Index(uv["index-url"], default=True)


def _poetry_indexes(settings: dict[str, Any]) -> Iterator[Index]:
    for each in table(settings, "tool", "poetry").get("source", ()):
        if "url" in each:
            is_aside = each.get("priority") in ("explicit", "supplemental", "secondary")
            yield Index(each["url"], each.get("name", ""), explicit=is_aside)


def declared(settings: dict[str, Any], copy: Copy) -> list[str]:
    """The standard tables' requirements, with those of the chosen extras and groups."""
    optional = table(settings, "project", "optional-dependencies")
    found = list(table(settings, "project").get("dependencies", ()))
    for name, requirements in optional.items():
        found += requirements if {canonicalize_name(name), ALL} & {*copy.project.extras} else []
    groups = {canonicalize_name(k): v for k, v in table(settings, "dependency-groups").items()}
    waiting = [canonicalize_name(each) for each in groups_of(settings, copy)]
    while waiting:
        for each in groups.pop(waiting.pop(), ()):
            if isinstance(each, str):
                found.append(each)
            else:
                waiting.append(canonicalize_name(each["include-group"]))
    return found


def groups_of(settings: dict[str, Any], copy: Copy) -> list[str]:
    """Of the standard's groups, those that were asked for and those that `uv sync` installs."""
    present = [canonicalize_name(each) for each in table(settings, "dependency-groups")]
    usual = table(settings, "tool", "uv").get("default-groups", ["dev"])
    wanted = {*copy.project.groups}
    if NONE not in wanted:
        wanted |= {ALL} if usual == ALL else set(map(canonicalize_name, usual))
    return [each for each in present if {each, ALL} & wanted]


def require_known(kind: str, wanted: Iterable[str], present: Iterable[str]) -> None:
    names = [str(canonicalize_name(each)) for each in present]
    for name in wanted:
        if name not in (*names, ALL, NONE):
            raise unknown(kind, name, names)


def applying(
    texts: Iterable[str], target: Platform, extras: Iterable[str] = ()
) -> Iterator[Requirement]:
    """Those whose markers hold, without the markers."""
    for text in texts:
        try:
            requirement = Requirement(text)
        except InvalidRequirement as error:
            raise InputError(f"The project has a requirement that is not valid: {error}") from error
        marker, requirement.marker = str(requirement.marker or ""), None
        if any(target.satisfies(marker, extra=each) for each in ("", *extras)):
            yield requirement


def name_in(settings: dict[str, Any]) -> str | None:
    name = table(settings, "project").get("name") or table(settings, "tool", "poetry").get("name")
    return str(name) if name else None


def is_package(folder: Path) -> bool:
    """Whether it is built and installed, as uv and Poetry decide that."""
    settings = read_toml(folder / PYPROJECT)
    has_build = "build-system" in settings or (folder / "setup.py").exists()
    usual = has_build and table(settings, "tool", "poetry").get("package-mode", True)
    return bool(table(settings, "tool", "uv").get("package", usual))
