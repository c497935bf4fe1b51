"""What else the machine was doing while a round was measured."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from torchrig.measure.pool import WorkerPool, Workers, ask_all
from torchrig.protocol import Usage
from torchrig.results.document import RunRound


class MachineLoad:
    def __init__(self, pool: WorkerPool, clock: Callable[[], float]) -> None:
        self._pool, self._clock = pool, clock
        self._seconds, self._other_runs = 0.0, 0
        self._others_seconds: float | None = 0.0

    @contextmanager
    def watching(self, workers: Workers) -> Iterator[None]:
        started, before = self._clock(), _others_cpu_seconds(workers)
        self._other_runs = max(self._other_runs, self._pool.other_runs())
        yield
        self._seconds += self._clock() - started
        after = _others_cpu_seconds(workers)
        if before is None or after is None or self._others_seconds is None:
            self._others_seconds = None
        else:
            self._others_seconds += max(0.0, after - before)
        self._other_runs = max(self._other_runs, self._pool.other_runs())

    def summary(self, number: int) -> RunRound:
        summary: RunRound = {"round": number, "seconds": self._seconds, "other_cpu": None}
        if self._others_seconds is not None and self._seconds > 0:
            summary["other_cpu"] = round(self._others_seconds / self._seconds, 2)
        if self._other_runs:
            summary["other_runs"] = self._other_runs
        return summary


def _others_cpu_seconds(workers: Workers) -> float | None:
    """A counter of the machine's CPU time less ours. Only its differences mean anything."""
    # Sorted, so that the same worker speaks for the machine in whatever order they started.
    usage = list(ask_all(workers, {label: Usage() for label in sorted(workers)}).values())
    if (machine := usage[0]["machine"]) is None:
        return None
    return machine - sum(each["own"] for each in usage) - time.process_time()
