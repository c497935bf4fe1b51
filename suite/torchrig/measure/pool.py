"""The live interpreters: a fresh one for each environment in each round."""

import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from random import Random
from types import TracebackType

from torchrig.environments.building import Built
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.targets import no_device
from torchrig.environments.workers import START_SECONDS, Worker, WorkerLost, other_hosts
from torchrig.errors import BuildError, MeasureError
from torchrig.protocol import Description, Failure, Inquiry, Probe, Reply, Request

Workers = dict[str, Worker]

MAX_PADDING = 1 << 16  # bytes; under glibc's mmap threshold, so that it moves the heap
_ENGINE_SECONDS = 20
_INTERPRETER_BYTES = 1 << 30  # twice what one takes with torch loaded, to leave room for cases


class WorkerPool:
    """Owns the runtimes and every worker in them.

    `probes` is filled on entry. One that is not `probing` needs no device, and only inquires.
    With `timed_imports`, no round gets an interpreter that had to read torch from the disk.
    """

    def __init__(
        self,
        environments: Sequence[Built],
        seed: int,
        probing: bool = True,
        timed_imports: bool = False,
    ) -> None:
        self.environments = {built.spec.label: built for built in environments}
        self.probes: dict[str, Description] = {}
        self._seed, self._probing, self._timed_imports = seed, probing, timed_imports
        self._cold = False
        self._by_round: dict[int, Workers] = {}
        self._runtimes = ExitStack()
        self._files: dict[str, Mapping[str, Path]] = {}
        self._supplied: set[str] = set()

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
        on_cpu = [spec for spec in specs if spec.target == "cpu"]
        replies: dict[str, Reply | Failure] = {}
        # One at a time on a device, which may admit only one process.
        for group in (on_cpu, *([spec] for spec in specs if spec.target != "cpu")):
            replies |= ask_all(self._by_round[0], {spec.label: inquiry_for(spec) for spec in group})
        return {label: replies[label] for label in self.environments}

    def supply(self, label: str, files: Mapping[str, Path]) -> None:
        """Have files, by name, in an environment's `files_folder` from its next round on."""
        self._files[label] = files

    def workers(self, number: int, last: int) -> Workers:
        """The workers of round `number`. Those up to round `last` start too, if there is room.

        All have finished importing on return, and a waiting one uses no CPU.
        """
        if number not in self._by_round:
            # The probe's workers have served no case, so the first round may have them.
            if self._cold and self._timed_imports:
                self.dismiss(0)
            if spare := self._by_round.pop(0, None):
                self._by_round[number] = spare
            else:
                self._start(range(number, min(last + 1, number + self._room())))
        for label in self._files.keys() - self._supplied:
            folder = files_folder(self.environments[label])
            for name, path in self._files[label].items():
                self._by_round[number][label].send_file(path, f"{folder}/{name}")
            self._supplied.add(label)
        return self._by_round[number]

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

    def dismiss(self, number: int) -> None:
        workers = self._by_round.pop(number, {}).values()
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
        for workers in self._by_round.values():
            for worker in workers.values():
                worker.release()
        # The runtimes go first: a container takes its interpreters with it, however busy they are.
        try:
            self._runtimes.close()
        finally:
            for number in list(self._by_round):
                self.dismiss(number)

    def _room(self) -> int:
        memory = min(probe["available_memory"] for probe in self.probes.values())
        return int(max(1, min(self.cores, memory // _INTERPRETER_BYTES) // len(self.environments)))

    def _start(self, numbers: Collection[int]) -> None:
        for number in numbers:
            workers = self._by_round[number] = {}
            for label, built in self.environments.items():
                # Each arm draws its own, so that no lucky layout stays with one of them.
                random = Random(f"{self._seed}/{number}/{label}")
                # But the first round compares outputs, where sets must iterate in one order.
                hashing = Random(self._seed) if number <= 1 else random
                variables = {
                    "PYTHONHASHSEED": str(hashing.randrange(1, 1 << 32)),
                    # Or a library's `is_available()` would start CUDA before the fork.
                    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
                    **built.spec.variables,
                }
                spawn = os.environ.get("TORCHRIG_SPAWN") == "1"
                workers[label] = Worker(
                    label, built.runtime, variables, random.randrange(MAX_PADDING), spawn
                )
        for number in numbers:
            for worker in self._by_round[number].values():
                self._cold |= worker.receive()["cold"]

    def _probe(self) -> None:
        try:
            self._start([0])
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
        for built in self.environments.values():
            self._runtimes.callback(built.runtime.close)
            built.runtime.open()


def _probe_of(spec: EnvironmentSpec) -> Probe:
    return Probe(START_SECONDS, spec.target, dict(spec.options))


def files_folder(built: Built) -> str:
    return f"{built.runtime.scratch}/files"


def ask_all(workers: Workers, requests: Mapping[str, Request[Reply]]) -> dict[str, Reply]:
    """Put a request to each of several workers, which then work at the same time."""
    for label, request in requests.items():
        workers[label].send(request)
    return {label: workers[label].receive() for label in requests}
