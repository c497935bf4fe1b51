"""The result document's types. schemas/result.schema.json defines and describes the format."""

import math
from statistics import median
from typing import Any, Final, Literal, NotRequired, TypedDict, get_args

FORMAT: Final = "torchrig-result"
FORMAT_VERSION: Final = 2
TIME: Final = "time"
FIRST_CALL: Final = "first_call"
COMPILE: Final = "compile"
# What a row of outputs has `compared`, by its details, if that is less than outputs.
EXIT_STATUS: Final = "exit status"
TEST: Final = "test"
CONFORMANCE: Final = "conformance"  # the suite, its kind of case, and how their ids begin
FLAKY: Final = "it is flaky: "  # begins the reason of such a test

Scalar = str | int | float | bool | None
Value = Scalar | list["Value"]
Status = Literal["ok", "failed", "crashed", "timeout", "out_of_memory", "unsupported", "missing"]
Verdict = Literal[
    "slower",
    "faster",
    "same",
    "undecided",
    "unpaired",
    "larger",
    "smaller",
    "identical",
    "close",
    "differs",
    "unchecked",
    "new",
]
State = Literal["complete", "out_of_budget", "interrupted", "failed", "imported"]

FAILURES: Final = ("failed", "crashed", "timeout", "out_of_memory")


class Tool(TypedDict):
    name: str
    version: str | None


class Shard(TypedDict):
    index: int
    count: int
    plan_hash: str


class RunPlan(TypedDict):
    seed: int
    suites: list[str]
    rounds: int | None
    budget_s: float | None
    timeout_s: float
    across: str | None
    flags: NotRequired[list[str]]
    shard: NotRequired[Shard]
    options: NotRequired[dict[str, Any]]
    timed: NotRequired[bool]
    sustain_s: NotRequired[float]


class Look(TypedDict):
    rounds: int
    alpha: float


class Analysis(TypedDict):
    rule: str
    alpha: float
    margin: float
    comparisons: int
    looks: list[Look]
    original_margin: NotRequired[float]


class RunRound(TypedDict):
    round: int
    seconds: float
    other_cpu: float | None
    other_runs: NotRequired[int]


class Run(TypedDict):
    id: str
    tool: Tool
    started: str | None
    finished: str | None
    state: State
    plan: NotRequired[RunPlan]
    analysis: NotRequired[Analysis]
    rounds: NotRequired[list[RunRound]]
    sources: NotRequired[dict[str, str]]
    warnings: list[str]
    details: NotRequired[dict[str, Any]]


class Host(TypedDict):
    id: str
    hardware: dict[str, Any]


class Image(TypedDict):
    tag: str
    id: str
    base: NotRequired[str]
    base_digest: NotRequired[str]


class Artifact(TypedDict):
    name: str
    sha256: str


class ProjectRecord(TypedDict):
    file: str
    locked: bool
    commit: NotRequired[str]
    modified: NotRequired[bool]


class IndexRecord(TypedDict):
    address: str
    flat: bool
    packages: list[str]


class Environment(TypedDict):
    label: str
    spec: NotRequired[str]
    target: NotRequired[str]
    runtime: NotRequired[str]
    pinned: bool
    python: NotRequired[str]
    torch: NotRequired[str]
    packages: dict[str, str]
    variables: dict[str, str]
    lock: NotRequired[str]
    image: NotRequired[Image]
    artifacts: NotRequired[list[Artifact]]
    project: NotRequired[ProjectRecord]
    indexes: NotRequired[list[IndexRecord]]
    files: NotRequired[Artifact]
    settings: NotRequired[dict[str, Any]]
    details: NotRequired[dict[str, Any]]


class Arm(TypedDict):
    label: str
    run: str
    environment: str
    params: dict[str, Value]
    baseline: str | None


class Round(TypedDict):
    round: int
    steps: int
    blocks_ns: list[int]
    page_faults: NotRequired[int]
    processes: NotRequired[int]


class Metric(TypedDict):
    unit: str
    better: Literal["lower", "higher"]
    value: float
    low: NotRequired[float]
    high: NotRequired[float]
    samples: NotRequired[list[float]]
    screen: NotRequired[float]


class SustainedPlot(TypedDict):
    steps: list[int]
    mean_ns: list[int]
    worst_ns: list[int]
    memory_steps: list[int]
    host_bytes: list[int]
    device_bytes: NotRequired[list[int]]


class CurvePlot(TypedDict):
    steps: list[int]
    values: list[float | None]
    low: NotRequired[list[float | None]]
    high: NotRequired[list[float | None]]


class Agreement(TypedDict):
    agree: bool
    reason: NotRequired[str]
    max_abs_error: NotRequired[float]
    max_rel_error: NotRequired[float]
    cosine: NotRequired[float]


class OutputRules(TypedDict, total=False):
    rtol: float
    atol: float
    ignore: list[str]


