"""From a project, or a lock with bumps, to the packages of an environment."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from torchrig.atomic import atomic_path
from torchrig.environments import wheels
from torchrig.environments.context import BuildContext
from torchrig.environments.pins import Index, Pin, Platform, local_path
from torchrig.environments.projects import git
from torchrig.environments.projects.bumps import Resolver, bumped, name_of
from torchrig.environments.projects.code_wheel import code_wheel
from torchrig.environments.projects.copies import Copy, copy_of, is_modified
from torchrig.environments.projects.local_wheels import pin_of, requirements_of, wheel_of
from torchrig.environments.projects.project import Project
from torchrig.environments.projects.reading import only_files, reader_for
from torchrig.environments.projects.settings import Rules, applying, is_package
from torchrig.environments.secrets import without_credentials
from torchrig.environments.sources.interface import EnvironmentSpec
from torchrig.errors import InputError, RigError
from torchrig.hashing import fingerprint
from torchrig.results.document import ProjectRecord


@dataclass(frozen=True)
class Packages:
    """A pin with a location is a wheel in the cache. `own` names those of the project's folders."""

    pins: Mapping[str, Pin]
    rules: Rules
    own: frozenset[str] = frozenset()
    record: ProjectRecord | None = None

    def origins(self) -> dict[str, Index]:
        return {k: self.rules.index_at(pin.origin) for k, pin in self.pins.items() if pin.origin}

    def wheels(self) -> tuple[Path, ...]:
        paths = (local_path(pin.location) for pin in self.pins.values() if pin.location)
        return tuple(filter(None, paths))


def packages_of(
    spec: EnvironmentSpec, target: Platform, context: BuildContext, renew: bool
) -> Packages:
    assert spec.project is not None
    project, key = spec.project, fingerprint(spec.python, target, str(context.cache))
    if key not in project.locked:
        with copy_of(project, context, only_files(project, target)) as copy:
            try:
                project.locked[key] = _read(copy, spec, target, context, renew)
            except RigError as error:
                raise type(error)(copy.without_root(str(error))) from error
    found: Packages = project.locked[key]
    return found


def _read(
    copy: Copy, spec: EnvironmentSpec, target: Platform, context: BuildContext, renew: bool
) -> Packages:
    project = copy.project
    reader = reader_for(copy, target, context)
    if not reader.is_lock:
        cause = (
            "leaves versions open, so it" if project.file else f"has no lock, so {reader.file.name}"
        )
        context.say(
            f"{spec.label} {cause} is resolved. The cache keeps that until `torchrig lock`."
        )
    choices = str(project.folder), project.extras, project.groups, project.packages
    pins = _kept(
        (str(copy.real(reader.file)), copy.settings(), reader.texts, choices, target),
        lambda: [_real(pin, copy) for pin in reader.read()],
        *(context, renew),
    )
    is_installed = not project.file and not project.packages and is_package(copy.folder)
    if is_installed and str(project.folder) not in {pin.location for pin in pins}:
        pins.append(Pin("", location=str(project.folder)))
    built = {pin: wheel_of(pin, copy, spec.python, context) for pin in pins if pin.location}
    own = [wheel for pin, wheel in built.items() if _is_own(pin, copy)]
    required = (text for wheel in own for text in requirements_of(wheel))
    limits = (*reader.rules.limits, *map(str, applying(required, target, project.extras)))
    if own or project.commit or not project.file:
        has_wheel = str(project.folder) in {pin.location for pin in built}
        own.append(code_wheel(copy, reader.file, own, has_wheel, context))
    found = [*(pin for pin in pins if not pin.location), *map(pin_of, [*built.values(), *own])]
    return Packages(
        {pin.name: pin for pin in found},
        replace(reader.rules, limits=limits),
        frozenset(pin_of(wheel).name for wheel in own),
        _record(project, reader.file.name, reader.is_lock, context),
    )


def _real(pin: Pin, copy: Copy) -> Pin:
    """With no path into the copy, which will be gone."""
    places = (each and copy.without_root(each) for each in (pin.origin, pin.location))
    return Pin(pin.name, pin.version, pin.hashes, *places)


def _is_own(pin: Pin, copy: Copy) -> bool:
    path = local_path(str(pin.location))
    return path is not None and (copy.of(path).is_dir() or path.is_dir())


def _record(project: Project, file: str, is_lock: bool, context: BuildContext) -> ProjectRecord:
    record: ProjectRecord = {"file": file, "locked": is_lock}
    if project.top and (commit := project.commit or git.find_commit(project.top, "HEAD")):
        record["commit"] = commit
        record["modified"] = not project.commit and is_modified(project, context)
    return record


def with_changes(
    packages: Packages,
    spec: EnvironmentSpec,
    additions: Sequence[str],
    local: Sequence[Path],
    target: Platform,
    context: BuildContext,
    renew: bool,
) -> Packages:
    """With the bumps of `spec`, the requirements `additions` and the wheels `local`."""
    if named := packages.own.intersection(map(name_of, spec.bumps)):
        raise InputError(f"{min(named)} is the project's own package. To move it, use rev.")
    additions = [*additions, *map(wheels.requirement, local)]
    resolver = resolver_for(packages, spec, target, context)
    before, rules = resolver.pins, packages.rules
    if not (spec.bumps or additions or any(not pin.hashes for pin in before.values())):
        return packages

    def resolve() -> list[Pin]:
        context.say(f"Locking {spec.label}.")
        return bumped(resolver, spec.bumps, additions)

    asked = spec.bumps, additions, rules.limits, rules.overrides, rules.strategy, target
    addresses = [
        without_credentials(e) for e in (spec.index or "", *(i.address for i in rules.indexes))
    ]
    # What asks for the newest release means today's.
    renew |= not context.offline and any("==" not in each for each in spec.bumps)
    key = sorted(map(repr, before.values())), asked, addresses
    after = {pin.name: pin for pin in _kept(key, resolve, context, renew)}
    after |= {pin.name: pin for pin in map(pin_of, local)}
    own = {name: packages.pins[name] for name in packages.own - after.keys()}
    if spec.index:
        rules = replace(rules, indexes=(Index(spec.index), *rules.indexes))
    return replace(packages, pins=after | own, rules=rules)


def resolver_for(
    packages: Packages, spec: EnvironmentSpec, target: Platform, context: BuildContext
) -> Resolver:
    """The project's own packages are left out, since their pins are to give way."""
    others = {name: pin for name, pin in packages.pins.items() if name not in packages.own}
    limits = tuple(each for each in packages.rules.limits if name_of(each) not in packages.own)
    rules = replace(packages.rules, limits=limits)
    return Resolver(others, rules, spec.index, target, context, spec.label)


def _kept(
    key: object, resolve: Callable[[], list[Pin]], context: BuildContext, renew: bool
) -> list[Pin]:
    """Resolved once, so that it means the same packages tomorrow and in every arm."""
    path = context.folder("locks") / f"{fingerprint(key)}.json"
    with context.exclusive(path.stem):
        if path.exists() and not renew:
            rows = json.loads(path.read_text())
            return [
                Pin(name, version, tuple(hashes), *rest) for name, version, hashes, *rest in rows
            ]
        pins = resolve()
        places = [pin.location for pin in pins if pin.location]
        if all(each == without_credentials(each) or "//git@" in each for each in places):
            with atomic_path(path) as partial:
                partial.write_text(json.dumps(list(map(astuple, pins))))
        return pins
