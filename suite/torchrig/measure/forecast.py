"""How long a run still has to go, from what its cases and rounds have cost so far."""

import math
from collections.abc import Mapping

from torchrig.measure.run_state import CaseRecord, Entry, RunState
from torchrig.plan.estimate import LATER_ROUNDS_COST, first_round_seconds, later_round_seconds
from torchrig.stats.verdicts import FIRST_LOOK, likely_last_round

_STARTING_SECONDS = 4  # of a round's interpreters, until that has been seen


class Forecast:
    """`lanes` has, by case, how many like it are measured at once."""

    def __init__(self, run_state: RunState, lanes: Mapping[str, int]) -> None:
        self._run_state, self._plan, self._lanes = run_state, run_state.plan, lanes
        self._due: dict[str, float] = {}  # in this round
        self._due_seconds = self._later_seconds = 0.0
        self._unseen = False
        self.starting_seconds: float = _STARTING_SECONDS

    @property
    def seconds(self) -> float:
        """Infinite while a program has yet to show how long it takes."""
        return math.inf if self._unseen else max(0, self._due_seconds) + self._later_seconds

    def begin_round(self, number: int) -> None:
        self._due, self._later_seconds, last_of_all = {}, 0, number
        self._unseen = number == 1 and any(case.is_launched for case in self._plan.cases)
        for name, record in self._run_state.cases.items():
            if not self._run_state.open_arms(record):
                continue
            usual, last = self._usual_seconds(record), max(number, self._last_round(record))
            if record.done < number:
                first = first_round_seconds(self._plan, record.case) if number == 1 else usual
                self._due[name] = first / self._lanes[name]
            dearer = max(0, last - FIRST_LOOK) * (number <= FIRST_LOOK) * (LATER_ROUNDS_COST - 1)
            dearer *= record.case.kind not in ("program", "generation")  # they get no more turns
            self._later_seconds += usual * (last - number + dearer) / self._lanes[name]
            last_of_all = max(last_of_all, last)
        self._due_seconds = sum(self._due.values())
        self._later_seconds += self.starting_seconds * (last_of_all - number)

    def enter(self, entry: Entry) -> None:
        self._due_seconds -= self._due.pop(entry["case"], 0)

    def _usual_seconds(self, record: CaseRecord) -> float:
        if record.done == 1 and record.case.is_launched:
            return sum(arm.step_ns or 0 for arm in record.arms.values()) / 1e9
        return record.seconds if record.done > 1 else later_round_seconds(self._plan, record.case)

    def _last_round(self, record: CaseRecord) -> int:
        arms = [arm for arm in record.arms.values() if arm.noise and not arm.settled]
        series = [[each.observation for each in arm.noise] for arm in arms] or [[]]
        return max(likely_last_round(each, self._plan.rule) for each in series)
