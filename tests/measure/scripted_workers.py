"""Workers that answer from a script. tests/worker/test_protocol.py holds them to the real one."""

from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace

from torchrig import protocol
from torchrig.measure.journal import Journal
from torchrig.measure.run_state import RunState
from torchrig.measure.scheduler import Scheduler
from torchrig.plan.planning import Settings, make_plan
from torchrig.plan.selection import Selection
from torchrig.plan.suites import statement_suite

DESCRIPTION = {
    "status": "ok",
    "target": "cpu",
    "python": "3.11",
    "torch": "2.14.1",
    "packages": {},
    "variables": {},
    "settings": {},
    "host": "host",
    "hardware": {"cores": 2, "physical_cores": 2, "os": "Linux 6"},
    "exclusive": False,
    "warnings": [],
    "available_memory": 0,
    "processors": [{"cpu": 0, "core": 0, "node": 0}],
    "gpus": [],
}
NO_GRAPHS = {"graphs": 0, "graph_breaks": 0}


def processors(cores, threads=1, nodes=1):
    """Numbered as Linux does it: first one hardware thread of each core, then their siblings."""
    return [
        {"cpu": cpu, "core": cpu % cores, "node": cpu % cores * nodes // cores}
        for cpu in range(cores * threads)
    ]


class ScriptedWorker:
    """Messages pass through their encoding, as on a pipe. `key` tells it from other lanes'."""

    def __init__(self, pool, label, number, lane=None):
        self.pool, self.label, self.number, self.lane = pool, label, number, lane
        self.key = label if lane is None else (label, *lane["cores"])

    def send(self, request):
        self.request = protocol.decode(protocol.encode(request))

    def receive(self):
        return protocol.decode(protocol.encode(self.pool.answer(self, self.request)))

    def read_file(self, path, offset, size):
        return bytes(self.ask(protocol.Read(path, offset, size))["size"])

    def ask(self, request):
        self.send(request)
        return self.receive()


class ScriptedPool:
    """`fault` may give a reply in place of the usual one, and `conditions` change each Opened.

    `sustained` and `held` give the time of a child's nth sustained step, and its bytes after it.
    With `pipes` its arms pass the turn themselves, and `block` gives the time of each such block.
    """

    cores = 2

    def __init__(self, step_ns, fault=lambda *_: None, cpus=1, pipes=False):
        self.unfetched = {}
        ring = SimpleNamespace(ring=lambda lane, arms: [f"{lane}-{n}" for n in range(arms)])
        self.pipes, self.sittings = ring if pipes else None, []
        self.block = lambda worker, before, calls: self.step_ns[worker.label] * calls
        self.step_ns, self.fault, self.log, self.resident, self.restarts = step_ns, fault, [], {}, 0
        self.repeats, self.conditions = {}, {}
        self.samples = lambda worker: {"peak_host_memory": 0}
        self.start = lambda worker: {"import_time": 10**9, "setup_time": 0, "startup_memory": 0}
        self.sustained = lambda worker, n: (
            self.step_ns[worker.label] * self.repeats.get(worker.label, 1)
        )
        self.held, self.made = lambda worker, n: 0, {}
        built = SimpleNamespace(
            spec=SimpleNamespace(label="", target="cpu", options={"instances": 1}),
            runtime=SimpleNamespace(scratch=""),
        )
        self.environments = dict.fromkeys(step_ns, built)
        self.probes = {label: DESCRIPTION | {"processors": processors(cpus)} for label in step_ns}

    def workers(self, sitting, upcoming=()):
        self.sittings.append(sitting)
        return {label: ScriptedWorker(self, label, sitting.round) for label in self.step_ns}

    @contextmanager
    def divided(self, workers, lanes):
        yield [
            {label: ScriptedWorker(self, label, it.number, lane) for label, it in workers.items()}
            for lane in lanes
        ]

    def other_runs(self):
        return 0

    def require_devices(self, workers):
        pass

    def dismiss(self, sitting):
        assert not self.resident

    def restart(self):
        self.restarts += 1
        self.resident.clear()

    def answer(self, worker, request):
        label, key = worker.label, worker.key
        if isinstance(request, protocol.TakeTurns):
            parts = (protocol.RunSeries(*each) for each in request.series.items())
            return {"status": "ok", "replies": {it.slot: self.answer(worker, it) for it in parts}}
        if isinstance(request, protocol.Open):
            self.resident[key] = request.build["definition"]["stmt"]
            self.made[key] = 0
        if isinstance(request, protocol.ToChild | protocol.Close):
            operation = type(request).__name__.lower()
            self.log.append((worker.number, self.resident[key], operation, label))
        if isinstance(request, protocol.Close):
            del self.resident[key]
        return self.fault(self, worker, request) or {"status": "ok"} | self._usual(worker, request)

    def _usual(self, worker, request):
        step, repeats = self.step_ns[worker.label], self.repeats.get(worker.label, 1)
        match request:
            case protocol.Usage():
                return {"machine": None, "own": 0}
            case protocol.Probe():
                return self.probes[worker.label]
            case protocol.Open():
                conditions = {"step_ns": step, "repeats": repeats, "block_ns": 1e6, "rank": 0}
                conditions |= {"timing": "wall", "instances": 1, "devices": 1, "rebuilds": True}
                conditions |= {"threads": 1, "threads_asked": 1, "loaded": [], "waits": ""}
                conditions |= {"solitary": True}
                conditions |= {"allocator": request.allocator, **self.conditions}
                first = {"input_hash": "", "first_call_ns": step, "drifts": False}
                first |= {"work": {}, "costs": {}, "finite": True, "graphs": NO_GRAPHS}
                start = {"values": self.start(worker), "peak": None, "slow_imports": []}
                first = first if request.inspect else None
                return {"conditions": conditions, "first_call": first, "start": start}
            case protocol.Record():
                outputs = {"output": {"kind": "text", "hash": "0" * 32, "text": "0"}}
                calls = [{"outputs": outputs, "changed": {}, "draws": None}] * 3
                seen = {"before": {}, "setup_draws": None, "calls": calls, "warnings": []}
                return seen | {"partial": False, "dtypes": [], "loaded": []}
            case protocol.Read():
                return {"size": request.size}
            case protocol.Block():
                ns = step * repeats * request.calls
                return {"ns": ns, "page_faults": 0, "readings": [], "graphs": NO_GRAPHS}
            case protocol.RunSeries(series=series):
                calls = series["blocks"]
                times = [
                    round(self.block(worker, series["lead_in"] + sum(calls[:index]), calls[index]))
                    for _ in range(series["turns"])
                    for index in range(len(calls))
                ]
                seen = {"blocks_ns": times, "page_faults": 0, "own_ns": sum(times)}
                return seen | {"graphs": NO_GRAPHS}
            case protocol.Sustain():
                begun = self.made[worker.key]
                made = self.made[worker.key] = begun + request.steps
                times = [self.sustained(worker, n) for n in range(begun + 1, made + 1)]
                held = {"allocated": self.held(worker, made), "resident": 0, "device": None}
                seen = {"steps_ns": times, "waits_ns": [0] * len(times), "background_ns": 0}
                return seen | {
                    "others_ns": 0,
                    "collected": False,
                    "graphs": NO_GRAPHS,
                    "held": held,
                }
            case protocol.Sample():
                return {"values": self.samples(worker), "peak": None}
            case protocol.Profile():
                return {"step_ns": step, "operators": []} | ({"trace": ""} if request.trace else {})
        return {}


QUIET = SimpleNamespace(
    round=lambda *_: None,
    case=lambda *_: None,
    measured=lambda *_: None,
    note=lambda _: None,
    expected=lambda *_: None,
)


def run(folder, pool, resume=False, seed=1, suite=None, progress=QUIET, **settings):
    """By default six statements, from u to z. Returns the run's state, and how it ended."""
    suite = suite or statement_suite("", tuple("uvwxyz"))
    plan = make_plan([suite], Selection(), list(pool.step_ns), Settings(seed, **settings))
    run_state = RunState(plan)
    folder.mkdir(exist_ok=True)
    with Journal(folder / "journal", {}, run_state, resume) as journal:
        return run_state, Scheduler(run_state, pool, journal, progress, count().__next__).run()


def result_of(folder, pool, **settings):
    """The file that such a run leaves."""
    from torchrig.measure.assembly import assemble
    from torchrig.results.files import write_result

    run_state, ending = run(folder, pool, **settings)
    environments = [
        {"label": label, "pinned": True, "packages": {}, "variables": {}} for label in pool.step_ns
    ]
    header = {"run": "run", "started": "2026-01-01T00:00:00+00:00"}
    result = assemble(run_state, header, ending, environments, pool.probes)
    write_result(result, folder / "result.json")
    return folder / "result.json"


def side(record, label):
    return {"arm": label, "status": "ok", "rounds": record.arms[label].rounds, "metrics": {}}
