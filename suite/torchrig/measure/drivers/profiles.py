"""A round's passes under the profiler, for `explain`."""

import math
from collections.abc import Sequence

from torchrig.measure.drivers.turns import lead_in
from torchrig.measure.drivers.visit import Visit
from torchrig.plan.planning import Arm
from torchrig.protocol import Profile

_PASSES = 3  # their median ignores the first, in which the profiler starts up
_MOST_STEPS, _MOST_NS = 50, 20e6  # in one pass, since each event takes long to read


def take_profiles(visit: Visit, arms: Sequence[Arm]) -> None:
    for remaining in reversed(range(_PASSES)):
        for arm in visit.shuffled(visit.alive(arms)):
            step_ns = visit.conditions[arm.label]["step_ns"]
            request = Profile(
                arm.label,
                calls=max(1, min(_MOST_STEPS, int(_MOST_NS / step_ns))),
                lead_in=max(1, lead_in(step_ns, math.inf)),
                trace=visit.context.number == 1 and not remaining,
            )
            reply = visit.ask(arm, request)
            if reply["status"] == "ok":
                visit.outcomes[arm.label].setdefault("profiles", []).append(reply)
            else:
                visit.fail(arm, reply)
