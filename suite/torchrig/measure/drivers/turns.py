"""Arms take turns: how long their blocks are, and how the turn passes from one to the next."""

import math
from collections.abc import Sequence
from statistics import fmean, geometric_mean

from torchrig.measure.drivers import handovers, lead_ins
from torchrig.measure.drivers.turn_counts import turns_needed
from torchrig.measure.drivers.visit import Visit
from torchrig.plan.planning import BLOCKS, FEWEST_BLOCKS, ROUND_NS, Arm
from torchrig.protocol import Block, Graphs
from torchrig.stats.verdicts import FIRST_LOOK

# Under this, a block's first step is left untimed: it refills the caches and wakes the threads.
LEAD_IN_NS = 5e6
# So are the steps in this much time after it, which ran up to 20% slower than the steady state.
_SETTLING_NS = 0.6e6
# That time grows with an arm's wait: after 20 ms, a 6 MB add needed 3 ms to regain its speed.
_SETTLING_SHARE, _LONGEST_SETTLING_NS = 0.25, 5e6
# Arms this close in speed get the same number of steps, so that fixed costs weigh the same.
_ALIKE = 2
# Where arms pass the turn themselves, a noisy case may take this long in each, or so many turns.
_SERIES_NS, _AFFORDED_TURNS = 20e6, 8
_LATER_FACTOR = 2.5  # on both, after the first look: the cases that are left are the noisy ones
# A round of few cases mostly starts interpreters, so its arms may share this much, and save rounds.
_SPARE_NS, _LONGEST_SERIES_NS = 3e9, 200e6
_FEWEST_TURNS = 5
# A disturbance can outlast a few short turns, and a spoilt round costs several more. So even a
# quiet case gets this many, as far as they fit in this share of what it may take.
_ENOUGH_TURNS, _QUIET_SHARE = 24, 0.4
_QUIET_NS = 20e6  # of blocks, for the same reason, where the host passes the turn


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
        call_ns, is_usual = self._call_ns(arms), not visit.context.settings.fixes_timing
        if is_usual and max(call_ns.values()) < LEAD_IN_NS and handovers.is_possible(visit, arms):
            calls, taken = self._hand_over(arms, call_ns)
        else:
            calls, taken = {label: self._calls(label, ns) for label, ns in call_ns.items()}, 0
            self._blocks = self._blocks or self._single_steps or self._count(call_ns, calls)
            self._begin_rounds(arms, calls)
        # Only arms that are all here can add turns, since each needs as many as the others.
        while taken < self._blocks or (len(group) == len(visit.arms) and self._short_of_time(arms)):
            taken += 1
            for arm in visit.shuffled(visit.alive(arms)):
                untimed = lead_in(call_ns[arm.label], self._waited_ns[arm.label])
                block = Block(arm.label, calls[arm.label], untimed, self._single_steps is not None)
                self._time(arm, block, resident=visit.resident(group))

    def _call_ns(self, arms: Sequence[Arm]) -> dict[str, float]:
        conditions, earlier = self._visit.conditions, self._visit.record.arms
        # A test's call may hold work that is left out of its time.
        is_whole = self._visit.record.case.kind != "benchmark"
        call_ns = {
            label: conditions[label]["repeats"]
            * ((is_whole and earlier[label].step_ns) or conditions[label]["step_ns"])
            for label in (arm.label for arm in arms)
        }
        if max(call_ns.values()) <= _ALIKE * min(call_ns.values()):
            return dict.fromkeys(call_ns, geometric_mean(call_ns.values()))
        return call_ns

    def _calls(self, label: str, call_ns: float) -> int:
        if self._single_steps:
            return 1
        fitting = round(self._visit.conditions[label]["block_ns"] / call_ns)
        return self._visit.fixed_timing.calls or max(1, fitting)

    def _count(self, call_ns: dict[str, float], calls: dict[str, int]) -> int:
        visit = self._visit
        most = BLOCKS if visit.context.number <= FIRST_LOOK else 2 * BLOCKS
        fitting = int(ROUND_NS / max(call_ns.values()) / (visit.fixed_timing.calls or 1))
        blocks_ns = [calls[label] * ns for label, ns in call_ns.items()]
        if not visit.context.settings.fixed_timing:
            most = math.ceil(min(most, max(_QUIET_NS / max(blocks_ns), self._needed())))
        shortest = min(blocks_ns)
        return max(FEWEST_BLOCKS, min(most, fitting), math.ceil(self._least_ns / shortest))

    def _needed(self) -> float:
        visit = self._visit
        return max(
            _FEWEST_TURNS, turns_needed(visit.record, visit.arms, visit.context.settings.margin)
        )

    def _begin_rounds(self, arms: Sequence[Arm], calls: dict[str, int]) -> None:
        visit = self._visit
        for arm in visit.alive(arms):
            visit.outcomes[arm.label]["round"] = {
                "round": visit.context.number,
                "steps": visit.conditions[arm.label]["repeats"] * calls[arm.label],
                "blocks_ns": [],
                "page_faults": 0,
            }

    def _hand_over(
        self, arms: Sequence[Arm], call_ns: dict[str, float]
    ) -> tuple[dict[str, int], int]:
        """Returns the calls in each arm's block, and how many turns all of them have taken."""
        visit = self._visit
        earlier = {label: visit.record.arms[label] for label in call_ns}
        known = {label: each.lead_in for label, each in earlier.items()}
        long_blocks = any(each.long_blocks for each in earlier.values())
        shapes = _shapes(call_ns, known, long_blocks)
        turns = self._series(arms, call_ns, shapes)
        if not all(known.values()) and len(turns) == len(arms) and all(turns.values()):
            long_blocks = lead_ins.hides_slow_calls([(shapes[k], turns[k]) for k in turns])
            for label, shape in shapes.items():
                alike = [each for k in turns if shapes[k] == shape for each in turns[k]]
                known[label] = known[label] or lead_ins.settling_calls(shape, alike)
                visit.outcomes[label].update({"lead_in": known[label], "long_blocks": long_blocks})
            if long_blocks:
                shapes = _shapes(call_ns, known, long_blocks)
                turns = self._series(arms, call_ns, shapes)
        calls = {label: shape.blocks[-1] for label, shape in shapes.items()}
        return calls, min(map(len, turns.values()), default=0)

    def _series(
        self, arms: Sequence[Arm], call_ns: dict[str, float], shapes: dict[str, lead_ins.Turn]
    ) -> dict[str, list[Sequence[int]]]:
        """Begins the arms' rounds anew. Returns the blocks of the turns that all have taken."""
        visit = self._visit
        turn_ns = fmean(shapes[label].calls * ns for label, ns in call_ns.items())
        afforded = max(_AFFORDED_TURNS, _SERIES_NS / turn_ns)
        afforded *= _LATER_FACTOR if visit.context.number > FIRST_LOOK else 1
        spare_ns = min(_LONGEST_SERIES_NS, _SPARE_NS / visit.context.cases / len(arms))
        most = max(afforded, spare_ns / turn_ns)
        fewest = min(_ENOUGH_TURNS, _QUIET_SHARE * most)
        self._blocks = math.ceil(min(most, max(fewest, self._needed())))
        self._begin_rounds(arms, {label: shape.blocks[-1] for label, shape in shapes.items()})
        replies = handovers.take_turns(visit, arms, self._blocks, shapes, turn_ns)
        turns = {k: shapes[k].turns_in(reply["blocks_ns"]) for k, reply in replies.items()}
        taken = min(map(len, turns.values()), default=0)
        for label, reply in replies.items():
            del turns[label][taken:]
            lasts = [each[-1] for each in turns[label]]
            self._keep(label, lasts, reply["page_faults"], reply["graphs"])
        return turns

    def _short_of_time(self, arms: Sequence[Arm]) -> bool:
        rounds = (self._visit.outcomes[arm.label]["round"] for arm in self._visit.alive(arms))
        return any(sum(each["blocks_ns"]) < self._least_ns for each in rounds)

    def _time(self, arm: Arm, block: Block, resident: int) -> None:
        reply = self._visit.ask(arm, block)
        if reply["status"] != "ok":
            self._visit.fail(arm, reply)
            return
        self._keep(arm.label, [reply["ns"]], reply["page_faults"], reply["graphs"])
        for label in self._waited_ns:
            self._waited_ns[label] += reply["ns"]
        self._waited_ns[arm.label] = 0
        if readings := reply["readings"]:
            seen = [{**each, "resident": resident} for each in readings]
            self._visit.outcomes[arm.label].setdefault("readings", []).append(seen)

    def _keep(self, label: str, blocks_ns: list[int], page_faults: int, graphs: Graphs) -> None:
        outcome = self._visit.outcomes[label]
        outcome["round"]["blocks_ns"] += blocks_ns
        outcome["round"]["page_faults"] += page_faults
        if "inspection" in outcome:
            outcome["graphs"] = graphs


def _shapes(
    call_ns: dict[str, float], known: dict[str, int], long_blocks: bool
) -> dict[str, lead_ins.Turn]:
    """Like arms get equal lead-ins, or what is left of their settling would bias every round."""
    return {
        label: lead_ins.turn_of(ns, max(known[k] for k in known if call_ns[k] == ns), long_blocks)
        for label, ns in call_ns.items()
    }


def lead_in(call_ns: float, waited_ns: float) -> int:
    """The untimed calls before a block."""
    settling_ns = min(max(_SETTLING_NS, _SETTLING_SHARE * waited_ns), _LONGEST_SETTLING_NS)
    return 1 + int(settling_ns / call_ns) if call_ns < LEAD_IN_NS else 0
