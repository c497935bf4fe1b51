"""A step in one round: open its arms, let them take turns, take their samples, and close them."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from torchrig.measure.drivers import samples
from torchrig.measure.drivers.costs import CostTaker
from torchrig.measure.drivers.outputs import OutputChecker
from torchrig.measure.drivers.profiles import take_profiles
from torchrig.measure.drivers.turns import TurnTaker
from torchrig.measure.drivers.visit import RoundContext, Visit
from torchrig.measure.run_state import CaseRecord, Entry, Outcome, after_others
from torchrig.plan.planning import Arm
from torchrig.protocol import MAY_BE_INHERITED, Preload


def measure_case(context: RoundContext, record: CaseRecord, arms: Sequence[Arm]) -> Entry:
    turns = "round" if any(map(context.is_exclusive, arms)) else record.turns
    outcomes = _measure(visit := Visit(context, record, arms, turns))
    if inherited := _inherited(visit):
        record = replace(record, alone=inherited)
        outcomes = _measure(visit := Visit(context, record, arms, turns))
    endings = [each.get("sample_failure", each) for each in outcomes.values()]
    starved = any(each["status"] == "out_of_memory" for each in endings)
    if starved and turns == "block" and len(arms) > 1 and not context.lane:
        turns = "round"  # each may fit alone
        if context.number == 1:
            context.forget_compiled(record, arms)
        outcomes = _measure(Visit(context, record, arms, turns))
    if context.number == 1:  # afterwards, so that the first call found no cache of compiled code
        alive = [arm for arm in arms if outcomes[arm.label]["status"] == "ok"]
        for arm in alive:
            if loaded := outcomes[arm.label]["loaded"]:
                context.workers[arm.environment].ask(Preload(loaded))
        OutputChecker(context, record).compare(alive, outcomes)
    entry = Entry(case=record.case.id, round=context.number, turns=turns, arms=outcomes)
    if inherited and len(visit.alive(arms)) == len(arms):
        entry["alone"] = inherited
    return entry


def _inherited(visit: Visit) -> str | None:
    """A failure that an earlier case may have caused. The worker retries a failed opening."""
    for label, outcome in visit.outcomes.items():
        if outcome.get("after_others") and outcome["status"] in MAY_BE_INHERITED:
            return after_others(label, outcome["reason"])
    return None


def _measure(visit: Visit) -> dict[str, Outcome]:
    turn_taker, cost_taker = TurnTaker(visit), CostTaker(visit)
    for group in visit.groups(visit.arms):
        _time_and_sample(visit, group, turn_taker, cost_taker)
    cost_taker.afterwards()
    if visit.turns == "block":
        _time_in_extra_children(visit)
    return visit.outcomes


def _time_and_sample(
    visit: Visit, group: Sequence[Arm], turn_taker: TurnTaker, cost_taker: CostTaker | None = None
) -> None:
    visit.open(group)
    turn_taker.run(group)
    afresh = samples.take_in_place(visit, group)
    if cost_taker:
        cost_taker.while_open(group)
    if visit.context.settings.profiled:
        take_profiles(visit, group)  # last, since the profiler stays loaded
    visit.close(group)
    samples.take_afresh(visit, afresh)


def _time_in_extra_children(first: Visit) -> None:
    """Adds their blocks to the round. Its peaks become means over the children."""
    visits = [first]
    for earlier in range(1, first.context.extra_children[first.record.case.id] + 1):
        if len(arms := first.alive(first.arms)) < 2:
            break
        visit = Visit(first.context, first.record, arms, "block", earlier)
        _time_and_sample(visit, visit.arms, TurnTaker(visit))
        first.outcomes |= {k: v for k, v in visit.outcomes.items() if v["status"] != "ok"}
        if any(_shape(visit, arm) != _shape(first, arm) for arm in first.alive(arms)):
            break  # a round has blocks of one length, and as many from each process
        visits.append(visit)
    for arm in first.alive(first.arms):
        _combine(*(each.outcomes[arm.label] for each in visits))


def _shape(visit: Visit, arm: Arm) -> tuple[int, int]:
    timed = visit.outcomes[arm.label]["round"]
    return timed["steps"], len(timed["blocks_ns"])


def _combine(first: Outcome, *later: Outcome) -> None:
    if not later:
        return
    first["round"]["processes"] = 1 + len(later)
    for each in later:
        first["round"]["blocks_ns"] += each["round"]["blocks_ns"]
        first["round"]["page_faults"] += each["round"]["page_faults"]
        if "sample_failure" in each:
            first["sample_failure"] = each["sample_failure"]
    peaks = [each["peaks"] for each in (first, *later) if "peaks" in each]
    if "peaks" in first:
        first["peaks"] = {
            name: round(fmean(each[name] for each in peaks if name in each)) for name in peaks[0]
        }
