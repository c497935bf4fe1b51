"""One case in one round: a child for each arm, and what has become of each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Protocol, cast

from torchrig.hashing import fingerprint
from torchrig.measure.pool import MAX_PADDING, WorkerPool, Workers, ask_all, bare_build
from torchrig.measure.run_state import CaseRecord, Inspection, Outcome, Turns
from torchrig.metrics.registry import SUSTAINED
from torchrig.plan.planning import Arm, FixedTiming, Plan, Settings
from torchrig.plan.sharing import can_share
from torchrig.protocol import (
    Build,
    Close,
    Conditions,
    Failure,
    Lane,
    Open,
    Opened,
    Release,
    Remove,
    Reply,
    Request,
)


class Notes(Protocol):
    """How a driver tells a user who waits what it is doing."""

    def note(self, text: str) -> None: ...

    def expected(self, case_id: str, round_seconds: float, rounds: list[int]) -> None: ...


@dataclass(frozen=True)
class RoundContext:
    """What the cases of one lane and round share. With no `lane` they have the whole machine.

    `cases` counts those of all lanes. `sharing` are the arms that may have a shared child on a GPU.
    `tested` has, by case, the outcomes of tests that ran together with an earlier one.
    """

    pool: WorkerPool
    workers: Workers
    number: int
    plan: Plan
    progress: Notes
    cases: int = 1
    extra_children: Counter[str] = field(default_factory=Counter)
    sharing: set[str] = field(default_factory=set)
    lane: Lane | None = None
    lane_number: int = 0
    tested: dict[str, dict[str, Outcome]] = field(default_factory=dict)

    @property
    def cores(self) -> int:
        return max(1, len(self.lane["cores"])) if self.lane else self.pool.cores

    @property
    def settings(self) -> Settings:
        return self.plan.settings

    def is_exclusive(self, arm: Arm) -> bool:
        return self.pool.probes[arm.environment]["exclusive"]

    def is_on_gpu(self, arm: Arm) -> bool:
        return self.pool.environments[arm.environment].spec.target == "cuda"

    def share(self, record: CaseRecord, arm: Arm) -> bool:
        """Whether the case is to run in the arm's shared child."""
        # A waiting child would keep a GPU that admits one process from every other.
        if record.alone or any(map(self.is_exclusive, self.plan.arms)):
            return False
        target = self.pool.environments[arm.environment].spec.target
        shared = can_share(record.in_arm(arm), target)
        if shared and self.is_on_gpu(arm):
            self.sharing.add(arm.label)
        return shared

    def forget_compiled(self, record: CaseRecord, arms: Sequence[Arm]) -> None:
        """Before a first round is made again, which must find no cache."""
        for arm in arms:
            self.workers[arm.environment].ask(Remove(self.build_of(record, arm)["compile_cache"]))

    def build_of(self, record: CaseRecord, arm: Arm) -> Build:
        case, built = record.in_arm(arm), self.pool.environments[arm.environment]
        return {
            **bare_build(built, case.definition),
            "arm": arm.label,
            "case": record.case.id,
            "compile_cache": f"{built.runtime.scratch}/compiled/{fingerprint(arm.label, case.id)}",
            "params": {**case.workload.entry, **case.params},
            "axes": dict(case.axes),
            "imports": sorted(record.arms[arm.label].loaded),
        }


