"""Short turns, which the arms pass straight to each other. See worker/handover.py."""

from collections.abc import Mapping, Sequence

from torchrig.measure.drivers.lead_ins import Turn
from torchrig.measure.drivers.visit import Visit
from torchrig.measure.pool import ask_all
from torchrig.plan.planning import Arm
from torchrig.protocol import Series, TakeTurns, TimedSeries

# The arms stop waiting for each other after so many seconds, and so many times the expected time.
_PATIENCE, _DELAY = 2, 10


def is_possible(visit: Visit, arms: Sequence[Arm]) -> bool:
    """An arm with other threads or processes must be stopped while it waits, by its parent."""
    seen = [visit.conditions[arm.label] for arm in arms]
    alone = all(each["solitary"] and not each["waits"] for each in seen)
    return alone and len(arms) > 1 and visit.context.pool.pipes is not None


def take_turns(
    visit: Visit, arms: Sequence[Arm], turns: int, shapes: Mapping[str, Turn], turn_ns: float
) -> dict[str, TimedSeries]:
    """An arm that fails is left out of the replies, and the others then have fewer turns."""
    context = visit.context
    assert context.pool.pipes is not None
    ring = context.pool.pipes.ring(context.lane_number, len(arms))
    requests = {arm.environment: TakeTurns({}) for arm in arms}
    for place, arm in enumerate(arms):
        requests[arm.environment].series[arm.label] = Series(
            lead_in=shapes[arm.label].lead_in,
            blocks=shapes[arm.label].blocks,
            turns=turns,
            own=ring[place],
            following=ring[(place + 1) % len(ring)],
            leads=not place,
            most_seconds=_PATIENCE + _DELAY * turns * len(arms) * turn_ns / 1e9,
        )
    answers, timed = ask_all(context.workers, requests), {}
    for arm in arms:
        reply = answers[arm.environment]["replies"][arm.label]
        if reply["status"] == "ok":
            timed[arm.label] = reply
        else:
            visit.fail(arm, reply)
    return timed
