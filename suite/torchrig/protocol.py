"""Every message between the host and a worker. Both import this, so it runs on Python 3.8.

A message is one line of JSON. The host sends one request and waits for its reply, whose type the
request names. A request that runs a case's code may get a Failure in its place.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import IO, Any, Callable, Generic, Literal, TypedDict, TypeVar, Union

FailureStatus = Literal["failed", "crashed", "timeout", "out_of_memory", "unsupported", "missing"]
Collector = Literal["frozen", "thawed", "emptied"]
MAY_BE_INHERITED = ("failed", "crashed", "out_of_memory")  # from an earlier case of the process
# Slow imports that torch makes on first use and that are safe before a fork. Once a case has
# needed one, the parent loads it.
SYMBOLIC_SHAPES, DYNAMO = "torch.fx.experimental.symbolic_shapes", "torch._dynamo"
TORCHVISION = "torchvision"
PRELOADABLE = (SYMBOLIC_SHAPES, DYNAMO, TORCHVISION)
RECORDED_CALLS = 3  # a cache or an optimizer's state shows from the second


class Startup(TypedDict):
    """The first line, which an interpreter reads before it has any of our code."""

    code: dict[str, str]
    scratch: str
    padding: int
    spawn: bool


class Done(TypedDict):
    status: Literal["ok"]


class Ready(Done):
    """Torch is imported. A `cold` import used the disk, so its time is not the usual one."""

    cold: bool


class _Retried(TypedDict, total=False):
    retried: str  # how it had failed in a shared child, after other cases


class _FailureDetail(TypedDict, total=False):
    after_others: bool  # in a shared child
    traceback: str
    costs: dict[str, float]


class Failure(_FailureDetail):
    status: FailureStatus
    reason: str


class CpuSeconds(Done):
    """Used so far by the whole machine, if that is known, and by this worker."""

    machine: float | None
    own: float


class Processor(TypedDict):
    """A CPU that may be used. Hardware threads of one physical core have the same `core`."""

    cpu: int
    core: int
    node: int


class Description(Done):
    """An environment and its device. An `exclusive` device admits one arm at a time.

    `gpus` has the UUID of each that it sees, if they are all of one kind and free for lanes.
    """

    target: str
    python: str
    torch: str
    packages: dict[str, str]
    variables: dict[str, str]
    settings: dict[str, Any]
    host: str
    hardware: dict[str, Any]
    exclusive: bool
    warnings: list[str]
    available_memory: int
    processors: list[Processor]
    gpus: list[str]


class Listing(Done):
    """What a file defines, in the terms of its kind of workload."""

    found: list[dict[str, Any]]


class Classifiers(Done):
    """Where each torchvision model has its pretrained weights."""

    addresses: dict[str, str]


class _Listening(TypedDict, total=False):
    calls: str  # a folder, in which the case's processes note the operators that they call


class Build(_Listening):
    """What a child needs to build one case in one arm. `imports` are loaded first."""

    arm: str
    case: str
    target: str
    options: dict[str, Any]
    scratch: str
    files: str
    compile_cache: str
    definition: dict[str, Any]
    params: dict[str, Any]
    axes: dict[str, Any]
    imports: list[str]


Waits = Literal["", "computing", "blocked"]  # the state of threads that a step leaves work to


class Conditions(TypedDict):
    """How a case runs. One call makes `repeats` steps, and a block should last `block_ns`.

    `loaded` are slow imports that it needed, which its parent could have made. A case that
    `rebuilds` is cheap enough to build again for a cleaner sample. One that `waits` leaves work to
    other threads or processes, and each block's time includes that. A `solitary` one has neither.
    """

    step_ns: float
    repeats: int
    block_ns: float
    timing: str
    rank: int
    instances: int
    devices: int
    allocator: Literal["fixed", "stock"]
    rebuilds: bool
    threads: int
    threads_asked: int
    loaded: list[str]
    waits: Waits
    solitary: bool


class Graphs(TypedDict):
    """The counts of torch.compile since the child began."""

    graphs: int
    graph_breaks: int


class FirstCall(TypedDict):
    """What is seen once for a case and arm. A step that `drifts` changes its own inputs."""

    input_hash: str
    first_call_ns: int
    drifts: bool
    work: dict[str, float]
    costs: dict[str, float]
    finite: bool
    graphs: Graphs


class Peak(TypedDict):
    """The most that was resident `above` so many bytes. The worker adds the child's descendants."""

    bytes: int
    above: int


