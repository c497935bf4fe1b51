"""The packages in which two environments differ."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from torchrig.environments.context import BuildContext
from torchrig.environments.locks import packages_for
from torchrig.environments.pins import Pin
from torchrig.environments.projects.bumps import follows_torch
from torchrig.environments.projects.locking import Packages
from torchrig.environments.runtimes.table import choose_runtime
from torchrig.environments.specs import EnvironmentSpec


class Move(NamedTuple):
    """A version is None where the package is not installed."""

    name: str
    before: str | None
    after: str | None

    def __str__(self) -> str:
        if self.before and self.after:
            return f"{self.name} {self.before} → {self.after}"
        return f"{self.name} {self.before or self.after} {'removed' if self.before else 'added'}"


def platform_for(spec: EnvironmentSpec, context: BuildContext) -> str | None:
    return choose_runtime([spec], replace(context, tells_runtime=False)).platform(spec)


def packages_in(spec: EnvironmentSpec, context: BuildContext) -> Packages:
    return packages_for(spec, context, platform_for(spec, context))


def moves(before: Mapping[str, Pin], after: Mapping[str, Pin]) -> list[Move]:
    """Of releases from an index. torch comes first, and what follows it last."""
    old, new = ({k: p.version for k, p in e.items() if not p.location} for e in (before, after))
    local = {name for each in (before, after) for name, pin in each.items() if pin.location}
    names = sorted(
        {*old, *new} - local, key=lambda name: (name != "torch", follows_torch(name), name)
    )
    return [Move(k, old.get(k), new.get(k)) for k in names if old.get(k) != new.get(k)]
