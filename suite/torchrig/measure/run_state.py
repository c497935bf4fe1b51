"""What has been seen so far, and so what is left to measure. The journal replays into it."""

from dataclasses import dataclass, field
from statistics import median
from typing import Any, Literal, NotRequired, TypedDict

from torchrig.metrics.registry import METRICS, sampled_metrics
from torchrig.plan.cases import Case
from torchrig.plan.planning import ONE_ARM_ROUNDS, Arm, Plan
from torchrig.protocol import Conditions, Failure, FirstCall, Profiled, Warned
from torchrig.results.document import Agreement, OutputCheck, Round, RunRound, Status, step_times

Turns = Literal["block", "round"]
Reading = dict[str, Any]


class Inspection(Conditions, FirstCall):
    """What an arm's first round says of a case."""


class Outcome(TypedDict):
    """One arm's part in one round of a case. `inspection` comes with its first round, as do
    `outputs` and `new_warnings`, which are against its baseline, and `against_eager` or why not.

    `readings` are what the device said after each block, by instance. `peaks` has a value of
    each sampled metric, unless taking them ended in a `sample_failure`.
    """

    status: Status
    reason: NotRequired[str]
    traceback: NotRequired[str]
    round: NotRequired[Round]
    inspection: NotRequired[Inspection]
    loaded: NotRequired[list[str]]
    readings: NotRequired[list[list[Reading]]]
    costs: NotRequired[dict[str, float]]
    peaks: NotRequired[dict[str, float]]
    sample_failure: NotRequired[Failure]
    profiles: NotRequired[list[Profiled]]
    outputs: NotRequired[OutputCheck]
    new_warnings: NotRequired[list[Warned]]
    against_eager: NotRequired[Agreement]
    eager_unchecked: NotRequired[str]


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
    inspection: Inspection | None = None
    failure: Outcome | None = None
    settled: bool = False
    loaded: set[str] = field(default_factory=set)
    readings: list[list[Reading]] = field(default_factory=list)
    samples: dict[str, list[float]] = field(default_factory=dict)
    sample_failure: Failure | None = None
    profiles: list[list[Profiled]] = field(default_factory=list)
    outputs: OutputCheck | None = None
    new_warnings: list[Warned] | None = None
    against_eager: Agreement | None = None
    eager_unchecked: str | None = None

    @property
    def step_ns(self) -> float | None:
        return median(step_times(self.rounds[-1])) if self.rounds else None


@dataclass
class CaseRecord:
    """`sampling` says whether its next round should read the sampled metrics."""

    case: Case
    arms: dict[str, ArmRecord]
    done: int = 0
    turns: Turns = "block"
    sampling: bool = True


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
                arm.outputs = outcome.get("outputs", arm.outputs)
                arm.new_warnings = outcome.get("new_warnings", arm.new_warnings)
                arm.against_eager = outcome.get("against_eager", arm.against_eager)
                arm.eager_unchecked = outcome.get("eager_unchecked", arm.eager_unchecked)
                arm.rounds += [outcome["round"]] if self.plan.settings.timed else []
                arm.readings += outcome.get("readings", ())
                arm.profiles += [outcome["profiles"]] if "profiles" in outcome else []
                for name, value in outcome.get("peaks", {}).items():
                    arm.samples.setdefault(name, []).append(value)
                if "sample_failure" in outcome:
                    arm.sample_failure, arm.samples = outcome["sample_failure"], {}
            else:
                arm.failure = outcome
        record.sampling &= not all(
            metric.is_slight(arm) for metric in sampled_metrics() for arm in record.arms.values()
        )
        if any(look.rounds == record.done for look in self.plan.rule.looks):
            self._look(record)

    def _look(self, record: CaseRecord) -> None:
        record.sampling = False
        for label, baseline in self._open_pairs(record):
            unsettled = [
                metric
                for metric in METRICS.values()
                if (seen := metric.observations(record.arms[baseline], record.arms[label]))
                and not metric.judge(seen, self.plan.rule).settled
            ]
            record.arms[label].settled = not unsettled
            record.sampling |= any(metric in unsettled for metric in sampled_metrics())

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