class Start(TypedDict):
    """What starting cost, by the metric's name. The rest is known only after an inspection.

    `slow_imports` are the preloadable modules that it wanted, whether or not the parent had them.
    """

    values: dict[str, float]
    peak: Peak | None
    slow_imports: list[str]


class Opened(Done, _Retried):
    conditions: Conditions
    first_call: FirstCall | None
    start: Start


class Timed(Done):
    """`readings` are what the device said afterwards, one for each instance."""

    ns: int
    page_faults: int
    readings: list[dict[str, Any]]
    graphs: Graphs


class Series(TypedDict):
    """In each of so many `turns`, make `lead_in` untimed calls and time `blocks` of so many calls.

    A turn arrives by the arm's `own` pipe, and leaves by the `following` one. The arm that `leads`
    starts the ring.
    """

    lead_in: int
    blocks: list[int]
    turns: int
    own: str
    following: str
    leads: bool
    most_seconds: float


class TimedSeries(Done):
    """It has fewer blocks than were asked for if time ran out. `own_ns` leaves out the waits.

    `page_faults` are those of each turn's last block.
    """

    blocks_ns: list[int]
    page_faults: int
    own_ns: int
    graphs: Graphs


class Taken(Done):
    replies: dict[str, Union[TimedSeries, Failure]]  # noqa: UP007  (read at run time by tests)


class Cleared(Done):
    """Whether a shared child is `fit` for another case."""

    fit: bool


class Sampled(Done):
    """One value for each sampled metric that this device has, by the metric's name."""

    values: dict[str, float]
    peak: Peak | None


class Held(TypedDict):
    """Bytes: allocated on the heap, resident in the whole tree, and in tensors on a device."""

    allocated: int
    resident: int
    device: int | None


class Sustained(Done):
    """Each step's time, and how much of it went to waiting for a core.

    `background_ns` is the work that the steps left behind, and `others_ns` the CPU time of the
    case's processes and threads, but for torch's pool. It `collected` if the garbage collector
    made a full pass.
    """

    steps_ns: list[int]
    waits_ns: list[int]
    background_ns: int
    others_ns: int
    collected: bool
    graphs: Graphs
    held: Held


class _Trace(TypedDict, total=False):
    trace: str  # gzipped, in Base64


class Profiled(Done, _Trace):
    """A row of `operators` is a name, shapes, and a step's calls and nanoseconds."""

    step_ns: float
    operators: list[list[Any]]


class _LeafDetail(TypedDict, total=False):
    text: str  # the value, or why it is unreadable
    dtype: str
    shape: list[int]
    stored: str  # the dtype in its file, which NumPy has
    quantum: float  # the step between two values of a quantized tensor
    resolution: float  # of numbers that were saved as text: what their last digit is worth
    strides: list[int]
    requires_grad: bool
    shares: str  # the first path that has the same memory


class Leaf(_LeafDetail):
    """One part of an output or of state. A `number` is Python's: one, a list of them, or bytes."""

    kind: Literal["tensor", "number", "text", "unreadable"]
    hash: str


class Call(TypedDict):
    """By path, what a call returned, and the state that is no longer as the setup left it.

    `draws` tells where the generators stand afterwards, if it drew from them.
    """

    outputs: dict[str, Leaf]
    changed: dict[str, Leaf]
    draws: str | None


class Warned(TypedDict):
    category: str
    text: str
    during: Literal["setup", "step"]


