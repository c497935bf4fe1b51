"""Locks: hashed requirements files that hold no address."""

import platform
import re
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchrig.atomic import atomic_path
from torchrig.environments import releases, wheels
from torchrig.environments.context import BuildContext
from torchrig.environments.pins import (
    Index,
    Platform,
    entries_of,
    lock_text,
    name_of,
    pins_of,
)
from torchrig.environments.projects.given_packages import wheel_of_given
from torchrig.environments.projects.local_wheels import pin_of
from torchrig.environments.projects.locking import Packages, packages_of, with_changes
from torchrig.environments.projects.settings import Rules, applying
from torchrig.environments.secrets import without_credentials
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.temporary import temporary_folder
from torchrig.errors import BuildError, InputError
from torchrig.hashing import fingerprint
from torchrig.results.document import ProjectRecord

_STAMP = "# Locked by torchrig from requirements "


@dataclass(frozen=True)
class Lock:
    """`origins` has the index of each package that is not from the usual one."""

    text: str
    path: Path
    python: str
    wheels: tuple[Path, ...] = ()
    origins: Mapping[str, Index] = field(default_factory=dict)
    project: ProjectRecord | None = None

    def only(self, is_wanted: Callable[[str], bool]) -> "Lock":
        """The packages whose names are wanted."""
        entries = (each for each in entries_of(self.text) if is_wanted(name_of(each)))
        return replace(self, text="".join(entries))

    @property
    def minor_python(self) -> str:
        return ".".join(self.python.split(".")[:2])

    def versions(self, package: str) -> list[str]:
        """More than one where markers choose between them; none for a local wheel."""
        return re.findall(rf"^{re.escape(package)}==(\S+)", self.text, re.MULTILINE)


def locks_for(
    specs: Sequence[EnvironmentSpec],
    context: BuildContext,
    platform_of: Callable[[EnvironmentSpec], str | None],
    renew: bool = False,
    upgrade: bool = False,
) -> list[Lock | None]:
    """None for an environment that is used as it is."""
    return [
        _lock_for(spec, context, platform_of(spec), renew, upgrade) if spec.locked else None
        for spec in specs
    ]


def _lock_for(
    spec: EnvironmentSpec, context: BuildContext, where: str | None, renew: bool, upgrade: bool
) -> Lock:
    if not spec.project and not spec.bumps:
        return _resolved(spec, context, where, renew, upgrade)
    target = Platform(python_version(spec.python), where)
    packages = packages_for(spec, context, where, renew, upgrade)
    text = wheels.hide_location(lock_text(packages.pins.values()), context)
    lock = _saved(text, target.python, packages.wheels(), context)
    return replace(lock, origins=packages.origins(), project=packages.record)


def packages_for(
    spec: EnvironmentSpec,
    context: BuildContext,
    where: str | None,
    renew: bool = False,
    upgrade: bool = False,
) -> Packages:
    """What its lock holds for that platform, with the rules by which a bump would move them."""
    target = Platform(python_version(spec.python), where)
    if not spec.project:
        lock = _resolved(spec, context, where, renew, upgrade)
        pins = pins_of(lock.text, target) | {pin.name: pin for pin in map(pin_of, lock.wheels)}
        rules = Rules(limits=tuple(map(str, applying(spec.requirements, target))))
        return with_changes(Packages(pins, rules), spec, (), (), target, context, renew)
    key = fingerprint(spec.text, spec.python, target, str(context.cache))
    if key not in spec.project.locked:
        local = [wheel_of_given(each, spec.python, context) for each in spec.local_packages]
        read = packages_of(spec, target, context, renew)
        changed = with_changes(read, spec, spec.requirements, local, target, context, renew)
        if "torch" not in changed.pins and spec.target != "graphcore":
            raise InputError(
                f"{spec.label} has no torch. If an extra or a group has it, choose that with "
                "extra=NAME or group=NAME. Or add it, as with with=torch==2.14.1."
            )
        spec.project.locked[key] = changed
    found: Packages = spec.project.locked[key]
    return found


def _saved(text: str, python: str, local: tuple[Path, ...], context: BuildContext) -> Lock:
    path = context.folder("locks") / f"{fingerprint(text)}.txt"
    with context.exclusive(fingerprint(str(path))):
        _save(text, path)
    return Lock(text, path, python, local)


