"""The one scheduler: round after round, until every case has left or the budget is spent."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import chain
from random import Random
from typing import Protocol

from torchrig.environments.workers import WorkerLost
from torchrig.measure.drivers.visit import Notes, RoundContext
from torchrig.measure.extra_children import extra_children
from torchrig.measure.forecast import Forecast
from torchrig.measure.journal import Journal
from torchrig.measure.lane_visits import LaneVisitor, is_step
from torchrig.measure.lanes import layout_for
from torchrig.measure.load import MachineLoad
from torchrig.measure.neighbours import suspicion
from torchrig.measure.pool import Sitting, WorkerPool
from torchrig.measure.run_state import CaseRecord, Entry, RunState
from torchrig.protocol import Lane
from torchrig.results.document import State

RETRIES = 2  # of one round, after an interpreter or a container has gone
_MOST_AHEAD = 64  # rounds whose interpreters may start early
_LONG_SHARE = 1 / 8  # of a lane's work; such a case starts early, or the other lanes would wait


class Progress(Notes, Protocol):
    """Called only between a lane's cases."""

    def round(self, number: int, cases: int, seconds_left: float) -> None: ...

    def case(self, case_id: str, seconds_left: float) -> None: ...

    def measured(self, entry: Entry, run_state: RunState) -> None: ...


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
        on_cpus = all(probe["target"] == "cpu" for probe in pool.probes.values())
        self._times_cpus = on_cpus and self._plan.settings.timed
        self._layout = layout_for(self._plan, pool.probes)
        self._cores = {name: self._cores_for(record) for name, record in run_state.cases.items()}
        counts = {cores: len(self._layout.lanes(cores)) or 1 for cores in set(self._cores.values())}
        self._forecast = Forecast(run_state, {k: counts[v] for k, v in self._cores.items()})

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
        begun = self._clock()
        self._forecast.begin_round(number)
        self._progress.round(number, len(records), self._seconds_left(begun, starting=True))
        shuffled = Random(f"{self._plan.settings.seed}/{number}").sample(records, len(records))
        next_look = next(look.rounds for look in self._plan.rule.looks if look.rounds >= number)
        allocators = sorted(set(map(self._allocator_for, records)), reverse=True)
        later = range(number, min(next_look, number + _MOST_AHEAD) + 1)
        sittings = [Sitting(each, allocator) for each in later for allocator in allocators]
        extra = self._extra_children(records)
        load = MachineLoad(self._pool, self._clock)
        for index, sitting in enumerate(sittings[: len(allocators)]):
            if index and self._clock() >= self._deadline:
                break
            workers = self._pool.workers(sitting, upcoming=sittings[index + 1 :])
            context = RoundContext(
                self._pool, workers, number, self._plan, self._progress, len(records), extra
            )
            machine = LaneVisitor(context, self._clock)
            due = [each for each in shuffled if self._allocator_for(each) == sitting.allocator]
            machine.preload(due)
            with load.watching(workers):
                self._visit_all(machine, due)
            self._pool.dismiss(sitting)
        self._journal.add_round(summary := load.summary(number))
        if number > 1:  # the first round may have had the probe's interpreters
            self._forecast.starting_seconds = self._clock() - begun - summary["seconds"]

    def _visit_all(self, machine: LaneVisitor, records: list[CaseRecord]) -> None:
        """In lanes, the narrowest first, and then those that need the whole machine."""
        done, suspicions = records[0].done, dict[str, str]()
        for cores in sorted({self._cores[record.case.id] for record in records}):
            alike = [r for r in records if self._cores[r.case.id] == cores and not r.needs_machine]
            if len(lanes := self._layout.lanes(cores)[: len(alike)]) > 1:
                suspicions |= self._side_by_side(machine, lanes, alike)
        # A suspect has begun, so it is finished even past the budget.
        suspects = [record for record in records if record.case.id in suspicions]
        others = [r for r in records if r.done == done and r.case.id not in suspicions]
        for record in chain(suspects, self._in_time(others)):
            entry = machine.visit(record, self._run_state.open_arms(record))
            if (earlier := suspicions.get(record.case.id)) and not suspicion(record, entry):
                entry["alone"] = earlier
            self._enter(entry)

    def _side_by_side(
        self, machine: LaneVisitor, lanes: list[Lane], records: list[CaseRecord]
    ) -> dict[str, str]:
        """Returns, by case, what a neighbour may have caused. Those cases are not entered."""
        long = _LONG_SHARE * sum(record.seconds for record in records) / len(lanes)
        waiting = self._in_time(sorted(records, key=lambda record: -max(long, record.seconds)))
        busy: dict[Future[Entry], LaneVisitor] = {}
        suspicions = {}

        def begin(visitor: LaneVisitor) -> None:
            if record := next(waiting, None):
                arms = self._run_state.open_arms(record)
                busy[threads.submit(visitor.visit, record, arms)] = visitor

        # The lanes are left first, which frees any thread that still waits for one.
        with ThreadPoolExecutor(len(lanes)) as threads, machine.divided(lanes) as visitors:
            for visitor in visitors:
                begin(visitor)
            while busy:
                for future in wait(busy, return_when=FIRST_COMPLETED).done:
                    entry, visitor = future.result(), busy.pop(future)
                    if found := suspicion(self._run_state.cases[entry["case"]], entry):
                        suspicions[entry["case"]] = found
                    else:
                        self._enter(entry)
                    begin(visitor)
        return suspicions

    def _in_time(self, records: Sequence[CaseRecord]) -> Iterator[CaseRecord]:
        for record in records:
            if (now := self._clock()) >= self._deadline:
                return
            self._progress.case(record.case.id, self._seconds_left(now))
            yield record

    def _enter(self, entry: Entry) -> None:
        self._journal.add_entry(entry)
        self._forecast.enter(entry)
        self._progress.measured(entry, self._run_state)

    def _seconds_left(self, now: float, starting: bool = False) -> float:
        expected = self._forecast.seconds + starting * self._forecast.starting_seconds
        return min(expected, self._deadline - now)

    def _cores_for(self, record: CaseRecord) -> float:
        """Those that its lane must have. An arm on a GPU is not kept to any."""
        if record.case.is_launched:
            return math.inf
        arms = [a for a in self._plan.arms if self._pool.probes[a.environment]["target"] != "cuda"]
        asked = [record.in_arm(arm).axes["threads"] for arm in arms]
        return max((each if isinstance(each, int) else math.inf for each in asked), default=0)

    def _allocator_for(self, record: CaseRecord) -> str:
        return record.case.allocator if self._times_cpus else "stock"

    def _extra_children(self, records: list[CaseRecord]) -> Counter[str]:
        steps = [each for each in records if is_step(each.case) and each.turns == "block"]
        lanes = len(self._layout.lanes(1)) or 1
        return extra_children(self._plan, steps if self._times_cpus else [], lanes)