class Recording(Done, _Retried):
    """`before` is the state after the setup, and `dtypes` are those that it is known to compute in.

    A `partial` one lacks outputs that stay on its device.
    """

    before: dict[str, Leaf]
    setup_draws: str | None
    calls: list[Call]
    warnings: list[Warned]
    partial: bool
    dtypes: list[str]
    loaded: list[str]


class Curve(TypedDict):
    """The numbers of a series. `text` has the line of each of the first ones.

    `resolutions` say what each one's last digit is worth.
    """

    values: list[float]
    resolutions: list[float]
    text: str


class Left(TypedDict):
    """What a run of a program left behind. Its `warnings` are None if it started no Python.

    `leaves` are those of the files to compare, and `written` the patterns that matched any. A run
    is `jittered` if it was asked to be, and trained. `dtypes` are the coarse ones that it used.
    """

    leaves: dict[str, Leaf]
    checkpoints: list[str]
    written: list[str]
    warnings: list[Warned] | None
    used_torch: bool
    jittered: bool
    dtypes: list[str]


class _RanDetail(TypedDict, total=False):
    left: Left
    profile: Profiled


class Ran(Done, _RanDetail):
    """The costs are those of the whole tree. `series` are by name, and then by process."""

    ns: int
    cpu_ns: int
    peak: int | None
    series: dict[str, dict[str, Curve]]


class Packed(Done):
    """An archive of so many `files`."""

    path: str
    size: int
    files: int


class Pytest(Done):
    python: str
    installed: bool


class Passed(Done):
    warnings: list[Warned]


Tested = Union[Passed, Failure]


class AllTested(Done):
    """By node id. A test that is skipped, or is expected to fail, is `unsupported`."""

    tests: dict[str, Tested]


class Decoded(Done):
    """The chosen token, and the `best` ones with their logits. The first has the prompt's too."""

    ns: int
    token: int
    best: list[list[float]]
    ends: bool
    prompt: list[int]


class Spelling(Done):
    text: str


class Array(TypedDict):
    """Raw elements in Base64. They are repeated or cut short to fill the shape."""

    dtype: str
    shape: list[int]
    data: str


class Template(TypedDict):
    """A call in plain torch. Its `inputs` of that `dtype` are data, and it takes `dtypes` too."""

    setup: str
    call: str
    inputs: dict[str, Array]
    dtype: str
    dtypes: list[str]
    elementwise: bool


class Templates(Done):
    found: list[Template]


class Part(TypedDict, total=False):
    """A tensor that a call returned or changed, or the `text` of another value.

    `path` is an expression that gives it, and `shares` names the input whose memory it is in.
    """

    path: str
    text: str
    dtype: str
    shape: list[int]
    strides: list[int]
    shares: str
    hash: int
    data: str


class _EvaluationDetail(TypedDict, total=False):
    reason: str
    parts: list[Part]
    warnings: list[Warned]
    draws: float  # the generator's next number, if the call drew from it


class Evaluation(_EvaluationDetail):
    """It is `missing` if the compiler was asked for and made no graph."""

    status: Literal["ok", "failed", "crashed", "timeout", "missing"]


class Evaluations(Done):
    found: list[Evaluation]


class Data(Done):
    """So many raw bytes follow its line."""

    size: int


Reply = TypeVar("Reply")
REQUESTS: dict[str, type[Request[Any]]] = {}


class Request(Generic[Reply]):
    """The worker answers it itself, unless it is one of the two kinds below."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        REQUESTS[cls.__name__] = cls


@dataclass(frozen=True)
class Usage(Request[CpuSeconds]):
    """Between rounds. It ends the shared children, whose time counts only once they have ended."""


class Lane(TypedDict):
    """With no `cores` it may use them all. The first of its `gpus` is its own."""

    cores: list[int]
    gpus: list[str]


@dataclass(frozen=True)
class Divide(Request[Done]):
    """Fork a worker for each lane. Until all have exited, messages go as worker/lanes.py says."""

    lanes: list[Lane]


@dataclass(frozen=True)
class TryPipe(Request[Done]):
    """Write a byte to a named pipe of the host's, if it can be reached."""

    path: str


