"""Build a bisection's environments within a budget of disk. Only its own are ever removed."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from torchrig.environments.building import build_all, lock_all
from torchrig.environments.cleaning import clean_up
from torchrig.environments.context import BuildContext, gigabytes_for
from torchrig.environments.locks import Lock
from torchrig.environments.pins import is_large
from torchrig.environments.specs import EnvironmentSpec
from torchrig.errors import InputError
from torchrig.results.files import write_whole

_LAYER_BYTES = 200e6  # what one adds to another with the same torch


class OverBudgetError(InputError):
    """No fault of the environment that was to be built."""


class DiskBudget:
    """`record` holds the bytes of what it has built, by label, for a resumed bisection.

    Environments with the same torch share most of their files, which are counted once.
    """

    def __init__(self, context: BuildContext, budget: float, record: Path) -> None:
        self.context, self._budget, self._record = context, budget, record
        self._sizes: dict[str, int] = json.loads(record.read_text()) if record.exists() else {}
        self._specs: dict[str, EnvironmentSpec] = {}
        self._locks: dict[str, Lock | None] = {}
        self._found: set[str] = set()  # the labels of those that it did not have to build

    def know(self, specs: Sequence[EnvironmentSpec]) -> None:
        self._specs |= {spec.label: spec for spec in specs}

    def stock(self, wanted: Sequence[EnvironmentSpec]) -> None:
        locks = {spec.label: self._lock(spec.label) for spec in wanted}
        for spec in wanted:
            if not (lock := locks[spec.label]) or spec.label in self._found:
                continue
            if self._size(spec):
                self._found |= {spec.label} - self._sizes.keys()
                continue
            self._sizes.pop(spec.label, None)
            self._make_room({spec.label: gigabytes_for(lock.text) * 10**9}, locks.values())
            build_all([spec], self.context)
            self._sizes[spec.label] = self._size(spec)
            self._save()

    def _lock(self, label: str) -> Lock | None:
        if label not in self._locks:
            (self._locks[label],) = lock_all([self._specs[label]], self.context)
        return self._locks[label]

    def _size(self, spec: EnvironmentSpec) -> int:
        return sum(item.size for item in clean_up([spec], self.context, dry_run=True))

    def _shared(self, label: str) -> str:
        """One of a later stage is not known until a resumed bisection has come that far."""
        lock = self._lock(label) if label in self._specs else None
        return lock.only(is_large).text if lock else label

    def _total(self, sizes: Mapping[str, float]) -> float:
        total, counted = 0.0, set(map(self._shared, self._found))
        for label, size in sorted(sizes.items(), key=lambda each: -each[1]):
            total += min(size, _LAYER_BYTES) if self._shared(label) in counted else size
            counted.add(self._shared(label))
        return total

    def _make_room(self, needed: Mapping[str, float], wanted: Iterable[Lock | None]) -> None:
        """Two labels may mean one environment, so they are told apart by their locks."""
        kept = {lock.text for lock in wanted if lock}
        locks = {label: self._lock(label) for label in self._sizes if label in self._specs}
        spare = [label for label, lock in locks.items() if lock and lock.text not in kept]
        while (total := self._total({**self._sizes, **needed})) > self._budget:
            if not spare:
                raise OverBudgetError(
                    f"A probe needs {total / 1e9:.1f} GB, and --disk allows "
                    f"{self._budget / 1e9:g} GB. Raise it, and add --resume."
                )
            label = spare.pop(0)
            self.context.say(f"Removing {label}, to stay within --disk.")
            clean_up([self._specs[label]], self.context, dry_run=False)
            del self._sizes[label]
            self._save()

    def _save(self) -> None:
        write_whole(json.dumps(self._sizes), self._record)
