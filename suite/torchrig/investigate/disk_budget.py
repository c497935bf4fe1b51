"""Build a bisection's environments within a budget of disk. Only its own are ever removed."""

import json
from collections.abc import Sequence
from pathlib import Path

from torchrig.environments.building import build_all, lock_all
from torchrig.environments.cleaning import clean_up
from torchrig.environments.context import BuildContext, gigabytes_for
from torchrig.environments.specs import EnvironmentSpec
from torchrig.errors import InputError
from torchrig.results.files import write_whole


class OverBudgetError(InputError):
    """No fault of the environment that was to be built."""


class DiskBudget:
    """`record` holds the bytes of what it has built, by label, for a resumed bisection."""

    def __init__(
        self, specs: Sequence[EnvironmentSpec], context: BuildContext, budget: float, record: Path
    ) -> None:
        self._specs = {spec.label: spec for spec in specs}
        self.context, self._budget, self._record = context, budget, record
        self._sizes: dict[str, int] = json.loads(record.read_text()) if record.exists() else {}

    def stock(self, wanted: Sequence[EnvironmentSpec]) -> None:
        context = self.context
        for spec, lock in zip(wanted, lock_all(wanted, context), strict=True):
            if lock and not self._size(spec):
                self._sizes.pop(spec.label, None)
                self._make_room(gigabytes_for(lock.text) * 10**9, wanted)
                build_all([spec], context)
                self._sizes[spec.label] = self._size(spec)
                self._save()

    def _size(self, spec: EnvironmentSpec) -> int:
        return sum(item.size for item in clean_up([spec], self.context, dry_run=True))

    def _make_room(self, needed: float, wanted: Sequence[EnvironmentSpec]) -> None:
        spare = [label for label in self._sizes if self._specs[label] not in wanted]
        while (total := sum(self._sizes.values()) + needed) > self._budget:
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