@dataclass(frozen=True)
class Preload(Request[Done]):
    modules: list[str]


@dataclass(frozen=True)
class Append(Request[Done]):
    """Add to a file, since a remote engine can't mount the host's. `data` is in Base64."""

    path: str
    data: str


@dataclass(frozen=True)
class Read(Request[Data]):
    path: str
    offset: int
    size: int


@dataclass(frozen=True)
class Remove(Request[Done]):
    folder: str


@dataclass(frozen=True)
class Close(Request[Union[Done, Cleared, Failure]]):
    """End the child in that slot. A shared one only lets go of its case, unless it has failed.

    Without `keep` it ends too, so that what this case has set up can't hide from the next.
    """

    slot: str
    keep: bool = True


@dataclass(frozen=True)
class Inquiry(Request[Union[Reply, Failure]]):
    """A new child answers it within `timeout` seconds, and then ends."""

    timeout: float


@dataclass(frozen=True)
class Probe(Inquiry[Description]):
    target: str
    options: dict[str, Any]


@dataclass(frozen=True)
class ListClassifiers(Inquiry[Classifiers]):
    pass


@dataclass(frozen=True)
class ListTests(Inquiry[Listing]):
    target: str
    definition: dict[str, Any]
    tag: str | None


@dataclass(frozen=True)
class ListWorkloads(Inquiry[Listing]):
    definition: dict[str, Any]
    paths: dict[str, str]


@dataclass(frozen=True)
class Record(Inquiry[Recording]):
    """Make a case's first `calls`, and describe the leaves at `paths`, or all.

    With a `folder`, their elements go to files there that are named by their hash. Memory is
    handed out filled with the byte `fill`, so that reading it unset shows. With a `jitter`, even
    of 0, the calls are made in float64. `shared` is as in Open.
    """

    build: Build
    calls: int = RECORDED_CALLS
    paths: list[str] | None = None
    folder: str | None = None
    fill: int | None = None
    jitter: float | None = None
    shared: bool = False


@dataclass(frozen=True)
class Prepare(Inquiry[Packed]):
    """Run a program's `prepare` for up to `most_seconds`, and pack the files that it writes."""

    build: Build
    most_seconds: float


@dataclass(frozen=True)
class RunProgram(Inquiry[Ran]):
    """Run it once in a new copy of its folder, for up to `most_seconds`.

    `patterns` are the series to read. A check leaves the elements of its files in the folder
    `values`, and with a seed for `jitter` it disturbs training as rounding might.
    """

    build: Build
    most_seconds: float
    purpose: Literal["time", "check", "profile"]
    patterns: dict[str, str]
    values: str = ""
    jitter: int = 0
    trace: bool = False


@dataclass(frozen=True)
class FindPytest(Inquiry[Pytest]):
    pass


@dataclass(frozen=True)
class ListPytests(Inquiry[Listing]):
    build: Build
    most_seconds: float
    paths: list[str]


@dataclass(frozen=True)
class RunPytests(Inquiry[AllTested]):
    """Of the tests under `paths`, run those in `files`. Each has up to `most_seconds`."""

    build: Build
    most_seconds: float
    paths: list[str]
    files: dict[str, str]


@dataclass(frozen=True)
class ListOperators(Inquiry[Listing]):
    """Those of OpInfo that the target supports."""

    target: str


@dataclass(frozen=True)
class TakeCalls(Inquiry[Listing]):
    """What was noted in the folder that a build has named."""

    folder: str


@dataclass(frozen=True)
class DescribeApi(Inquiry[Listing]):
    """These names of a module, or all its public ones."""

    module: str
    names: list[str] | None


@dataclass(frozen=True)
class MakeTemplates(Inquiry[Templates]):
    """From OpInfo's samples of an operator, and from our own `rows`. The child stays for more."""

    target: str
    operator: str | None
    rows: list[str]