def _resolved(
    spec: EnvironmentSpec, context: BuildContext, where: str | None, renew: bool, upgrade: bool
) -> Lock:
    """The lock for uv's platform `where`, or for this machine. It is resolved once and kept.

    `renew` resolves it again, keeping the pins that still fit unless `upgrade` is set.
    """
    python = python_version(spec.python)
    local = tuple(wheel_of_given(each, spec.python, context) for each in spec.local_packages)
    if spec.pins is not None:
        return replace(_saved(spec.pins, python, local, context), origins=spec.origins)
    wanted = "\n".join([*spec.requirements, *map(wheels.requirement, local)])
    options = ["--python-version", python]
    stamp = f"{_STAMP}{fingerprint(sorted(spec.requirements), python)}\n"
    named = spec.named
    if named and (spec.requirements, spec.python, spec.index, local) == (
        named.requirements, named.python, None, ()
    ):  # fmt: skip
        path = named.lock
        options += ["--universal"]
        if path.exists() and not renew:
            _require_current(path, stamp, spec)
    else:
        # Some releases have other dependencies in other wheels, which a universal lock gets wrong.
        options += ["--python-platform", where] if where else []
        index = without_credentials(spec.index or "")
        key = fingerprint(wanted, options, index, where or (sys.platform, platform.machine()))
        path = context.folder("locks") / f"{key}.txt"
    with context.exclusive(fingerprint(str(path))):
        if renew or not path.exists():
            context.say(f"Locking {spec.label}.")
            earlier = [each for each in (path, named and named.lock) if each and each.exists()]
            pins = earlier[0].read_text() if earlier and not upgrade else ""
            _save(stamp + _compile(wanted, pins, options, spec, context), path)
    return Lock(_pins(path), path, python, local)


def install(lock: Lock, spec: EnvironmentSpec, context: BuildContext, *options: str | Path) -> None:
    """Index by index, since two may have different files of one release."""
    parts: dict[Index | None, str] = {}
    for entry in entries_of(lock.text) or [""]:
        index = lock.origins.get(name_of(entry))
        parts[index] = parts.get(index, "") + entry
    with context.scratch_folder(fingerprint(*map(str, options))) as scratch:
        file = scratch / "lock.txt"
        if context.frugal and not context.offline:
            options = (*options, "--cache-dir", scratch / "uv")
        for index, text in parts.items():
            file.write_text(wheels.restore_location(text, context))
            context.uv(
                f"install {spec.label}",
                *("pip", "install", "--require-hashes", "--no-deps", "--requirements", file),
                *(*options, *["--no-index"] * bool(index and index.flat)),
                variables=_variables_for(index)
                if index
                else {}
                if lock.project
                else index_variables(spec),
            )


def _variables_for(index: Index) -> dict[str, str]:
    """By its name uv finds its password."""
    if index.flat:
        return {"UV_FIND_LINKS": index.address}
    address = Path(index.address).as_uri() if index.address.startswith("/") else index.address
    return {"UV_INDEX": f"{index.name}={address}" if index.name else address}


def install_for_container(
    lock: Lock, spec: EnvironmentSpec, context: BuildContext, folder: Path, where: str
) -> None:
    """Into `folder`, for uv's platform `where`. A container can't follow a link to uv's cache."""
    install(
        *(lock, spec, context, "--target", folder, "--link-mode", "hardlink"),
        *("--python-version", lock.minor_python, "--python-platform", where),
    )


def index_variables(spec: EnvironmentSpec) -> dict[str, str]:
    """In a variable, since any user of the machine can read a command line."""
    return {"UV_INDEX": spec.index} if spec.index else {}


def _compile(
    wanted: str, pins: str, options: list[str], spec: EnvironmentSpec, context: BuildContext
) -> str:
    with temporary_folder() as scratch:
        source, output = scratch / "in.txt", scratch / "out.txt"
        source.write_text(wanted)
        output.write_text(wheels.restore_location(pins, context))
        try:
            context.uv(
                f"lock {spec.label}",
                *("pip", "compile", source, "--output-file", output, "--generate-hashes"),
                *("--no-header", "--no-annotate", "--python", sys.executable, *options),
                variables=index_variables(spec),
            )
        except BuildError as error:
            if "No solution found" not in str(error) or context.offline:
                raise
            absent = f"no version of torch=={spec.release}" in " ".join(str(error).split())
            if absent and spec.release and not spec.index and spec.release not in releases.KNOWN:
                raise releases.unknown_release(spec.release) from error
            raise InputError(str(error)) from error
        return wheels.hide_location(output.read_text(), context)


def _save(text: str, path: Path) -> None:
    try:
        with atomic_path(path) as partial:
            partial.write_text(text)
    except OSError as error:
        raise BuildError(f"Can't write {path}: {error.strerror}.") from error


def _pins(path: Path) -> str:
    return re.sub(r"(?m)^#.*\n", "", path.read_text())


def _require_current(path: Path, stamp: str, spec: EnvironmentSpec) -> None:
    """An edited environments file must not be measured with yesterday's packages."""
    if stamp not in path.read_text():
        raise InputError(
            f"{path} was not made from the requirements and Python that {spec.label} has now. "
            "Renew it with `torchrig lock`."
        )


def python_version(python: str) -> str:
    if not Path(python).is_absolute():
        return python
    code = "import sys; print('%d.%d' % sys.version_info[:2])"
    done = subprocess.run([python, "-c", code], capture_output=True, text=True)
    if done.returncode or not re.fullmatch(r"3\.\d+\s*", done.stdout):
        raise InputError(f"{python} does not run as Python 3. {done.stderr.strip()}")
    return done.stdout.strip()
