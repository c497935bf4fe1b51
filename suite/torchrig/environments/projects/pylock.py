"""pylock.toml, the standard's lock. uv.lock is read by having uv write one."""

import os
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from packaging import tags
from packaging.utils import canonicalize_name, parse_wheel_filename

from torchrig.environments.context import BuildContext
from torchrig.environments.pins import Pin, Platform, local_path, origin_of
from torchrig.environments.projects.copies import Copy, workspace_of
from torchrig.environments.projects.project import read_toml
from torchrig.environments.projects.settings import ALL, NONE, require_known
from torchrig.errors import BuildError, InputError


def from_uv_lock(copy: Copy, target: Platform, context: BuildContext) -> list[Pin]:
    """As `uv sync` would, it first brings a lock that is behind pyproject.toml up to date."""
    project, root = copy.project, workspace_of(copy.folder)
    flags = [
        flag
        for kind, names in (
            *(("extra", project.extras), ("group", project.groups)),
            ("package", project.packages),
        )
        for name in names
        for flag in {
            ALL: [f"--all-{kind}s"],
            NONE: ["--no-default-groups"] * (kind == "group"),
        }.get(name, [f"--{kind}={name}"])
    ]
    before, output = _releases(root / "uv.lock"), root / "pylock.torchrig.toml"
    export = ["export", "--format", "pylock.toml", "--output-file", str(output), *flags]
    try:
        try:
            context.uv("read uv.lock", *export, "--python", target.python, folder=copy.folder)
        except BuildError as error:
            if "No interpreter found" not in str(error) and not context.offline:
                raise
            # An image may have a Python that this machine lacks.
            context.say("uv.lock is taken as it is: uv could not check it against pyproject.toml.")
            frozen = "--frozen", "--python", sys.executable
            context.uv("read uv.lock", *export, *frozen, folder=copy.folder)
    except BuildError as error:
        if "Failed to fetch" in str(error) or "Failed to download" in str(error):
            raise
        raise InputError(str(error)) from error
    if _releases(root / "uv.lock") != before:
        context.say("uv.lock is behind pyproject.toml, so a copy of it was brought up to date.")
    pins = _pins(read_toml(output), root, target, set(), set())
    output.unlink()
    return pins


def _releases(path: Path) -> set[tuple[str, str | None]]:
    packages = read_toml(path).get("package", ())
    return {(each["name"], each.get("version")) for each in packages if "wheels" in each}


def from_pylock(path: Path, copy: Copy, target: Platform) -> list[Pin]:
    lock, project = read_toml(path), copy.project
    if not str(lock.get("lock-version")).startswith("1."):
        raise InputError(f"{path.name} is not of version 1 of the format, which torchrig reads.")
    extras, groups = lock.get("extras", ()), lock.get("dependency-groups", ())
    require_known(f"extra of {path.name}", project.extras, extras)
    require_known(f"group of {path.name}", project.groups, groups)
    usual = () if NONE in project.groups else lock.get("default-groups", ())
    return _pins(
        *(lock, path.parent, target),
        {*(extras if ALL in project.extras else project.extras)},
        {*(groups if ALL in project.groups else project.groups), *usual},
    )


def _pins(
    lock: dict[str, Any], folder: Path, target: Platform, extras: set[str], groups: set[str]
) -> list[Pin]:
    return [
        _pin(each, folder, target)
        for each in lock.get("packages", ())
        if target.satisfies(each.get("marker"), extras=extras, dependency_groups=groups)
    ]


def _pin(package: dict[str, Any], folder: Path, target: Platform) -> Pin:
    name, version = canonicalize_name(package["name"]), package.get("version", "")

    def place(file: dict[str, Any]) -> str:
        return str(file.get("url") or os.path.normpath(folder / file["path"]))

    def hashes(*files: dict[str, Any]) -> tuple[str, ...]:
        return tuple(filter(None, (each.get("hashes", {}).get("sha256") for each in files)))

    if directory := package.get("directory"):
        return Pin(
            name, version, location=str(Path(place(directory), directory.get("subdirectory", "")))
        )
    if source := package.get("vcs") or package.get("archive"):
        address = place(source)
        address = (
            f"{source['type']}+{address}@{source['commit-id']}" if "type" in source else address
        )
        inner = f"#subdirectory={source['subdirectory']}" if source.get("subdirectory") else ""
        return Pin(name, version, hashes(source), location=address + inner)
    files = [*package.get("wheels", ()), *filter(None, [package.get("sdist")])]
    if not files:
        raise InputError(f"The lock has no file for {name}.")
    if "index" in package:
        path = local_path(package["index"])
        address = os.path.normpath(folder / path) if path else package["index"]
        return Pin(name, version, hashes(*files), origin_of(address))
    if index := _index_of(place(files[0]), name):
        return Pin(name, version, hashes(*files), origin_of(index))
    file = min(files, key=lambda each: _rank(unquote(place(each)).rpartition("/")[2], target))
    return Pin(name, version, hashes(file), location=place(file))


def _index_of(file: str, name: str) -> str | None:
    """pip and `uv pip compile` write only a file's address. A bump needs its index."""
    folder = file.rpartition("/")[0]
    above, _, last = folder.rpartition("/")
    if canonicalize_name(last) == name:
        return above
    if local_path(file):
        return folder
    if found := re.match(r"https://download[\w-]*\.pytorch\.org(/whl.*)", folder):
        return f"https://download.pytorch.org{found[1]}"
    # A mirror has PyPI's layout.
    is_pypis = origin_of(file) is None or re.search(r"/packages/\w\w/\w\w/\w{60}$", folder)
    return "https://pypi.org/simple" if is_pypis else None


def _rank(file: str, target: Platform) -> int:
    """Wheels that fit, the most specific first; then an sdist; then other wheels."""
    python = tuple(map(int, target.python.split(".")[:2]))
    fitting = [*tags.cpython_tags(python, [f"cp3{python[1]}"]), *tags.compatible_tags(python)]
    if not file.endswith(".whl"):
        return len(fitting)
    own = parse_wheel_filename(file)[3]
    return next((k for k, tag in enumerate(fitting) if tag in own), len(fitting) + 1)
