"""Move some packages of a lock, and with them only what must move."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchrig.environments import releases
from torchrig.environments.context import BuildContext
from torchrig.environments.pins import COMPANIONS, Index, Pin, Platform, origin_of
from torchrig.environments.projects.compiling import ConflictError, Resolved, compiled
from torchrig.environments.projects.requirement_files import is_exact
from torchrig.environments.projects.settings import Rules
from torchrig.environments.temporary import temporary_folder

# Each release of these is made for one of torch, so the project's range for them gives way too.
WITH_TORCH = ("torchvision", "torchaudio", "torchcodec", "torchtext")


@dataclass(frozen=True)
class Resolver:
    """Each package stays with the index that it is locked from.

    `index` is that of the key, which comes before all others for what is asked for by name.
    """

    pins: Mapping[str, Pin]
    rules: Rules
    index: str | None
    target: Platform
    context: BuildContext
    label: str

    def __call__(
        self,
        wanted: Sequence[str],
        *flags: str,
        free: Iterable[str] = (),
        limits: Iterable[str] = (),
    ) -> Resolved:
        """Those that are `free` have no preferred release. `limits` bind only what is needed."""
        free = {*free}
        indexes = self._indexes()
        with temporary_folder() as folder:
            (folder / "pyproject.toml").write_text(self._project(wanted, indexes, free), "utf-8")
            (folder / "limits.txt").write_text("\n".join(limits))
            preferred = [p for p in self.pins.values() if p.name not in free and not p.location]
            arguments = ["pyproject.toml", "--constraints", "limits.txt", *flags]
            arguments += ["--index-strategy", self.rules.strategy] if self.rules.strategy else []
            doing = f"lock {self.label}"
            return compiled(doing, arguments, folder, indexes, self.target, self.context, preferred)

    def _indexes(self) -> list[Index]:
        origins = sorted({pin.origin for pin in self.pins.values() if pin.origin})
        found = [Index(self.index)] if self.index else []
        found += [*self.rules.indexes, *map(self.rules.index_at, origins)]
        distinct = (each for each in dict.fromkeys(found) if origin_of(each.address))
        return [each._replace(name=each.name or f"index-{k}") for k, each in enumerate(distinct)]

    def _project(self, wanted: Sequence[str], indexes: Sequence[Index], free: set[str]) -> str:
        """Only a pyproject.toml can tie a package to an index."""
        names = {origin_of(each.address): each.name for each in reversed(indexes)}
        sources = {
            name: {"index": names[pin.origin]}
            for name in map(name_of, wanted)
            if (pin := self.pins.get(name)) and pin.origin
            if self.rules.index_at(pin.origin).explicit
            if not (self.index and (name in free or ("torch" in free and follows_torch(name))))
        }
        listed = [
            {"name": each.name, "url": each.address, "format": "flat" if each.flat else "simple"}
            | {"explicit": each.explicit, "default": each.default}
            for each in indexes
        ]
        overrides = [each for each in self.rules.overrides if name_of(each) not in free]
        return (
            f'[project]\nname = "the-project"\nversion = "0"\n'
            f"dependencies = {_toml(list(wanted))}\n"
            f"[tool.uv]\nsources = {_toml(sources)}\nindex = {_toml(listed)}\n"
            f"override-dependencies = {_toml(overrides)}\n"
        )


def name_of(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def follows_torch(name: str) -> bool:
    return name in WITH_TORCH or bool(COMPANIONS.fullmatch(name))


def bumped(resolve: Resolver, bumps: Sequence[str], additions: Sequence[str]) -> list[Pin]:
    """A bump takes the newest release that it allows. An addition keeps one that satisfies it."""
    pins = resolve.pins
    asked = {name_of(each) for each in (*bumps, *additions)}
    free = {*map(name_of, bumps)} | {name for name in asked if name in pins and pins[name].location}
    needed_by = _needed_by(resolve) if asked & pins.keys() else {}
    # One release's CUDA libraries must not stay beside those of the next.
    roots = [
        f"{name} @ {pin.location}" if pin.location else name
        for name, pin in pins.items()
        if name not in asked and not (COMPANIONS.fullmatch(name) and needed_by.get(name))
    ]
    limits = [each for each in resolve.rules.limits if _still_holds(Requirement(each), asked)]
    newest = {pin.name: pin for pin in resolve(bumps, "--no-deps", free=free).pins} if bumps else {}
    limits += _directions(pins, newest, needed_by, asked)
    exact = [f"{name}=={pin.version}" for name, pin in newest.items()]
    onward = [f"{name}>{pins[name].version.partition('+')[0]}" for name in newest if name in pins]
    attempts = [[*exact, *_made_for(newest, asked)], exact]
    attempts += [] if all(is_exact(Requirement(each)) for each in bumps) else [onward]
    errors = []
    for attempt in map(list, dict.fromkeys(map(tuple, attempts))):
        try:
            return _least_moved(resolve, [*bumps, *additions, *roots], free, [*limits, *attempt])
        except ConflictError as error:
            errors += [error] if attempt == exact else []
    raise errors[0]


def _needed_by(resolve: Resolver) -> dict[str, set[str]]:
    """Which of its packages require each one, as the lock is now."""
    pins = resolve.pins
    exact = {
        name: f"{name} @ {pin.location}" if pin.location else f"{name}=={pin.version}"
        for name, pin in pins.items()
    }
    try:
        found = resolve(list(exact.values())).needed_by
    except ConflictError:  # the bump may be what mends it
        found = {name: {"torch"} for name in pins if COMPANIONS.fullmatch(name)}
    return {name: others & pins.keys() for name, others in found.items()}


def _still_holds(limit: Requirement, asked: set[str]) -> bool:
    name = canonicalize_name(limit.name)
    gives_way = name in asked or is_exact(limit) or ("torch" in asked and follows_torch(name))
    return not gives_way and not limit.url


def _directions(
    pins: Mapping[str, Pin],
    newest: Mapping[str, Pin],
    needed_by: Mapping[str, set[str]],
    asked: set[str],
) -> list[str]:
    """What requires a package moves the same way as it does. A release from before its limit was
    written would also satisfy the resolver, and not work."""
    signs: dict[str, set[str]] = {}
    for name in newest.keys() & pins.keys():
        is_back = Version(newest[name].version) < Version(pins[name].version or "0")
        for other in needed_by.get(name, set()) - asked:
            signs.setdefault(other, set()).add("<=" if is_back else ">=")
    return [
        f"{name}{min(sign)}{Version(pins[name].version).public}"
        for name, sign in sorted(signs.items())
        if len(sign) == 1 and not pins[name].location
    ]


def _made_for(newest: Mapping[str, Pin], asked: set[str]) -> list[str]:
    """torch's metadata does not say all that a release needs."""
    release = Version(newest["torch"].version).public if "torch" in newest else ""
    found = releases.requirements_for(release) if release in releases.KNOWN else ()
    return [each for each in found if name_of(each) not in asked]


def _least_moved(
    resolve: Resolver, wanted: list[str], free: set[str], limits: list[str]
) -> list[Pin]:
    """uv prefers the locked releases, but may leave one to take the newest of another."""
    pins = resolve.pins
    found = resolve(wanted, free=free, limits=limits).pins
    tried = set(free)
    while moved := [
        pin.name
        for pin in found
        if pin.name in pins.keys() - tried and not pin.location
        if pin.version != pins[pin.name].version and not COMPANIONS.fullmatch(pin.name)
    ]:
        tried.add(moved[0])
        held = [*limits, f"{moved[0]}=={pins[moved[0]].version}"]
        with suppress(ConflictError):
            found, limits = resolve(wanted, free=free, limits=held).pins, held
    return [_as_locked(pin, pins.get(pin.name), free) for pin in found]


def _as_locked(pin: Pin, old: Pin | None, free: set[str]) -> Pin:
    """One that has not moved keeps the hashes that the project trusts."""
    if old and old.location:
        return pin if pin.name in free else old
    if old and old.version == pin.version:
        return old if old.hashes else replace(old, hashes=pin.hashes)
    return pin


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
