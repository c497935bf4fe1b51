"""A round's sample of each sampled metric, such as a peak of memory.

A failure here costs the samples alone: the arm's time stands.
"""

from collections.abc import Sequence

from torchrig.measure.drivers.visit import Visit, waves
from torchrig.plan.planning import Arm
from torchrig.protocol import Sample


def due(visit: Visit, arms: Sequence[Arm]) -> tuple[list[Arm], list[Arm]]:
    """The arms to sample in the child that was timed, and those that need a fresh one."""
    alive = visit.alive(arms) if visit.record.sampling else []
    wanted = [arm for arm in alive if not visit.record.arms[arm.label].sample_failure]
    afresh = [
        a for a in wanted if _is_distorted(visit, a) and visit.conditions[a.label]["rebuilds"]
    ]
    return [arm for arm in wanted if arm not in afresh], afresh


def take(visit: Visit, arms: Sequence[Arm]) -> None:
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
                take(visit, [arm])
            else:
                visit.outcomes[arm.label]["sample_failure"] = reply
        visit.close(wave)


def _is_distorted(visit: Visit, arm: Arm) -> bool:
    """Whether the timed child has an unusual heap, or what only a first round loads."""
    seen = visit.conditions[arm.label]
    compiled = visit.record.case.with_values(arm.params).axes.get("mode") in ("compile", "export")
    first = "inspection" in visit.outcomes[arm.label]
    unusual_heap = seen["allocator"] == "fixed" or arm.label in visit.shared
    return bool(unusual_heap or seen["loaded"] or (first and compiled))
