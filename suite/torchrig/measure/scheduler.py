"""The one scheduler: round after round, until every case has left or the budget is spent."""

import math
import time
from collections.abc import Callable, Sequence
from random import Random
from typing import Protocol

from torchrig.environments.workers import WorkerLost
from torchrig.measure.drivers.checks import check_case
from torchrig.measure.drivers.steps import measure_case
from torchrig.measure.drivers.visit import RoundContext
from torchrig.measure.journal import Journal
from torchrig.measure.pool import WorkerPool, Workers, ask_all
from torchrig.measure.run_state import CaseRecord, Entry, RunState
from torchrig.protocol import Preload, Usage
from torchrig.results.document import RunRound, State

RETRIES = 2  # of one round, after an interpreter or a container has gone


class Progress(Protocol):
    """Called only between cases, so that drawing never competes with a block."""

    def round(self, number: int, cases: int) -> None: ...

    def case(self, case_id: str) -> None: ...

    def measured(self, entry: Entry) -> None: ...

    def note(self, text: str) -> None: ...


class Scheduler:
    def __init__(
        self,
        run_state: RunState,
        pool: WorkerPool,
        journal: Journal,
        progress: Progress,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._run_state, self._pool, self._journal = run_state, pool, journal
        self._plan, self._progress, self._clock = run_state.plan, progress, clock
        self._deadline = clock() + (self._plan.settings.budget or math.inf)

    def run(self) -> State:
        losses = 0
        while True:
            number, records = self._run_state.due()
            if not records:
                return "complete"
            if self._clock() >= self._deadline:
                return "out_of_budget"
            try:
                self._round(number, records)
                losses = 0
            except WorkerLost as error:
                losses += 1
                if losses > RETRIES:
                    raise
                self._progress.note(f"{error}\nTrying the rest of round {number} again.")
                self._pool.restart()

    def _round(self, number: int, records: list[CaseRecord]) -> None:
        settings = self._plan.settings
        self._progress.round(number, len(records))
        next_look = next(look.rounds for look in self._plan.rule.looks if look.rounds >= number)
        workers = self._pool.workers(number, last=next_look)
        context = RoundContext(self._pool, workers, number, self._plan)
        loaded: dict[str, set[str]] = {label: set() for label in workers}
        self._preload(workers, records, loaded)
        previous: list[CaseRecord] = []
        started, others_before = self._clock(), _others_cpu_seconds(workers)
        other_runs = self._pool.other_runs()
        for record in Random(f"{settings.seed}/{number}").sample(records, len(records)):
            if (begun := self._clock()) >= self._deadline:
                break
            self._preload(workers, previous, loaded)
            self._progress.case(record.case.id)
            driver = measure_case if settings.timed else check_case
            entry = driver(context, record, self._run_state.open_arms(record))
            self._pool.require_devices(workers)  # before the journal can blame the case
            entry["seconds"] = round(self._clock() - begun, 3)
            self._journal.add_entry(entry)
            self._progress.measured(entry)
            previous = [record]
        seconds, others_after = self._clock() - started, _others_cpu_seconds(workers)
        other_cpu = None
        if others_before is not None and others_after is not None and seconds > 0:
            other_cpu = round(max(0.0, others_after - others_before) / seconds, 2)
        summary: RunRound = {"round": number, "seconds": seconds, "other_cpu": other_cpu}
        if other_runs := max(other_runs, self._pool.other_runs()):
            summary["other_runs"] = other_runs
        self._journal.add_round(summary)
        self._pool.dismiss(number)

    def _preload(
        self, workers: Workers, records: Sequence[CaseRecord], loaded: dict[str, set[str]]
    ) -> None:
        """Have each parent import what these cases' children had to import for themselves."""
        needed: dict[str, set[str]] = {label: set() for label in workers}
        for record in records:
            for arm in self._plan.arms:
                needed[arm.environment] |= record.arms[arm.label].loaded - loaded[arm.environment]
        ask_all(workers, {k: Preload(sorted(v)) for k, v in needed.items() if v})
        for label, modules in needed.items():
            loaded[label] |= modules


def _others_cpu_seconds(workers: Workers) -> float | None:
    """A counter of the machine's CPU time less ours. Only its differences mean anything."""
    usage = list(ask_all(workers, {label: Usage() for label in workers}).values())
    if (machine := usage[0]["machine"]) is None:
        return None
    return machine - sum(each["own"] for each in usage) - time.process_time()
