"""poetry.lock, which uv does not read. Older ones don't say who needs a package, so the
requirements are followed from pyproject.toml through the lock."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchrig.environments.pins import Pin, Platform, origin_of
from torchrig.environments.projects.copies import Copy
from torchrig.environments.projects.project import (
    PYPROJECT,
    allows,
    allows_python,
    read_toml,
    table,
)
from torchrig.environments.projects.settings import (
    ALL,
    NONE,
    applying,
    declared,
    require_known,
)
from torchrig.errors import InputError


class _Need(NamedTuple):
    name: str
    versions: str
    extras: frozenset[str]


def from_poetry_lock(path: Path, copy: Copy, target: Platform) -> list[Pin]:
    settings = read_toml(path.with_name(PYPROJECT))
    extras = _extras(settings, copy)
    locked = defaultdict(list)
    for package in read_toml(path).get("package", ()):
        if _is_for(package, target, extras):
            locked[str(canonicalize_name(package["name"]))].append(package)
    waiting, seen = list(_roots(settings, copy, target, extras)), set()
    roots, pins = set(waiting), dict[str, Pin]()
    while waiting:
        if (need := waiting.pop(0)) in seen:
            continue
        seen.add(need)
        fitting = [each for each in locked[need.name] if allows(need.versions, each["version"])]
        if not fitting and need in roots:
            raise InputError(
                f"{path.name} has no {need.name} that {PYPROJECT} allows. Run `poetry lock`."
            )
        if fitting:  # Poetry leaves out what the project's own markers rule out
            package = max(fitting, key=lambda each: Version(each["version"]))
            pins.setdefault(need.name, _pin(package, path.parent))
            optional = _of_extras(table(package, "extras"), need.extras)
            waiting += _needs(table(package, "dependencies"), target, need.extras, optional)
    return list(pins.values())


def _extras(settings: dict[str, Any], copy: Copy) -> frozenset[str]:
    present = table(settings, "tool", "poetry", "extras")
    present = present | table(settings, "project", "optional-dependencies")
    require_known("extra", copy.project.extras, present)
    chosen = present if ALL in copy.project.extras else copy.project.extras
    return frozenset(map(canonicalize_name, chosen))


def _is_for(package: dict[str, Any], target: Platform, extras: frozenset[str]) -> bool:
    markers = package.get("markers", "")
    if isinstance(markers, dict):  # by group; one that is left out has no condition
        markers = [markers.get(group, "") for group in package.get("groups", markers)]
    return allows_python(package.get("python-versions", "*"), target.full_python) and any(
        target.satisfies(marker, extra=extra)
        for marker in ([markers] if isinstance(markers, str) else markers)
        for extra in extras or [""]
    )


def _roots(
    settings: dict[str, Any], copy: Copy, target: Platform, extras: frozenset[str]
) -> Iterator[_Need]:
    poetry, wanted = table(settings, "tool", "poetry"), copy.project.groups
    for each in applying(declared(settings, copy), target):
        yield _Need(canonicalize_name(each.name), str(each.specifier), frozenset(each.extras))
    if "dependencies" not in table(settings, "project"):
        optional = _of_extras(table(poetry, "extras"), extras)
        yield from _needs(table(poetry, "dependencies"), target, extras, optional)
    groups = {"dev": {"dependencies": table(poetry, "dev-dependencies")}} | table(poetry, "group")
    require_known("group", wanted, [*groups, *table(settings, "dependency-groups")])
    for name, group in groups.items():
        is_usual = not group.get("optional") and NONE not in wanted
        if is_usual or {canonicalize_name(name), ALL} & {*wanted}:
            yield from _needs(table(group, "dependencies"), target, extras, set())


def _of_extras(listed: dict[str, list[str]], extras: frozenset[str]) -> set[str]:
    return {
        canonicalize_name(Requirement(text.partition("(")[0].partition(";")[0]).name)
        for name, texts in listed.items()
        if canonicalize_name(name) in extras
        for text in texts
    }


def _needs(
    dependencies: dict[str, Any], target: Platform, extras: frozenset[str], optional: set[str]
) -> Iterator[_Need]:
    for typed, value in dependencies.items():
        name = canonicalize_name(typed)
        for each in value if isinstance(value, list) else [value]:
            each = {"version": each} if isinstance(each, str) else each
            platform = f"sys_platform == '{each['platform']}'" if "platform" in each else None
            if (
                name != "python"
                and (not each.get("optional") or name in optional)
                and allows_python(each.get("python", "*"), target.full_python)
                and target.satisfies(platform)
                and any(target.satisfies(each.get("markers"), extra=e) for e in ("", *extras))
            ):
                asked = frozenset(map(canonicalize_name, each.get("extras", ())))
                yield _Need(name, each.get("version", "*"), asked)


def _pin(package: dict[str, Any], folder: Path) -> Pin:
    name, version = canonicalize_name(package["name"]), package["version"]
    found = (each["hash"].partition(":") for each in package.get("files", ()))
    hashes = tuple(digest for kind, _, digest in found if kind == "sha256")
    source = table(package, "source")
    inner = f"#subdirectory={source['subdirectory']}" if source.get("subdirectory") else ""
    match source.get("type"):
        case "git":
            return Pin(
                name,
                version,
                (),
                None,
                f"git+{source['url']}@{source['resolved_reference']}{inner}",
            )
        case "directory" | "file":
            return Pin(name, version, hashes, None, os.path.normpath(folder / source["url"]))
        case "url":
            return Pin(name, version, hashes, None, source["url"] + inner)
    return Pin(name, version, hashes, origin_of(source["url"]) if source else None)
