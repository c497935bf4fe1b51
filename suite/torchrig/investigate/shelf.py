"""Build a bisection's environments within a budget of disk. Only its own are ever removed."""

import json
from collections.abc import Sequence
from pathlib import Path

from torchrig.environments.building import build_all, choose_engine, lock_all
from torchrig.environments.cleaning import clean_up
from torchrig.environments.recipes import Recipe
from torchrig.environments.workshop import Workshop, gigabytes_for
from torchrig.errors import InputError
from torchrig.results.files import write_whole


class OverBudgetError(InputError):
    """No fault of the environment that was to be built."""


class Shelf:
    """`record` holds the bytes of what it has built, by label, for a resumed bisection."""

    def __init__(
        self, recipes: Sequence[Recipe], workshop: Workshop, budget: float, record: Path
    ) -> None:
        self._recipes = {recipe.label: recipe for recipe in recipes}
        self._workshop, self._budget, self._record = workshop, budget, record
        self._sizes: dict[str, int] = json.loads(record.read_text()) if record.exists() else {}

    def stock(self, wanted: Sequence[Recipe]) -> None:
        workshop = self._workshop
        locked = [recipe for recipe in wanted if recipe.locked]
        locks = lock_all(locked, workshop, choose_engine(wanted, workshop))
        for recipe, lock in zip(locked, locks, strict=True):
            if lock and not self._size(recipe):
                self._sizes.pop(recipe.label, None)
                self._make_room(gigabytes_for(lock.text) * 10**9, wanted)
                build_all([recipe], workshop)
                self._sizes[recipe.label] = self._size(recipe)
                self._save()

    def _size(self, recipe: Recipe) -> int:
        return sum(item.size for item in clean_up([recipe], self._workshop, dry_run=True))

    def _make_room(self, needed: int, wanted: Sequence[Recipe]) -> None:
        spare = [label for label in self._sizes if self._recipes[label] not in wanted]
        while (total := sum(self._sizes.values()) + needed) > self._budget:
            if not spare:
                raise OverBudgetError(
                    f"A probe needs {total / 1e9:.1f} GB, and --disk allows "
                    f"{self._budget / 1e9:g} GB. Raise it, and add --resume."
                )
            label = spare.pop(0)
            self._workshop.say(f"Removing {label}, to stay within --disk.")
            clean_up([self._recipes[label]], self._workshop, dry_run=False)
            del self._sizes[label]
            self._save()

    def _save(self) -> None:
        write_whole(json.dumps(self._sizes), self._record)
