"""What has been seen so far, and so what is left to measure. The journal replays into it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import median
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from torchrig.metrics.kinds import RatioMetric
from torchrig.metrics.registry import metrics_of, sampled_metrics, screened_metrics
from torchrig.metrics.step_time import round_observation
from torchrig.plan.cases import Case
from torchrig.plan.planning import ONE_ARM_ROUNDS, Arm, Plan
from torchrig.protocol import Conditions, Failure, FirstCall, Graphs, Lane, Profiled, Start, Warned
from torchrig.results.document import (
    Agreement,
    CurvePlot,
    OutputCheck,
    Round,
    RunRound,
    Status,
    SustainedPlot,
    step_time,
    step_times_by_process,
)
from torchrig.stats.verdicts import spread

Turns = Literal["block", "round"]
Reading = dict[str, Any]


class Inspection(Conditions, FirstCall):
    """What an arm's first round says of a case."""


class Outcome(TypedDict):
    """One arm's part in one round of a case. `inspection` comes with its first round, as do
    `outputs` and `new_warnings`, which are against its baseline, and `against_eager` or why not.

    `readings` are what the device said after each block, by instance. `peaks` has a value of
    each sampled metric, unless taking them ended in a `sample_failure`.

    `start`, `graphs`, `screens`, the sustained run's `plot` and its length come with the first
    round too, as do the calls of its `lead_in` and whether it needs `long_blocks`.

    `cost_samples` are of screened metrics or come with the time, and `cost_failure` names one
    that failed. A program's `curves` come with its first round, and so do the `calls` of torch's
    operators, if they are wanted.
    """

    status: Status
    reason: NotRequired[str]
    traceback: NotRequired[str]
    round: NotRequired[Round]
    inspection: NotRequired[Inspection]
    after_others: NotRequired[bool]
    retried: NotRequired[str]
    lead_in: NotRequired[int]
    long_blocks: NotRequired[bool]
    loaded: NotRequired[list[str]]
    readings: NotRequired[list[list[Reading]]]
    costs: NotRequired[dict[str, float]]
    peaks: NotRequired[dict[str, float]]
    sample_failure: NotRequired[Failure]
    start: NotRequired[Start]
    graphs: NotRequired[Graphs]
    screens: NotRequired[dict[str, float]]
    plot: NotRequired[SustainedPlot]
    curves: NotRequired[dict[str, CurvePlot]]
    sustained_calls: NotRequired[int]
    cost_samples: NotRequired[dict[str, float]]
    cost_failure: NotRequired[tuple[str, Failure]]
    profiles: NotRequired[list[Profiled]]
    outputs: NotRequired[OutputCheck]
    new_warnings: NotRequired[list[Warned]]
    against_eager: NotRequired[Agreement]
    eager_unchecked: NotRequired[str]
    calls: NotRequired[dict[str, list[str]]]


class Entry(TypedDict):
    """`seconds` is what it all cost, which the estimates are fitted to.

    With no `lane` it had the whole machine. `alone` says what went wrong beside or after other
    cases, and did not when it was tried again without them.
    """

    case: str
    round: int
    turns: Turns
    arms: dict[str, Outcome]
    seconds: NotRequired[float]
    lane: NotRequired[Lane]
    alone: NotRequired[str]


class Noise(NamedTuple):
    """One round of an arm against its baseline: the centre and the spread of its log ratios."""

    observation: float
    spread: float

    @classmethod
    def of(cls, baseline: Round, candidate: Round) -> "Noise":
        spreads = map(spread, *map(step_times_by_process, (baseline, candidate)))
        return cls(round_observation(baseline, candidate), median(spreads))


@dataclass
class ArmRecord:
    rounds: list[Round] = field(default_factory=list)
    inspection: Inspection | None = None
    failure: Outcome | None = None
    settled_at: int = 0  # the round
    loaded: set[str] = field(default_factory=set)
    readings: list[list[Reading]] = field(default_factory=list)
    samples: dict[str, list[float]] = field(default_factory=dict)
    sample_failure: Failure | None = None
    start: Start | None = None
    graphs: Graphs | None = None
    screens: dict[str, float] = field(default_factory=dict)
    plot: SustainedPlot | None = None
    curves: dict[str, CurvePlot] = field(default_factory=dict)
    costs: dict[str, float] = field(default_factory=dict)
    cost_failure: tuple[str, Failure] | None = None
    profiles: list[list[Profiled]] = field(default_factory=list)
    outputs: OutputCheck | None = None
    new_warnings: list[Warned] | None = None
    against_eager: Agreement | None = None
    eager_unchecked: str | None = None
    calls: dict[str, list[str]] = field(default_factory=dict)
    lead_in: int = 0
    long_blocks: bool = False
    noise: list[Noise] = field(default_factory=list)

    @property
    def settled(self) -> bool:
        return bool(self.settled_at)

    @property
    def step_ns(self) -> float | None:
        return step_time(self.rounds[-1]) if self.rounds else None


