"""The order in which a round's interpreters start."""

from collections import Counter
from unittest.mock import MagicMock

from torchrig.environments.runtimes.interface import Built
from torchrig.environments.specs import resolve
from torchrig.environments.workers import Worker
from torchrig.measure.pool import Sitting, WorkerPool


def test_no_environment_always_starts_first(monkeypatch):
    started = []
    monkeypatch.setattr(Worker, "start", lambda label, *_: started.append(label) or MagicMock())
    specs = resolve(["current,label=a", "current,label=b"], (), {})

    def firsts(seed):
        started.clear()
        pool = WorkerPool([Built(spec, MagicMock(), "") for spec in specs], seed)
        pool.probes = {"a": {"available_memory": 1 << 33, "hardware": {"physical_cores": 2}}}
        for number in range(1, 101):
            pool.workers(Sitting(number))
        return started[::2]

    assert 35 <= Counter(firsts(0))["a"] <= 65
    assert firsts(0) == firsts(0) != firsts(1)
