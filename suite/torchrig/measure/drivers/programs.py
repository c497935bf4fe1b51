"""A program in one round: each arm runs it once, in shuffled order, and that is an observation."""

from collections.abc import Sequence
from random import Random
from statistics import median
from typing import cast

from torchrig.errors import InputError
from torchrig.measure.drivers.program_checks import ProgramChecker, ProgramRunner
from torchrig.measure.drivers.visit import RoundContext
from torchrig.measure.run_state import CaseRecord, Entry, Outcome
from torchrig.metrics.every_round import CPU_TIME, printed_metric
from torchrig.metrics.peak_memory import PEAK_HOST_MEMORY
from torchrig.plan.planning import Arm
from torchrig.protocol import Ran


def visit_program(context: RoundContext, record: CaseRecord, arms: Sequence[Arm]) -> Entry:
    """The first round begins with runs that are not timed, which also fill the caches."""
    runner, timed = ProgramRunner(context, record), context.settings.timed
    outcomes = {arm.label: Outcome(status="ok") for arm in arms}
    if context.number == 1:
        checker = ProgramChecker(runner, arms)
        if timed and checker.firsts:
            if all(lacking := [_lacking(each) for each in checker.firsts.values()]):
                raise InputError(f"{record.case.id} prints no value above 0 for {lacking[0]}.")
            context.progress.expected(record.case.id, *_expected(context, checker.firsts))
        outcomes = checker.outcomes()
    order = Random(f"{context.settings.seed}/{context.number}/{record.case.id}")
    for arm in order.sample(arms, len(arms)) if timed else ():
        if outcomes[arm.label]["status"] == "ok":
            outcomes[arm.label] = _timed(runner, arm, outcomes[arm.label])
    return {"case": record.case.id, "round": context.number, "turns": "block", "arms": outcomes}


def _expected(context: RoundContext, firsts: dict[str, Ran]) -> tuple[float, list[int]]:
    """The seconds of a round, and the fewest and the most rounds that are usual."""
    looks = [look.rounds for look in context.plan.rule.looks[:3]]
    seconds = sum(each["ns"] for each in firsts.values()) / 1e9
    return seconds * (1 + context.settings.profiled), [looks[0], looks[-1]]


def _timed(runner: ProgramRunner, arm: Arm, outcome: Outcome) -> Outcome:
    ran = runner.run(arm, "time")
    if ran["status"] != "ok":
        return cast(Outcome, ran)
    if lacking := _lacking(ran):
        return Outcome(status="failed", reason=f"it printed no value above 0 for {lacking}")
    outcome["round"] = {"round": runner.context.number, "steps": 1, "blocks_ns": [ran["ns"]]}
    printed = {name: median(values) for name, values in _printed(ran).items()}
    outcome["cost_samples"] = {CPU_TIME.name: ran["cpu_ns"], **printed}
    # A run too short for a look must still fill its place, or later samples would not pair up.
    outcome["peaks"] = {PEAK_HOST_MEMORY.name: ran["peak"] or 0} if runner.sees_memory else {}
    if runner.context.settings.profiled:
        ran = runner.run(arm, "profile")
        if ran["status"] != "ok":
            return cast(Outcome, ran)
        outcome["profiles"] = [ran["profile"]]
    return outcome


def _printed(ran: Ran) -> dict[str, list[float]]:
    """The usable values of each rate and time, from all processes."""
    return {
        name: [v for curve in curves.values() for v in curve["values"] if 1e-20 < v < 1e20]
        for name, curves in ran["series"].items()
        if printed_metric(name)
    }


def _lacking(ran: Ran) -> str | None:
    return next((name.partition(":")[2] for name, seen in _printed(ran).items() if not seen), None)
