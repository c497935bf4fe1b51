"""What the host itself costs for each lane, with interpreters that only sleep and answer.

Run as a program, this is such an interpreter. The host's side is the real one, down to its sockets.
"""

import os
import sys
import time
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from random import Random
from types import SimpleNamespace
from typing import IO, NamedTuple

from torchrig import protocol
from torchrig.commands.progress import Display
from torchrig.environments.runtimes.interface import Built
from torchrig.environments.runtimes.python import LocalProcess, LocalRuntime
from torchrig.environments.specs import EnvironmentSpec, resolve
from torchrig.environments.temporary import temporary_folder
from torchrig.measure.journal import Journal
from torchrig.measure.pool import WorkerPool
from torchrig.measure.run_state import RunState
from torchrig.measure.running import header_for
from torchrig.measure.scheduler import Scheduler
from torchrig.plan.planning import Settings, make_plan
from torchrig.plan.selection import Selection
from torchrig.plan.suites import load_suite
from torchrig.worker import handover, lanes

STEP_NS, TURN_NOISE, ROUNDS = 180_000, 0.05, 8  # as for the median operator
# What the real worker takes for an operator, in seconds.
_SHARED = {protocol.Open: 0.008, protocol.Record: 0.02, protocol.Close: 0.001}
_OWN = {protocol.Open: 0.025, protocol.Sample: 0.005, protocol.Close: 0.015}


class Load(NamedTuple):
    share: float  # the host's CPU time over the time of all lanes
    rate: float  # visits a second


class _Runtime(LocalRuntime):
    def start(self, arguments: Sequence[str], variables: Mapping[str, str]) -> LocalProcess:
        return super().start([__file__], variables)


def _built(spec: EnvironmentSpec) -> Built:
    return Built(spec, _Runtime(Path(sys.executable), "python", spec), "")


def measured(count: int) -> Load:
    specs = resolve(["current,label=a", "current,label=b"], (), {})
    words = "not threads and not mode" if count > 1 else "sum and not threads and not mode"
    settings = Settings(0, rounds=ROUNDS, lanes=count)
    plan = make_plan([load_suite("operators")], Selection(words), ["a", "b"], settings)
    run_state = RunState(plan)
    with (
        temporary_folder() as out,
        WorkerPool(list(map(_built, specs)), 0) as pool,
        Journal(out / "journal", header_for(plan, out, False), run_state, False) as journal,
        Display(findings=True) as display,
    ):
        started = time.process_time()
        Scheduler(run_state, pool, journal, display).run()
        used = time.process_time() - started
    seconds = sum(each["seconds"] for each in run_state.rounds)
    return Load(used / seconds / count, ROUNDS * len(plan.cases) / seconds)


def _serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    scripted = import_module("measure.scripted_workers")
    pool, random = scripted.ScriptedPool({"it": STEP_NS}, cpus=64), Random(os.getpid())
    pool.block = lambda _worker, _before, calls: calls * STEP_NS * random.gauss(1, TURN_NOISE)
    worker, costs = SimpleNamespace(label="it", key="it", number=0), _OWN
    while request := protocol.receive(requests):
        if isinstance(request, protocol.Divide):
            lanes.divide(
                [{"cores": [], "gpus": []}] * len(request.lanes), requests, replies, _serve
            )
            continue
        if isinstance(request, protocol.TryPipe):
            handover.try_pipe(request.path)
        if isinstance(request, protocol.Open | protocol.Record):
            costs = _SHARED if request.shared else _OWN
        seconds = costs.get(type(request), 0)
        if isinstance(request, protocol.TakeTurns):
            (series,) = request.series.values()
            seconds = (
                2 * series["turns"] * (series["lead_in"] + sum(series["blocks"])) * STEP_NS / 1e9
            )
        time.sleep(seconds)
        protocol.send(replies, pool.answer(worker, request))


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    sys.stdin.buffer.readline()
    import_module("measure.scripted_workers")
    protocol.send(sys.stdout.buffer, protocol.Ready(status="ok", cold=False))
    _serve(sys.stdin.buffer, sys.stdout.buffer)