class Difference(TypedDict):
    call: int
    path: str
    index: NotRequired[list[int]]
    baseline: str
    candidate: str
    elements: NotRequired[int]
    of: NotRequired[int]


Aspect = Literal[
    "api", "crash", "error", "form", "values", "gradient", "stream", "strides", "warning"
]
Reading = Literal["regression", "change", "fix", "warning", "harmless"]
READINGS: tuple[Reading, ...] = get_args(Reading)  # the gravest first
ORDINARY: Final = "with ordinary values"  # the kind of a finding that needs no awkward input


class Change(TypedDict):
    """One thing that the suite `conformance` found in an operator."""

    aspect: Aspect
    reading: Reading
    kind: str
    dtypes: list[str]
    text: str
    script: str
    samples: int
    reference: NotRequired[str]
    closer: NotRequired[str | None]


class OutputCheck(TypedDict):
    """The fields of a comparison that say how outputs compare."""

    verdict: Verdict
    reason: str | None
    outputs: Agreement | None
    closer: NotRequired[str | None]
    differences: NotRequired[list[Difference]]
    notes: NotRequired[list[str]]
    findings: NotRequired[list[Change]]
    called: NotRequired[list[str]]
    details: NotRequired[dict[str, Any]]


class NewWarning(TypedDict):
    category: str
    text: str
    during: Literal["setup", "step"]


class Measurement(TypedDict):
    arm: str
    status: Status
    reason: NotRequired[str]
    traceback: NotRequired[str]
    host: NotRequired[str]
    definition: NotRequired[str]
    turns: NotRequired[Literal["block", "round"]]
    allocator: NotRequired[Literal["fixed", "stock"]]
    timing: NotRequired[str]
    threads: NotRequired[int]
    input_hash: NotRequired[str]
    against_eager: NotRequired[Agreement]
    sustained: NotRequired[SustainedPlot]
    curves: NotRequired[dict[str, CurvePlot]]
    rounds: list[Round]
    metrics: dict[str, Metric]
    details: NotRequired[dict[str, Any]]


class Case(TypedDict):
    id: str
    workload: str
    params: dict[str, Value]
    label: NotRequired[str]
    sub_label: NotRequired[str]
    description: NotRequired[str]
    hidden_axes: NotRequired[list[str]]
    entry: NotRequired[dict[str, Any]]
    work: NotRequired[dict[str, float]]
    output_rules: NotRequired[OutputRules]
    warnings: list[str]
    measurements: list[Measurement]
    details: NotRequired[dict[str, Any]]


class Bounds(TypedDict):
    change: list[float]
    equivalence: list[float]


class Part(TypedDict):
    baseline: float
    candidate: float
    low: float | None
    high: float | None
    share: float | None


class ShapeUse(TypedDict):
    inputs: str
    baseline: float
    candidate: float
    calls: list[float]


class Operator(Part):
    name: str
    calls: list[float]
    shapes: list[ShapeUse]


class Explanation(TypedDict):
    rounds: int
    step: Part
    inside: Part
    outside: Part
    operators: list[Operator]


class Comparison(TypedDict):
    case: str
    metric: str
    baseline: str
    candidate: str
    status: Status
    baseline_status: Status
    candidate_status: Status
    reason: str | None
    paired: bool
    ratio: float | None
    low: float | None
    high: float | None
    verdict: Verdict | None
    rounds: int
    bounds: Bounds | None
    rounds_needed: int | None
    outputs: Agreement | None
    explanation: NotRequired[Explanation]
    closer: NotRequired[str | None]
    differences: NotRequired[list[Difference]]
    notes: NotRequired[list[str]]
    findings: NotRequired[list[Change]]
    called: NotRequired[list[str]]
    sampled: NotRequired[bool]
    warnings: NotRequired[list[NewWarning]]
    details: NotRequired[dict[str, Any]]


class Result(TypedDict):
    format: str
    format_version: int
    runs: list[Run]
    hosts: list[Host]
    environments: list[Environment]
    arms: list[Arm]
    definitions: dict[str, dict[str, Any]]
    cases: list[Case]
    comparisons: list[Comparison]
    answers: NotRequired[list[dict[str, Any]]]


def step_times(round_: Round) -> list[float]:
    """Nanoseconds for one step, in each block of a round."""
    return [block / round_["steps"] for block in round_["blocks_ns"]]


def step_times_by_process(round_: Round) -> list[list[float]]:
    times = step_times(round_)
    count = len(times) // round_.get("processes", 1)
    return [times[start : start + count] for start in range(0, len(times), count)]


def step_time(round_: Round) -> float:
    """A round's time for one step: the median in each process, and the geometric mean of those."""
    medians = [median(each) for each in step_times_by_process(round_)]
    return float(math.prod(medians) ** (1 / len(medians)))
