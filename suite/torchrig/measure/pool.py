"""The live interpreters: a fresh one for each environment in each round, and each allocator."""

import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from random import Random
from types import TracebackType
from typing import Any, NamedTuple

from torchrig.environments.building import Built
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.targets import no_device
from torchrig.environments.workers import START_SECONDS, Worker, WorkerLost, other_hosts
from torchrig.errors import BuildError, MeasureError
from torchrig.measure.given_packages import variables_for
from torchrig.measure.pipes import Pipes, open_pipes
from torchrig.protocol import Build, Description, Failure, Inquiry, Lane, Probe, Reply, Request

Workers = dict[str, Worker]

MAX_PADDING = 1 << 16  # bytes; under glibc's mmap threshold, so that it moves the heap
_ENGINE_SECONDS = 20
_INTERPRETER_BYTES = 1 << 30  # twice what one takes with torch loaded, to leave room for cases
# glibc's cache of small blocks takes the offcuts of an aligned one. A step's result then alternates
# between two addresses in some processes and not in others, which can double its time.
_TUNABLES, _NO_THREAD_CACHE = "GLIBC_TUNABLES", "glibc.malloc.tcache_count=0"


class Sitting(NamedTuple):
    """The cases of one round that have one allocator, which is set as an interpreter starts."""

    round: int
    allocator: str = "stock"


_PROBING = Sitting(0)


