"""One lane in one round, or the whole machine: it visits one case after another."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from torchrig.measure.drivers.calls import calls_of
from torchrig.measure.drivers.checks import check_case
from torchrig.measure.drivers.conformance import visit_conformance
from torchrig.measure.drivers.generation import visit_generation
from torchrig.measure.drivers.programs import visit_program
from torchrig.measure.drivers.pytests import visit_test
from torchrig.measure.drivers.steps import measure_case
from torchrig.measure.drivers.visit import RoundContext
from torchrig.measure.neighbours import suspicion
from torchrig.measure.pool import ask_all
from torchrig.measure.run_state import CaseRecord, Entry, Outcome, after_others
from torchrig.plan.cases import Case
from torchrig.plan.planning import Arm
from torchrig.plan.preloads import known_imports
from torchrig.plan.suites import repository_of
from torchrig.protocol import Lane, Preload
from torchrig.results.document import CONFORMANCE

Modules = dict[str, set[str]]  # by environment

_DRIVERS = {
    "program": visit_program,
    "test": visit_test,
    "generation": visit_generation,
    CONFORMANCE: visit_conformance,
}


def is_step(case: Case) -> bool:
    return case.kind not in _DRIVERS


def _leave_out(context: RoundContext, record: CaseRecord, arms: Sequence[Arm]) -> Entry:
    reason = context.pool.unfetched[str(repository_of(record.case))]
    outcomes = {arm.label: Outcome(status="missing", reason=reason) for arm in arms}
    return {"case": record.case.id, "round": context.number, "turns": "block", "arms": outcomes}


class LaneVisitor:
    """It only reads the run's state, so each can have a thread of its own."""

    def __init__(
        self, context: RoundContext, clock: Callable[[], float], loaded: Modules | None = None
    ) -> None:
        self._context, self._clock = context, clock
        self._loaded = {label: set((loaded or {}).get(label, ())) for label in context.workers}
        self._hears_calls = context.number == 1 and context.plan.notes_calls
        self._wanted: Modules = {label: set() for label in context.workers}

    def preload(self, records: Iterable[CaseRecord]) -> None:
        """Have each parent import what these cases' children would import for themselves."""
        for record in records:
            for arm in self._context.plan.arms:
                self._wanted[arm.environment] |= record.arms[arm.label].loaded
                self._wanted[arm.environment].update(known_imports(record.in_arm(arm)))
        self._load_wanted()

    def _load_wanted(self) -> None:
        needed = {label: each - self._loaded[label] for label, each in self._wanted.items()}
        ask_all(self._context.workers, {k: Preload(sorted(v)) for k, v in needed.items() if v})
        for label, modules in needed.items():
            self._loaded[label] |= modules

    def visit(self, record: CaseRecord, arms: Sequence[Arm]) -> Entry:
        context, begun = self._context, self._clock()
        self._load_wanted()
        usual = measure_case if context.settings.timed else check_case
        driver = _DRIVERS.get(record.case.kind, usual)
        is_unfetched = repository_of(record.case) in context.pool.unfetched
        entry = (_leave_out if is_unfetched else driver)(context, record, arms)
        if self._hears_calls and record.case.kind != CONFORMANCE and not is_unfetched:
            entry["arms"][arms[0].label]["calls"] = calls_of(context, record, arms[0])
        context.pool.require_devices(context.workers)  # before the journal can blame the case
        entry["seconds"] = round(self._clock() - begun, 3)
        for arm in arms:
            outcome = entry["arms"][arm.label]
            self._wanted[arm.environment].update(outcome.get("loaded", ()))
            if "retried" in outcome:
                entry["alone"] = after_others(arm.label, outcome["retried"])
        if context.lane:
            entry["lane"] = context.lane
            if context.number == 1 and suspicion(record, entry):
                context.forget_compiled(record, arms)
        return entry

    @contextmanager
    def divided(self, lanes: list[Lane]) -> Iterator[list["LaneVisitor"]]:
        whole = self._context
        with whole.pool.divided(whole.workers, lanes) as parts:
            yield [
                LaneVisitor(
                    replace(whole, workers=workers, lane=lane, lane_number=number, sharing=set()),
                    self._clock,
                    self._loaded,
                )
                for number, (lane, workers) in enumerate(zip(lanes, parts, strict=True))
            ]
