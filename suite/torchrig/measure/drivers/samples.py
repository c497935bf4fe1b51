"""A round's sample of each sampled metric, such as a peak of memory.

A failure here costs the samples alone: the arm's time stands.
"""

from collections.abc import Sequence

from torchrig.measure.drivers.visit import Visit, waves
from torchrig.metrics.kinds import Stored
from torchrig.metrics.registry import sampled_metrics
from torchrig.plan.planning import Arm
from torchrig.protocol import Sample


def take_in_place(visit: Visit, arms: Sequence[Arm]) -> list[Arm]:
    """In the children that were timed. Returns the arms that need a fresh one instead."""
    alive = visit.alive(arms) if visit.record.sampling else []
    wanted = [arm for arm in alive if not visit.record.arms[arm.label].sample_failure]
    afresh = [
        a for a in wanted if _is_distorted(visit, a) and visit.conditions[a.label]["rebuilds"]
    ]
    _take(visit, [arm for arm in wanted if arm not in afresh])
    return [] if afresh == list(visit.arms) and _is_slight(visit) else afresh


def _is_slight(visit: Visit) -> bool:
    """Most operators are so far under the floor that a shared child's reading settles it."""
    if visit.context.number > 1 or len(visit.shared) < len(visit.arms):
        return False
    _take(visit, visit.arms)
    outcomes = [visit.outcomes[arm.label] for arm in visit.arms]
    if all(
        "peaks" in each and metric.is_slight(Stored([], {k: [v] for k, v in each["peaks"].items()}))
        for metric in sampled_metrics()
        for each in outcomes
    ):
        return True
    visit.keeps_shared = False
    for each in outcomes:
        each.pop("peaks", None)
        each.pop("sample_failure", None)
    return False


def _take(visit: Visit, arms: Sequence[Arm]) -> None:
    for arm in arms:
        reply = visit.ask(arm, Sample(arm.label))
        if reply["status"] == "ok":
            visit.outcomes[arm.label]["peaks"] = reply["values"]
        else:
            visit.outcomes[arm.label]["sample_failure"] = reply


def take_afresh(visit: Visit, arms: Sequence[Arm]) -> None:
    for wave in waves(arms, visit.places([visit.conditions[arm.label] for arm in arms])):
        for arm, reply in zip(wave, visit.reopen(wave), strict=True):
            if reply["status"] == "ok":
                _take(visit, [arm])
            else:
                visit.outcomes[arm.label]["sample_failure"] = reply
        visit.close(wave)


def _is_distorted(visit: Visit, arm: Arm) -> bool:
    """Whether the timed child has an unusual heap, or what only a first round loads."""
    seen = visit.conditions[arm.label]
    compiled = visit.record.in_arm(arm).axes.get("mode") in ("compile", "export")
    first = "inspection" in visit.outcomes[arm.label]
    unusual_heap = seen["allocator"] == "fixed" or arm.label in visit.shared
    return bool(unusual_heap or seen["loaded"] or (first and compiled))
