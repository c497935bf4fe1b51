"""Arms take turns: how long their blocks are, how many there are, and in which order they run."""

import math
from collections.abc import Sequence
from statistics import geometric_mean

from torchrig.measure.drivers.visit import Visit
from torchrig.plan.planning import BLOCKS, FEWEST_BLOCKS, ROUND_NS, Arm
from torchrig.protocol import Block
from torchrig.stats.verdicts import FIRST_LOOK

# Under this, a block's first step is left untimed: it refills the caches and wakes the threads.
LEAD_IN_NS = 5e6
# So are the steps in this much time after it, which ran up to 20% slower than the steady state.
_SETTLING_NS = 0.6e6
# That time grows with an arm's wait: after 20 ms, a 6 MB add needed 3 ms to regain its speed.
_SETTLING_SHARE, _LONGEST_SETTLING_NS = 0.25, 5e6
# Arms this close in speed get the same number of steps, so that fixed costs weigh the same.
_ALIKE = 2


class TurnTaker:
    """Blocks are counted in calls and recorded in steps: a call to an IPU makes many."""

    def __init__(self, visit: Visit) -> None:
        self._visit, self._single_steps = visit, visit.context.settings.single_steps
        self._least_ns = visit.fixed_timing.least_seconds * 1e9
        self._waited_ns = {arm.label: 0 for arm in visit.arms}  # for others, since its last block
        self._blocks = 0  # set by the first group, so that the blocks of all arms pair up

    def run(self, group: Sequence[Arm]) -> None:
        """`group` has the arms that are open together."""
        visit, arms = self._visit, self._visit.alive(group)
        if not arms:
            return
        call_ns, calls, fitting = self._sizes(arms)
        self._blocks = self._blocks or self._single_steps or fitting
        if self._single_steps:
            calls = dict.fromkeys(calls, 1)
        for label, count in calls.items():
            visit.outcomes[label]["round"] = {
                "round": visit.context.number,
                "steps": visit.conditions[label]["repeats"] * count,
                "blocks_ns": [],
                "page_faults": 0,
            }
        taken = 0
        # Only arms that are all here can add turns, since each needs as many as the others.
        while taken < self._blocks or (len(group) == len(visit.arms) and self._short_of_time(arms)):
            taken += 1
            for arm in visit.shuffled(visit.alive(arms)):
                untimed = lead_in(call_ns[arm.label], self._waited_ns[arm.label])
                block = Block(arm.label, calls[arm.label], untimed, self._single_steps is not None)
                self._time(arm, block, resident=visit.resident(group))

    def _sizes(self, arms: Sequence[Arm]) -> tuple[dict[str, float], dict[str, int], int]:
        """By label, a call's time and the calls in a block; then the blocks that fit in a round."""
        visit, fixed_calls = self._visit, self._visit.fixed_timing.calls
        conditions = {arm.label: visit.conditions[arm.label] for arm in arms}
        call_ns = {
            label: each["repeats"] * (visit.record.arms[label].step_ns or each["step_ns"])
            for label, each in conditions.items()
        }
        slowest = max(call_ns.values())
        if slowest <= _ALIKE * min(call_ns.values()):
            call_ns = dict.fromkeys(call_ns, geometric_mean(call_ns.values()))
        calls = {
            label: fixed_calls or max(1, round(conditions[label]["block_ns"] / ns))
            for label, ns in call_ns.items()
        }
        most = BLOCKS if visit.context.number <= FIRST_LOOK else 2 * BLOCKS
        fitting = max(FEWEST_BLOCKS, min(most, int(ROUND_NS / slowest / (fixed_calls or 1))))
        shortest = min(calls[label] * ns for label, ns in call_ns.items())
        return call_ns, calls, max(fitting, math.ceil(self._least_ns / shortest))

    def _short_of_time(self, arms: Sequence[Arm]) -> bool:
        rounds = (self._visit.outcomes[arm.label]["round"] for arm in self._visit.alive(arms))
        return any(sum(each["blocks_ns"]) < self._least_ns for each in rounds)

    def _time(self, arm: Arm, block: Block, resident: int) -> None:
        reply = self._visit.ask(arm, block)
        if reply["status"] != "ok":
            self._visit.fail(arm, reply)
            return
        outcome = self._visit.outcomes[arm.label]
        outcome["round"]["blocks_ns"].append(reply["ns"])
        outcome["round"]["page_faults"] += reply["page_faults"]
        if "inspection" in outcome:
            outcome["graphs"] = reply["graphs"]
        for label in self._waited_ns:
            self._waited_ns[label] += reply["ns"]
        self._waited_ns[arm.label] = 0
        if readings := reply["readings"]:
            seen = [{**each, "resident": resident} for each in readings]
            outcome.setdefault("readings", []).append(seen)


def lead_in(call_ns: float, waited_ns: float) -> int:
    """The untimed calls before a block."""
    settling_ns = min(max(_SETTLING_NS, _SETTLING_SHARE * waited_ns), _LONGEST_SETTLING_NS)
    return 1 + int(settling_ns / call_ns) if call_ns < LEAD_IN_NS else 0