@dataclass(frozen=True)
class Evaluate(Inquiry[Evaluations]):
    """Run each sample, which is code and the places of its inputs in `arrays`, by name.

    Each may compute for `most_seconds`, and after a crash a new child takes the rest. Parts have
    their `data` if `values` are asked for. `fill` is as in Record. The child stays for the arm's
    next samples, unless it is to be `fresh`. Such a child may also be a `new_interpreter`.
    """

    build: Build
    arrays: list[Array]
    samples: list[tuple[str, dict[str, int]]]
    most_seconds: float
    values: bool
    fill: int
    fresh: bool
    new_interpreter: bool = False
    log: str = ""


@dataclass(frozen=True)
class ToChild(Request[Union[Reply, Failure]]):
    """The child in `slot` answers it. That child lives from Open to Close."""

    slot: str


@dataclass(frozen=True)
class Open(ToChild[Opened]):
    """Start the child, which has `timeout` seconds in all, then build and warm up the case.

    With `inspect`, it also times the first call and looks at the data. Otherwise `waits` repeats
    what the inspection found. A `new_interpreter` has none of the parent's slow imports. Arms that
    are built at the same time each have their own `place` among the cores.

    A `shared` child is kept for the arm's next such case. Where a case may come after others, the
    host's memory is `counted_warm`: only what a step adds to the process after its warm-up.
    """

    timeout: float
    build: Build
    allocator: str
    inspect: bool
    warm_calls: int
    place: int
    padding: int
    waits: Waits = ""
    new_interpreter: bool = False
    shared: bool = False
    counted_warm: bool = False


@dataclass(frozen=True)
class Block(ToChild[Timed]):
    """Time `calls` calls after `lead_in` untimed ones. A `single` call also gives its latency."""

    calls: int
    lead_in: int
    single: bool


@dataclass(frozen=True)
class TakeTurns(Request[Taken]):
    """The children in these slots each run their series, all at once."""

    series: dict[str, Series]


@dataclass(frozen=True)
class RunSeries(ToChild[TimedSeries]):
    """From the worker, for one part of TakeTurns."""

    series: Series


@dataclass(frozen=True)
class Sample(ToChild[Sampled]):
    """After the blocks, since it hands free pages back, which the next step must fault in."""


@dataclass(frozen=True)
class Sustain(ToChild[Sustained]):
    """Time up to `steps` calls one by one, for about `most_ns`. Each has the whole timeout.

    The garbage collector ignores the parent's objects while it is `frozen`, and sees them all once
    `thawed`. When `emptied`, it collects before memory is read.
    """

    steps: int
    most_ns: float
    collector: Collector


@dataclass(frozen=True)
class Profile(ToChild[Profiled]):
    calls: int
    lead_in: int
    trace: bool


@dataclass(frozen=True)
class Decode(ToChild[Decoded]):
    """Read that prompt or, with a `token`, add it to the text so far. Then choose the next."""

    prompt: int
    token: int | None


@dataclass(frozen=True)
class Spell(ToChild[Spelling]):
    tokens: list[int]


@dataclass(frozen=True)
class Release(ToChild[Done]):
    """Let go of an exclusive device in good order."""


DONE: Done = {"status": "ok"}


def encode(message: object) -> bytes:
    if isinstance(message, Request):
        message = {"op": type(message).__name__, **vars(message)}
    return json.dumps(message).encode() + b"\n"


def decode(line: bytes, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    """A Request, a reply, or None, which asks a worker to exit."""
    message = json.loads(line, object_hook=object_hook)
    if message and "op" in message:
        return REQUESTS[message.pop("op")](**message)
    return message


def send(stream: IO[bytes], message: object) -> None:
    if isinstance(message, bytes):
        stream.write(encode(Data(status="ok", size=len(message))))
    stream.write(message if isinstance(message, bytes) else encode(message))
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """None once the other side has gone."""
    line = stream.readline()
    return decode(line) if line.endswith(b"\n") else None
