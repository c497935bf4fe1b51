"""Divide a plan's cases among shards. The plan alone decides, so every machine divides it alike."""

import heapq
from dataclasses import asdict, replace

from torchrig.errors import InputError
from torchrig.hashing import fingerprint
from torchrig.plan.estimate import case_seconds
from torchrig.plan.planning import Plan, Shard


def divide(plan: Plan, count: int) -> list[Plan]:
    """The dearest case goes first, to the lightest shard. Each keeps the whole plan's rule."""
    if count > len(plan.cases):
        raise InputError(f"{count} shards need as many cases, and the plan has {len(plan.cases)}.")
    costs = {case.id: case_seconds(plan, case) for case in plan.cases}
    loads, homes = [(0.0, index) for index in range(1, count + 1)], {}
    for name in sorted(costs, key=lambda name: (-costs[name], name)):
        load, homes[name] = loads[0]
        heapq.heapreplace(loads, (load + costs[name], homes[name]))
    # Without the seed, which shards that are started by hand draw for themselves.
    whole = fingerprint(
        sorted((case.id, homes[case.id], fingerprint(case.definition)) for case in plan.cases),
        list(map(asdict, plan.arms)),
        asdict(plan.rule),
    )
    return [
        replace(
            plan,
            cases=tuple(case for case in plan.cases if homes[case.id] == index),
            shard=Shard(index, count, whole),
        )
        for index in range(1, count + 1)
    ]