class WorkerPool:
    """Owns the runtimes and every worker in them.

    `probes` is filled on entry. One that is not `probing` needs no device, and only inquires.
    With `timed_imports`, no round gets an interpreter that had to read torch from the disk.
    In a `crowded` one, threads may outnumber a lane's cores, so they sleep while they wait.
    It has `pipes` if every environment can reach them. `unfetched` says, by repository, why a
    model's files could not be supplied.
    """

    def __init__(
        self,
        environments: Sequence[Built],
        seed: int,
        probing: bool = True,
        timed_imports: bool = False,
        crowded: bool = False,
    ) -> None:
        self.environments = {built.spec.label: built for built in environments}
        self.probes: dict[str, Description] = {}
        self._seed, self._probing, self._timed_imports = seed, probing, timed_imports
        self._cold = False
        self._waiting = {"OMP_WAIT_POLICY": "PASSIVE"} if crowded else {}
        self.pipes: Pipes | None = None
        self._untried: Pipes | None = None
        self._started: dict[Sitting, Workers] = {}
        self._runtimes = ExitStack()
        self._files: dict[tuple[str, str], Path] = {}  # by environment and name
        self._supplied: set[tuple[str, str]] = set()
        self.unfetched: dict[str, str] = {}

    def __enter__(self) -> "WorkerPool":
        try:
            self._open_runtimes()
            self._probe()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, _kind: object, _error: object, _trace: TracebackType | None) -> None:
        self.close()

    @property
    def cores(self) -> int:
        return int(min(probe["hardware"]["physical_cores"] for probe in self.probes.values()))

    def inquire(
        self, inquiry_for: Callable[[EnvironmentSpec], Inquiry[Reply]]
    ) -> dict[str, Reply | Failure]:
        """Before the first round, ask a child in each environment one question."""
        specs = [built.spec for built in self.environments.values()]
        self._send_files(self._started[_PROBING])
        on_cpu = [spec for spec in specs if spec.target == "cpu"]
        replies: dict[str, Reply | Failure] = {}
        # One at a time on a device, which may admit only one process.
        for group in (on_cpu, *([spec] for spec in specs if spec.target != "cpu")):
            replies |= ask_all(
                self._started[_PROBING], {spec.label: inquiry_for(spec) for spec in group}
            )
        return {label: replies[label] for label in self.environments}

    def inquirer(self, label: str) -> Worker:
        """One environment's worker, before the first round."""
        self._send_files(self._started[_PROBING])
        return self._started[_PROBING][label]

    def supply(self, label: str, files: Mapping[str, Path]) -> None:
        """Have files, by name, in an environment's `files_folder` from its next request on."""
        self._files |= {(label, name): path for name, path in files.items()}

    def workers(self, sitting: Sitting, upcoming: Sequence[Sitting] = ()) -> Workers:
        """Those of `upcoming` sittings start too, as far as there is room.

        All have finished importing on return, and a waiting one uses no CPU.
        """
        if sitting not in self._started:
            # The probe's workers have served no case, so the first round may have them.
            if sitting.allocator == "fixed" or (self._cold and self._timed_imports):
                self.dismiss(_PROBING)
            if spare := self._started.pop(_PROBING, None):
                self._started[sitting] = spare
            else:
                lacking = [each for each in upcoming if each not in self._started]
                self._start([sitting, *lacking][: self._room()])
        if self._untried:
            reached = all(map(self._untried.reach, self._started[sitting].values()))
            self.pipes, self._untried = self._untried if reached else None, None
        self._send_files(self._started[sitting])
        return self._started[sitting]

    def _send_files(self, workers: Workers) -> None:
        for label, name in sorted(self._files.keys() - self._supplied):
            folder = files_folder(self.environments[label])
            workers[label].send_file(self._files[label, name], f"{folder}/{name}")
            self._supplied.add((label, name))

    @contextmanager
    def divided(self, workers: Workers, lanes: list[Lane]) -> Iterator[list[Workers]]:
        """The workers of each lane."""
        with ExitStack() as stack:
            parts = {k: stack.enter_context(worker.divided(lanes)) for k, worker in workers.items()}
            yield [
                dict(zip(parts, each, strict=True)) for each in zip(*parts.values(), strict=True)
            ]

    def require_devices(self, workers: Workers) -> None:
        """After a case. Its failure is the case's own only if a new process can use the device."""
        for label, worker in workers.items():
            spec = self.environments[label].spec
            if worker.faulted and spec.target != "cpu":
                reply = worker.ask(_probe_of(spec))
                if reply["status"] != "ok":
                    raise MeasureError(
                        f"The device of {label} has stopped working: {reply['reason']}."
                    )
            worker.faulted = False

    def dismiss(self, sitting: Sitting) -> None:
        workers = self._started.pop(sitting, {}).values()
        for worker in workers:
            worker.release()
        for worker in workers:
            worker.end()

    def restart(self) -> None:
        """An engine that restarts is away for a while."""
        deadline = time.monotonic() + _ENGINE_SECONDS
        self._supplied.clear()
        while True:
            self.close()
            try:
                return self._open_runtimes()
            except BuildError:
                if time.monotonic() >= deadline:
                    raise
            time.sleep(1)

    def other_runs(self) -> int:
        return other_hosts()

    def close(self) -> None:
        for workers in self._started.values():
            for worker in workers.values():
                worker.release()
        # The runtimes go first: a container takes its interpreters with it, however busy they are.
        try:
            self._runtimes.close()
        finally:
            for sitting in list(self._started):
                self.dismiss(sitting)

    def _room(self) -> int:
        memory = min(probe["available_memory"] for probe in self.probes.values())
        return int(max(1, min(self.cores, memory // _INTERPRETER_BYTES) // len(self.environments)))

    def _start(self, sittings: Collection[Sitting]) -> None:
        for sitting in sittings:
            workers = self._started[sitting] = {}
            environments = list(self.environments.items())
            if sitting != _PROBING:
                # The order can settle the core on which each imports, and the pages that it gets.
                Random(f"{self._seed}/{sitting.round}/order").shuffle(environments)
            for label, built in environments:
                # Each arm draws its own, so that no lucky layout stays with one of them.
                random = Random(f"{self._seed}/{sitting.round}/{label}")
                # But the first round compares outputs, where sets must iterate in one order.
                hashing = Random(self._seed) if sitting.round <= 1 else random
                variables = {
                    "PYTHONHASHSEED": str(hashing.randrange(1, 1 << 32)),
                    # Or a library's `is_available()` would start CUDA before the fork.
                    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
                    **self._waiting,
                    **variables_for(built.spec.text, built.lock.wheels if built.lock else ()),
                    **built.spec.variables,
                }
                if sitting.allocator == "fixed":
                    theirs = self.probes[label]["variables"].get(_TUNABLES)
                    variables[_TUNABLES] = ":".join(filter(None, [_NO_THREAD_CACHE, theirs]))
                spawn = os.environ.get("TORCHRIG_SPAWN") == "1"
                workers[label] = Worker.start(
                    label, built.runtime, variables, random.randrange(MAX_PADDING), spawn
                )
        for sitting in sittings:
            for worker in self._started[sitting].values():
                self._cold |= worker.receive()["cold"]

    def _probe(self) -> None:
        try:
            self._start([_PROBING])
        except WorkerLost as error:
            raise BuildError(
                f"{error}\nAn environment needs Python 3.8 or later, with torch."
            ) from error
        if not self._probing:
            return
        replies = self.inquire(_probe_of)
        for label, reply in replies.items():
            if reply["status"] != "ok":
                raise no_device(self.environments[label].spec, reply["reason"])
            self.probes[label] = reply

    def _open_runtimes(self) -> None:
        pipes = self._untried = self._runtimes.enter_context(open_pipes())
        for built in self.environments.values():
            self._runtimes.callback(built.runtime.close)
            built.runtime.open(pipes.folder)


def _probe_of(spec: EnvironmentSpec) -> Probe:
    return Probe(START_SECONDS, spec.target, dict(spec.options))


def files_folder(built: Built) -> str:
    return f"{built.runtime.scratch}/files"


def bare_build(built: Built, definition: dict[str, Any]) -> Build:
    """For work in an environment that belongs to no case and arm."""
    return {
        "arm": built.spec.label,
        "case": "",
        "target": built.spec.target,
        "options": dict(built.spec.options),
        "scratch": built.runtime.scratch,
        "files": files_folder(built),
        "compile_cache": f"{built.runtime.scratch}/compiled/none",
        "definition": definition,
        "params": {},
        "axes": {"threads": "all"},
        "imports": [],
    }


def ask_all(workers: Workers, requests: Mapping[str, Request[Reply]]) -> dict[str, Reply]:
    """Put a request to each of several workers, which then work at the same time."""
    for label, request in requests.items():
        workers[label].send(request)
    return {label: workers[label].receive() for label in requests}
