"""One case in one round: open its arms, let them take turns, weigh them, and close them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from statistics import geometric_mean
from typing import cast

from torchrig.environments.workers import Message
from torchrig.hashing import fingerprint
from torchrig.measure.pool import MAX_PADDING, WorkerPool, Workers, ask_all, files_folder
from torchrig.measure.run_state import CaseRecord, Entry, Outcome, Profile, Turns
from torchrig.plan.planning import BLOCKS, FEWEST_BLOCKS, ROUND_NS, Arm, FixedTiming, Settings
from torchrig.stats.verdicts import FIRST_LOOK

# Under this, a block's first step is left untimed: it refills the caches and wakes the threads.
LEAD_IN_NS = 5e6
# So are the steps in this much time after it, which ran up to 20% slower than the steady state.
_SETTLING_NS = 0.6e6
# That time grows with an arm's wait: after 20 ms, a 6 MB add needed 3 ms to regain its speed.
_SETTLING_SHARE, _LONGEST_SETTLING_NS = 0.25, 5e6
# Arms this close in speed get the same number of steps, so that fixed costs weigh the same.
_ALIKE = 2
_PROFILES = 3  # in a round; their median ignores the first, in which the profiler starts up
_PROFILED_STEPS, _PROFILED_NS = 50, 20e6  # the most in one, since each event takes long to read


@dataclass(frozen=True)
class RoundContext:
    """What the cases of one round share."""

    pool: WorkerPool
    workers: Workers
    number: int
    settings: Settings


def measure_case(context: RoundContext, record: CaseRecord, arms: Sequence[Arm]) -> Entry:
    turns = record.turns
    if any(context.pool.probes[arm.environment]["exclusive"] for arm in arms):
        turns = "round"
    outcomes = _Visit(context, record, arms).run(turns)
    starved = any(outcome["status"] == "out_of_memory" for outcome in outcomes.values())
    if starved and turns == "block" and len(arms) > 1:
        turns = "round"  # each may fit alone
        outcomes = _Visit(context, record, arms).run(turns)
    return {"case": record.case.id, "round": context.number, "turns": turns, "arms": outcomes}


class _Visit:
    def __init__(self, context: RoundContext, record: CaseRecord, arms: Sequence[Arm]) -> None:
        self._context, self._record = context, record
        self._random = Random(f"{context.settings.seed}/{context.number}/{record.case.id}")
        self._arms = self._shuffled(arms)
        self._outcomes: dict[str, Outcome] = {}
        self._opened: dict[str, Message] = {}
        self._waited_ns = {arm.label: 0 for arm in arms}  # the others' blocks since its own last
        self._blocks, self._fixed_timing = 0, context.settings.fixed_timing or FixedTiming()

    def run(self, turns: Turns) -> dict[str, Outcome]:
        for group in [self._arms] if turns == "block" else [[arm] for arm in self._arms]:
            self._open(group)
            if alive := self._alive(group):
                self._take_turns(alive, resident=len(group))
            due = self._alive(group) if self._record.weighing else []
            apart = [
                a for a in due if self._distorts_memory(a) and self._opened[a.label]["rebuilds"]
            ]
            self._weigh([arm for arm in due if arm not in apart])
            if self._context.settings.profiled:
                self._profile(group)
            self._close(group)
            self._weigh_afresh(apart)
        return self._outcomes

    def _profile(self, arms: Sequence[Arm]) -> None:
        """After all that is timed or weighed, since the profiler stays loaded."""
        for remaining in reversed(range(_PROFILES)):
            for arm in self._shuffled(self._alive(arms)):
                built, outcome = (
                    self._context.pool.environments[arm.environment],
                    self._outcomes[arm.label],
                )
                step_ns = self._opened[arm.label]["step_ns"]
                request = {
                    "op": "profile",
                    "slot": arm.label,
                    "target": built.spec.target,
                    "scratch": built.runtime.scratch,
                    "calls": max(1, min(_PROFILED_STEPS, int(_PROFILED_NS / step_ns))),
                    "lead_in": max(1, _lead_in(step_ns, math.inf)),
                    "trace": self._context.number == 1 and not remaining,
                }
                reply = self._context.workers[arm.environment].ask(request)
                if reply["status"] == "ok":
                    outcome.setdefault("profiles", []).append(cast(Profile, reply))
                else:
                    self._outcomes[arm.label] = cast(Outcome, reply)

    def _close(self, arms: Sequence[Arm]) -> None:
        for arm in arms:
            if self._context.pool.probes[arm.environment]["exclusive"]:
                self._context.workers[arm.environment].ask({"op": "release", "slot": arm.label})
        for wave in _waves(arms, len(arms)):
            requests = {arm.environment: {"op": "close", "slot": arm.label} for arm in wave}
            ask_all(self._context.workers, requests)

    def _distorts_memory(self, arm: Arm) -> bool:
        """Whether the timed child has the fixed allocator, or what only a first round loads."""
        opened = self._opened[arm.label]
        compiled = self._record.case.with_values(arm.params).axes.get("mode") == "compile"
        first = "inspection" in self._outcomes[arm.label]
        return bool(opened["allocator"] == "fixed" or opened["loaded"] or (first and compiled))

    def _weigh(self, arms: Sequence[Arm]) -> None:
        for arm in arms:
            reply = self._context.workers[arm.environment].ask({"op": "weigh", "slot": arm.label})
            if reply["status"] == "ok":
                self._outcomes[arm.label]["peaks"] = reply["peaks"]
            else:
                self._outcomes[arm.label] = cast(Outcome, reply)

    def _weigh_afresh(self, arms: Sequence[Arm]) -> None:
        for wave in _waves(arms, self._lanes([self._opened[arm.label] for arm in arms])):
            requests = {arm.environment: self._opening(arm, lane) for lane, arm in enumerate(wave)}
            for arm in wave:
                request = requests[arm.environment]
                request |= {"allocator": "stock", "inspect": False, "warm_calls": 0}
                request["imports"] += self._opened[arm.label]["loaded"]
            replies = ask_all(self._context.workers, requests)
            for arm in wave:
                if replies[arm.environment]["status"] != "ok":
                    self._outcomes[arm.label] = cast(Outcome, replies[arm.environment])
            self._weigh(self._alive(wave))
            self._close(wave)

    def _lanes(self, opened: Sequence[Message]) -> int:
        threads = max((each["threads"] for each in opened), default=1)
        return max(1, int(self._context.pool.cores // threads))

    def _open(self, arms: Sequence[Arm]) -> None:
        # The first round times first calls, so there arms open alone. Later, each gets a lane.
        known = [seen for arm in arms if (seen := self._record.arms[arm.label].inspection)]
        for wave in _waves(arms, self._lanes(known) if len(known) == len(arms) else 1):
            requests = {arm.environment: self._opening(arm, lane) for lane, arm in enumerate(wave)}
            replies = ask_all(self._context.workers, requests)
            for arm in wave:
                reply = self._opened[arm.label] = replies[arm.environment]
                if reply["status"] != "ok":
                    self._outcomes[arm.label] = cast(Outcome, reply)
                    continue
                outcome = self._outcomes[arm.label] = Outcome(status="ok", loaded=reply["loaded"])
                if requests[arm.environment]["inspect"]:
                    outcome["inspection"] = reply

    def _opening(self, arm: Arm, lane: int) -> Message:
        case = self._record.case.with_values(arm.params)
        built = self._context.pool.environments[arm.environment]
        return {
            "op": "open",
            "slot": arm.label,
            "timeout": self._context.settings.timeout,
            "target": built.spec.target,
            "options": dict(built.spec.options),
            "case": self._record.case.id,
            "scratch": built.runtime.scratch,
            "files": files_folder(built),
            "definition": case.definition,
            "params": {**case.workload.entry, **case.params},
            "axes": dict(case.axes),
            "allocator": case.allocator,
            "compile_cache": f"{built.runtime.scratch}/compiled/{fingerprint(arm.label, case.id)}",
            "inspect": self._record.arms[arm.label].inspection is None,
            "imports": sorted(self._record.arms[arm.label].loaded),
            "warm_calls": self._fixed_timing.warm_calls,
            "lane": lane,
            "padding": self._random.randrange(MAX_PADDING),
        }

    def _take_turns(self, arms: Sequence[Arm], resident: int) -> None:
        """Blocks are counted in calls and recorded in steps: a call to an IPU makes many."""
        repeats = {arm.label: self._opened[arm.label]["repeats"] for arm in arms}
        call_ns = {
            label: count * (self._record.arms[label].step_ns or self._opened[label]["step_ns"])
            for label, count in repeats.items()
        }
        slowest = max(call_ns.values())
        if slowest <= _ALIKE * min(call_ns.values()):
            call_ns = dict.fromkeys(call_ns, geometric_mean(call_ns.values()))
        most = BLOCKS if self._context.number <= FIRST_LOOK else 2 * BLOCKS
        single = self._context.settings.single_steps
        calls = {
            label: self._fixed_timing.calls or max(1, round(self._opened[label]["block_ns"] / ns))
            for label, ns in call_ns.items()
        }
        fitting = max(
            FEWEST_BLOCKS, min(most, int(ROUND_NS / slowest / (self._fixed_timing.calls or 1)))
        )
        shortest = min(calls[label] * ns for label, ns in call_ns.items())
        fitting = max(fitting, math.ceil(self._fixed_timing.least_seconds * 1e9 / shortest))
        self._blocks = self._blocks or single or fitting
        for arm in arms:
            self._outcomes[arm.label]["round"] = {
                "round": self._context.number,
                "steps": repeats[arm.label] * (1 if single else calls[arm.label]),
                "blocks_ns": [],
                "page_faults": 0,
            }
        taken = 0
        # Only arms that are all here can add turns, since each needs as many as the others.
        while taken < self._blocks or (resident == len(self._arms) and self._short_of_time(arms)):
            taken += 1
            for arm in self._shuffled(self._alive(arms)):
                lead_in = _lead_in(call_ns[arm.label], self._waited_ns[arm.label])
                self._block(arm, lead_in, resident)

    def _short_of_time(self, arms: Sequence[Arm]) -> bool:
        timed = (sum(self._outcomes[arm.label]["round"]["blocks_ns"]) for arm in self._alive(arms))
        return any(ns < self._fixed_timing.least_seconds * 1e9 for ns in timed)

    def _block(self, arm: Arm, lead_in: int, resident: int) -> None:
        outcome = self._outcomes[arm.label]
        timed = outcome["round"]
        request = {
            "op": "block",
            "slot": arm.label,
            "calls": timed["steps"] // self._opened[arm.label]["repeats"],
            "lead_in": lead_in,
            "single": self._context.settings.single_steps is not None,
        }
        reply = self._context.workers[arm.environment].ask(request)
        if reply["status"] == "ok":
            timed["blocks_ns"].append(reply["ns"])
            for label in self._waited_ns:
                self._waited_ns[label] += reply["ns"]
            self._waited_ns[arm.label] = 0
            timed["page_faults"] += reply["page_faults"]
            if readings := reply["readings"]:
                seen = [{**each, "resident": resident} for each in readings]
                outcome.setdefault("readings", []).append(seen)
        else:
            self._outcomes[arm.label] = cast(Outcome, reply)

    def _alive(self, arms: Sequence[Arm]) -> list[Arm]:
        return [arm for arm in arms if self._outcomes[arm.label]["status"] == "ok"]

    def _shuffled(self, arms: Sequence[Arm]) -> list[Arm]:
        return self._random.sample(arms, len(arms))


def _lead_in(call_ns: float, waited_ns: float) -> int:
    settling_ns = min(max(_SETTLING_NS, _SETTLING_SHARE * waited_ns), _LONGEST_SETTLING_NS)
    return 1 + int(settling_ns / call_ns) if call_ns < LEAD_IN_NS else 0


def _waves(arms: Sequence[Arm], width: int) -> Iterator[list[Arm]]:
    """Groups of at most `width` arms, no two of which share a worker."""
    waiting = list(arms)
    while waiting:
        wave = list({arm.environment: arm for arm in waiting}.values())[:width]
        waiting = [arm for arm in waiting if arm not in wave]
        yield wave