@dataclass
class CaseRecord:
    """`sampling` says whether its next round should read the sampled metrics.

    `confirming` has, for each screened metric, the arms whose next round should sample it.
    One that is `alone`, for that reason, gets the whole machine and processes of its own.
    `seconds` is what its last round cost.
    """

    case: Case
    arms: dict[str, ArmRecord]
    done: int = 0
    turns: Turns = "block"
    sampling: bool = True
    confirming: dict[str, set[str]] = field(default_factory=dict)
    sustained_calls: int | None = None
    alone: str | None = None
    seconds: float = field(default=0, compare=False)

    @property
    def needs_machine(self) -> bool:
        return bool(self.alone) or any(
            uses_others_gpu(arm.readings[:1]) for arm in self.arms.values()
        )

    def in_arm(self, arm: Arm) -> Case:
        return self.case.with_values(arm.params)

    @property
    def imports_slowly(self) -> bool:
        arms = self.arms.values()
        return any(arm.loaded or (arm.start and arm.start["slow_imports"]) for arm in arms)


class RunState:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.rounds: list[RunRound] = []
        self.lanes: list[Lane] = []
        self.cases = {
            case.id: CaseRecord(case, {arm.label: ArmRecord() for arm in plan.arms})
            for case in plan.cases
        }
        self._candidates = [(arm.label, arm.baseline) for arm in plan.arms if arm.baseline]

    @property
    def calls(self) -> tuple[Mapping[str, list[str]], ...]:
        """The operators that each case has called, with those of earlier runs."""
        own = (arm.calls for each in self.cases.values() for arm in each.arms.values())
        return *(self.plan.calls or ()), *filter(None, own)

    def enter(self, entry: Entry) -> None:
        record = self.cases[entry["case"]]
        record.done, record.turns = entry["round"], entry["turns"]
        record.alone, record.seconds = entry.get("alone", record.alone), entry.get("seconds", 0)
        if "lane" in entry and entry["lane"] not in self.lanes:
            self.lanes.append(entry["lane"])
        for label, outcome in entry["arms"].items():
            arm = record.arms[label]
            arm.inspection = outcome.get("inspection", arm.inspection)
            arm.loaded.update(outcome.get("loaded", ()))
            arm.calls = outcome.get("calls", arm.calls)
            if outcome["status"] == "ok":
                arm.outputs = outcome.get("outputs", arm.outputs)
                arm.new_warnings = outcome.get("new_warnings", arm.new_warnings)
                arm.against_eager = outcome.get("against_eager", arm.against_eager)
                arm.eager_unchecked = outcome.get("eager_unchecked", arm.eager_unchecked)
                arm.rounds += [outcome["round"]] if self.plan.settings.timed else []
                arm.readings += outcome.get("readings", ())
                arm.profiles += [outcome["profiles"]] if "profiles" in outcome else []
                record.sustained_calls = outcome.get("sustained_calls", record.sustained_calls)
                _enter_figures(arm, outcome)
            else:
                arm.failure = outcome
        for label, baseline in self._candidates:
            sides = [entry["arms"].get(each) for each in (baseline, label)]
            if len(rounds := [side["round"] for side in sides if side and "round" in side]) == 2:
                record.arms[label].noise.append(Noise.of(*rounds))
        record.sampling &= not all(
            metric.is_slight(arm) for metric in sampled_metrics() for arm in record.arms.values()
        )
        looking = any(look.rounds == record.done for look in self.plan.rule.looks)
        if looking:
            self._look(record)
        record.confirming = {}
        for label, baseline in self._open_pairs(record):
            for metric in screened_metrics():
                seen = metric.observations(record.arms[baseline], record.arms[label]) or []
                if len(seen) == record.done and self._needs_more(metric, seen, looking):
                    record.confirming.setdefault(metric.name, set()).update((label, baseline))

    def _needs_more(self, metric: RatioMetric, seen: list[float], looking: bool) -> bool:
        rule = self.plan.rule
        return not (metric.is_cleared(seen, rule) or (looking and metric.judge(seen, rule).settled))

    def _look(self, record: CaseRecord) -> None:
        record.sampling = False
        for label, baseline in self._open_pairs(record):
            unsettled = [
                metric
                for metric in metrics_of(record.arms[baseline])
                if (seen := metric.observations(record.arms[baseline], record.arms[label]))
                and self._needs_more(metric, seen, looking=True)
                and (metric not in screened_metrics() or len(seen) == record.done)
            ]
            record.arms[label].settled_at = 0 if unsettled else record.done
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


def after_others(label: str, reason: str) -> str:
    return f"It failed ({reason}) in {label} after other cases in its process"


def uses_others_gpu(readings: Iterable[list[Reading]]) -> bool:
    """One that is not its lane's, or any under the target cpu."""
    return any(each.keys() & {"other_gpus", "uses_gpu"} for block in readings for each in block)


def _enter_figures(arm: ArmRecord, outcome: Outcome) -> None:
    arm.lead_in = outcome.get("lead_in", arm.lead_in)
    arm.long_blocks = outcome.get("long_blocks", arm.long_blocks)
    arm.start = outcome.get("start", arm.start)
    arm.graphs = outcome.get("graphs", arm.graphs)
    arm.screens = outcome.get("screens", arm.screens)
    arm.plot = outcome.get("plot", arm.plot)
    arm.curves = outcome.get("curves", arm.curves)
    arm.costs = outcome.get("costs", arm.costs)
    arm.cost_failure = outcome.get("cost_failure", arm.cost_failure)
    for name, value in (outcome.get("peaks", {}) | outcome.get("cost_samples", {})).items():
        arm.samples.setdefault(name, []).append(value)
    if "sample_failure" in outcome:
        arm.sample_failure = outcome["sample_failure"]
        for metric in sampled_metrics():
            arm.samples.pop(metric.name, None)
