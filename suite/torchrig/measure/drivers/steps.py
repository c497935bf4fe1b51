"""A step in one round: open its arms, let them take turns, take their samples, and close them."""

from collections.abc import Sequence

from torchrig.measure.drivers import samples
from torchrig.measure.drivers.costs import CostTaker
from torchrig.measure.drivers.outputs import OutputChecker
from torchrig.measure.drivers.profiles import take_profiles
from torchrig.measure.drivers.turns import TurnTaker
from torchrig.measure.drivers.visit import RoundContext, Visit
from torchrig.measure.run_state import CaseRecord, Entry, Outcome
from torchrig.plan.planning import Arm
from torchrig.protocol import Preload


def measure_case(context: RoundContext, record: CaseRecord, arms: Sequence[Arm]) -> Entry:
    turns = "round" if any(map(context.is_exclusive, arms)) else record.turns
    outcomes = _measure(Visit(context, record, arms, turns))
    endings = [each.get("sample_failure", each) for each in outcomes.values()]
    starved = any(each["status"] == "out_of_memory" for each in endings)
    if starved and turns == "block" and len(arms) > 1:
        turns = "round"  # each may fit alone
        outcomes = _measure(Visit(context, record, arms, turns))
    if context.number == 1:  # afterwards, so that the first call found no cache of compiled code
        alive = [arm for arm in arms if outcomes[arm.label]["status"] == "ok"]
        for arm in alive:
            if loaded := outcomes[arm.label]["loaded"]:
                context.workers[arm.environment].ask(Preload(loaded))
        OutputChecker(context, record).compare(alive, outcomes)
    return {"case": record.case.id, "round": context.number, "turns": turns, "arms": outcomes}


def _measure(visit: Visit) -> dict[str, Outcome]:
    turn_taker, cost_taker = TurnTaker(visit), CostTaker(visit)
    for group in visit.groups(visit.arms):
        visit.open(group)
        turn_taker.run(group)
        in_place, afresh = samples.due(visit, group)
        samples.take(visit, in_place)
        cost_taker.while_open(group)
        if visit.context.settings.profiled:
            take_profiles(visit, group)  # last, since the profiler stays loaded
        visit.close(group)
        samples.take_afresh(visit, afresh)
    cost_taker.afterwards()
    return visit.outcomes
