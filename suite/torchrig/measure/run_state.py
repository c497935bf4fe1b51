"""What has been seen so far, and so what is left to measure. The journal replays into it."""

from dataclasses import dataclass, field
from statistics import median
from typing import Any, Literal, NotRequired, TypedDict

from torchrig.plan.cases import Case
from torchrig.plan.planning import ONE_ARM_ROUNDS, Arm, Plan
from torchrig.results.analysis import observations
from torchrig.results.document import Round, RunRound, Status, step_times
from torchrig.results.memory import is_slight, judge_peaks, peak_observations
from torchrig.stats.verdicts import judge

Turns = Literal["block", "round"]
Reading = dict[str, Any]


class Profile(TypedDict):
    """One pass under the profiler. A row is a name, shapes, and a step's calls and nanoseconds."""

    step_ns: float
    operators: list[list[Any]]
    trace: NotRequired[str]


class Outcome(TypedDict):
    """One arm's part in one round of a case. `inspection` comes with its first round.

    `readings` are what the device said after each block, by instance.
    """

    status: Status
    reason: NotRequired[str]
    traceback: NotRequired[str]
    round: NotRequired[Round]
    inspection: NotRequired[dict[str, Any]]
    loaded: NotRequired[list[str]]
    readings: NotRequired[list[list[Reading]]]
    costs: NotRequired[dict[str, float]]
    peaks: NotRequired[dict[str, int]]
    profiles: NotRequired[list[Profile]]


class Entry(TypedDict):
    """`seconds` is what it all cost, which the estimates are fitted to."""

    case: str
    round: int
    turns: Turns
    arms: dict[str, Outcome]
    seconds: NotRequired[float]


@dataclass
class ArmRecord:
    rounds: list[Round] = field(default_factory=list)
    inspection: dict[str, Any] | None = None
    failure: Outcome | None = None
    settled: bool = False
    loaded: set[str] = field(default_factory=set)
    readings: list[list[Reading]] = field(default_factory=list)
    peaks: dict[str, list[int]] = field(default_factory=dict)
    profiles: list[list[Profile]] = field(default_factory=list)

    @property
    def step_ns(self) -> float | None:
        return median(step_times(self.rounds[-1])) if self.rounds else None


@dataclass
class CaseRecord:
    """`weighing` says whether its next round should read the peaks of memory."""

    case: Case
    arms: dict[str, ArmRecord]
    done: int = 0
    turns: Turns = "block"
    weighing: bool = True


class RunState:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.rounds: list[RunRound] = []
        self.cases = {
            case.id: CaseRecord(case, {arm.label: ArmRecord() for arm in plan.arms})
            for case in plan.cases
        }
        self._candidates = [(arm.label, arm.baseline) for arm in plan.arms if arm.baseline]

    def enter(self, entry: Entry) -> None:
        record = self.cases[entry["case"]]
        record.done, record.turns = entry["round"], entry["turns"]
        for label, outcome in entry["arms"].items():
            arm = record.arms[label]
            arm.inspection = outcome.get("inspection", arm.inspection)
            arm.loaded.update(outcome.get("loaded", ()))
            if outcome["status"] == "ok":
                arm.rounds.append(outcome["round"])
                arm.readings += outcome.get("readings", ())
                arm.profiles += [outcome["profiles"]] if "profiles" in outcome else []
                for name, peak in outcome.get("peaks", {}).items():
                    arm.peaks.setdefault(name, []).append(peak)
            else:
                arm.failure = outcome
        record.weighing &= not all(is_slight(arm.peaks) for arm in record.arms.values())
        if any(look.rounds == record.done for look in self.plan.rule.looks):
            self._look(record)

    def _look(self, record: CaseRecord) -> None:
        rule, record.weighing = self.plan.rule, False
        for label, baseline in self._open_pairs(record):
            before, after = record.arms[baseline], record.arms[label]
            peaks = peak_observations(before.peaks, after.peaks).values()
            weighed = all(judge_peaks(seen, rule).settled for seen in peaks)
            after.settled = (
                weighed and judge(observations(before.rounds, after.rounds), rule).settled
            )
            record.weighing |= not weighed

    def open_arms(self, record: CaseRecord) -> list[Arm]:
        """The arms that the case's next round needs."""
        if record.done >= self.plan.max_rounds:
            return []
        wanted = {label for pair in self._open_pairs(record) for label in pair}
        # An arm with nothing to be compared with still gets a time.
        if not self._candidates or record.done < ONE_ARM_ROUNDS:
            wanted = {label for label, arm in record.arms.items() if not arm.failure}
        return [arm for arm in self.plan.arms if arm.label in wanted]

    def due(self) -> tuple[int, list[CaseRecord]]:
        """The next round's number and its cases; none once all have left the run."""
        waiting = [record for record in self.cases.values() if self.open_arms(record)]
        done = min((record.done for record in waiting), default=0)
        return done + 1, [record for record in waiting if record.done == done]

    def _open_pairs(self, record: CaseRecord) -> list[tuple[str, str]]:
        arms = record.arms
        return [
            (label, baseline)
            for label, baseline in self._candidates
            if not (arms[label].settled or arms[label].failure or arms[baseline].failure)
        ]