class Visit:
    """`opened`, `conditions` and `outcomes` are by label, and have every arm that was opened.

    `earlier` counts the children that have already timed each arm in this round.
    """

    def __init__(
        self,
        context: RoundContext,
        record: CaseRecord,
        arms: Sequence[Arm],
        turns: Turns,
        earlier: int = 0,
    ) -> None:
        self.context, self.record, self.turns = context, record, turns
        self.fixed_timing = context.settings.fixed_timing or FixedTiming()
        seed = f"{context.settings.seed}/{context.number}/{record.case.id}"
        self._random = Random(f"{seed}/{earlier}" if earlier else seed)
        self.arms = self.shuffled(arms)
        self.opened: dict[str, Opened] = {}
        self.conditions: dict[str, Conditions] = {}
        self.outcomes: dict[str, Outcome] = {}
        self.keeps_shared = True
        may_share = not (earlier or self._needs_new_child())
        self.shared = {arm.label for arm in arms if may_share and context.share(record, arm)}

    def _needs_new_child(self) -> bool:
        """The screens time a case's start, and a sustained run or the profiler leaves traces."""
        sustains = {each.name for each in SUSTAINED} & self.record.confirming.keys()
        screens = self.context.number == 1 and self.context.plan.screens(self.record.case)
        return bool(screens or sustains or self.context.settings.profiled)

    def resident(self, group: Sequence[Arm]) -> int:
        """How many of our children may hold a device while `group` is open."""
        busy = self.shared & {arm.label for arm in group}
        return len(group) + len(self.context.sharing - busy)

    def groups(self, arms: Sequence[Arm]) -> list[list[Arm]]:
        """The arms that are open together."""
        return [list(arms)] if arms and self.turns == "block" else [[arm] for arm in arms]

    def open(self, arms: Sequence[Arm]) -> None:
        # The first round times first calls, so there arms open alone. Later, each gets a place.
        known = [each for arm in arms if (each := self.record.arms[arm.label].inspection)]
        for wave in waves(arms, self.places(known) if len(known) == len(arms) else 1):
            requests = [self.opening(arm, place) for place, arm in enumerate(wave)]
            for arm, reply in zip(wave, self.ask_each(wave, requests), strict=True):
                if reply["status"] != "ok":
                    self.fail(arm, reply)
                    continue
                self.opened[arm.label] = reply
                seen = self.conditions[arm.label] = reply["conditions"]
                self.outcomes[arm.label] = Outcome(status="ok", loaded=seen["loaded"])
                if "retried" in reply:
                    self.outcomes[arm.label]["retried"] = reply["retried"]
                if first := reply["first_call"]:
                    self.outcomes[arm.label]["inspection"] = Inspection(**seen, **first)
                    self.outcomes[arm.label]["start"] = reply["start"]

    def reopen(self, wave: Sequence[Arm]) -> list[Opened | Failure]:
        """With the stock allocator, and with the slow imports made before the case is built."""
        requests = []
        for place, arm in enumerate(wave):
            request = replace(self.opening(arm, place), shared=False)
            seen = self.conditions[arm.label]
            request.build["imports"] += seen["loaded"]
            requests.append(
                replace(
                    request, allocator="stock", inspect=False, warm_calls=0, waits=seen["waits"]
                )
            )
        return self.ask_each(wave, requests)

    def close(self, arms: Sequence[Arm]) -> None:
        for arm in filter(self.context.is_exclusive, arms):
            self.ask(arm, Release(arm.label))
        for wave in waves(arms, len(arms)):
            self.ask_each(wave, [Close(arm.label, self.keeps_shared) for arm in wave])

    def ask(self, arm: Arm, request: Request[Reply]) -> Reply:
        return self.context.workers[arm.environment].ask(request)

    def ask_each(self, wave: Sequence[Arm], requests: Sequence[Request[Reply]]) -> list[Reply]:
        by_worker = {arm.environment: each for arm, each in zip(wave, requests, strict=True)}
        return list(ask_all(self.context.workers, by_worker).values())

    def fail(self, arm: Arm, failure: Failure) -> None:
        self.outcomes[arm.label] = cast(Outcome, failure)

    def alive(self, arms: Sequence[Arm]) -> list[Arm]:
        return [arm for arm in arms if self.outcomes[arm.label]["status"] == "ok"]

    def shuffled(self, arms: Sequence[Arm]) -> list[Arm]:
        return self._random.sample(arms, len(arms))

    def places(self, arms: Sequence[Conditions]) -> int:
        """How many such arms can open at once. A user's case may use a file or a port."""
        if not self.record.case.is_built_in:
            return 1
        threads = max((each["threads"] for each in arms), default=1)
        return max(1, self.context.cores // threads)

    def opening(self, arm: Arm, place: int = 0) -> Open:
        known = self.record.arms[arm.label].inspection
        return Open(
            arm.label,
            self.context.settings.timeout,
            self.context.build_of(self.record, arm),
            self.record.case.allocator,
            inspect=known is None,
            warm_calls=self.fixed_timing.warm_calls,
            place=place,
            padding=self._random.randrange(MAX_PADDING),
            waits=known.get("waits", "") if known else "",  # an earlier release's journal lacks it
            shared=arm.label in self.shared,
            counted_warm=self.context.is_on_gpu(arm) and self.record.case.is_built_in,
        )


def waves(arms: Sequence[Arm], width: int) -> Iterator[list[Arm]]:
    """Groups of at most `width` arms, no two of which share a worker."""
    waiting = list(arms)
    while waiting:
        wave = list({arm.environment: arm for arm in waiting}.values())[:width]
        waiting = [arm for arm in waiting if arm not in wave]
        yield wave
