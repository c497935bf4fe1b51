"""Which cases are timed in more than one child in a round. See docs/explanation/method.md.

Much of a case's noise comes with its process, such as the pages that its tensors are given. More
turns can't lower that, and another child costs far less than another round of interpreters. Only
earlier rounds decide, so no round's observation is chosen by how it came out.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from torchrig.measure.run_state import CaseRecord
from torchrig.metrics.registry import sampled_metrics
from torchrig.plan.planning import Plan
from torchrig.stats.verdicts import FIRST_LOOK, Prospect, prospect

_MOST = 3  # for a case in a round
_FEWEST_ROUNDS = 2  # that say how noisy a case is
_SPARE_SECONDS = 1.5  # for each lane: about what starting a round's interpreters takes
_SPARE_SHARE = 0.15  # of a round's work, if that is more
_CHEAPEST_SECONDS = 0.1  # for new children, whatever the case took in shared ones


def extra_children(plan: Plan, records: Sequence[CaseRecord], lanes: int) -> Counter[str]:
    """By case. Those that may stay undecided come first, and then those that hold the run up."""
    extra, settings = Counter[str](), plan.settings
    if settings.fixes_timing or settings.profiled or plan.max_rounds < FIRST_LOOK:
        return extra
    spare = max(_SPARE_SECONDS, _SPARE_SHARE * sum(each.seconds for each in records) / lanes)
    left = spare * lanes
    prospects = {each.case.id: set(_prospects(plan, each)) for each in records}
    for need in ("undecided", "late"):
        needy = [each for each in records if need in prospects[each.case.id]]
        for record in sorted(needy, key=_child_seconds) * _MOST:
            count, seconds = extra[record.case.id] + 1, _child_seconds(record)
            if count <= _MOST and seconds <= left and count * seconds <= spare:
                extra[record.case.id], left = count, left - seconds
    return extra


def _prospects(plan: Plan, record: CaseRecord) -> Iterator[Prospect]:
    """Of its times and its peaks of memory."""
    for arm in plan.arms:
        candidate = record.arms[arm.label]
        if not arm.baseline or candidate.settled or candidate.failure:
            continue
        series = [[each.observation for each in candidate.noise]]
        for metric in sampled_metrics() if record.sampling else ():
            series.append(metric.observations(record.arms[arm.baseline], candidate) or [])
        yield from (prospect(each, plan.rule) for each in series if len(each) >= _FEWEST_ROUNDS)


def _child_seconds(record: CaseRecord) -> float:
    last_rounds = (arm.rounds[-1] for arm in record.arms.values() if arm.rounds)
    children = max((each.get("processes", 1) for each in last_rounds), default=1)
    return max(_CHEAPEST_SECONDS, record.seconds / children)
