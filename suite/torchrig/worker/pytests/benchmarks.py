"""The function that a test gives to its `benchmark` fixture, as a step.

It is timed inside the test, where its fixtures live and its `with` blocks hold. So the child goes
on serving the host from within the fixture's call.
"""

from __future__ import annotations

import os
import sys
import tempfile
from contextlib import nullcontext
from functools import partial
from time import perf_counter_ns
from typing import Any, Callable, ContextManager

from torchrig.catalog.programs import NOT_COLLECTED
from torchrig.protocol import Build
from torchrig.worker import conditions
from torchrig.worker.building import Builder
from torchrig.worker.failures import Failed
from torchrig.worker.pytests.sessions import added_path, workspace_of
from torchrig.workloads.interface import Step, Unsupported


class InsideTest(Builder):
    """Its step is the one that the test has come to."""

    reached: Step | None = None

    def step(self, importing: Callable[[], ContextManager[None]] = nullcontext) -> Step:
        assert self.reached is not None
        return self.reached


def run_test(build: Build, use: Callable[[Builder], None], fill: int | None = None) -> None:
    """If `use` returns, the test goes on to its assertions. Raises Failed unless it passes."""
    builder, workspace, params = InsideTest(build), workspace_of(build), build["params"]
    os.chdir(workspace.folder)
    os.environ["TMPDIR"] = tempfile.tempdir = str(workspace.temporary)
    sys.path[:] = [str(workspace.folder), *sys.path, *added_path(build)]
    from torchrig.worker.pytests.plugin import Plugin

    endings: list[Any] = []

    def tell(**event: Any) -> None:
        if "started" in event:  # so that its fixtures draw the same in every arm
            conditions.seed()
        if "status" in event:
            endings.append({k: event[k] for k in ("status", "reason", "traceback") if k in event})

    def timer(*given: Any) -> None:
        if builder.reached is None:
            builder.reached = _step(builder.device.synchronize, *given)
            use(builder)

    if fill is not None:
        conditions.fill_new_memory(fill)
    conditions.seed()
    code = Plugin({params["node"]: params["file"]}, tell, timer).run([params["path"]], "-s")
    if endings:
        raise Failed(endings[0])
    if builder.reached is None and code in (0, 5):  # 5 is pytest's code for no test
        raise Unsupported(NOT_COLLECTED if code else "it never calls benchmark")
    if code:
        raise RuntimeError(f"pytest ended with code {code}; torchrig check shows why")


def _step(
    synchronize: Callable[[], None], target: Any, args: Any, kwargs: Any, setup: Any, teardown: Any
) -> Step:
    bound, untimed = partial(target, *args, **kwargs), [0]
    if not (setup or teardown):
        return Step(bound, [args, kwargs], state={"step": bound})

    def aside(function: Any, *args: Any, **kwargs: Any) -> Any:
        synchronize()
        started = perf_counter_ns()
        result = function(*args, **kwargs)
        synchronize()
        untimed[0] += perf_counter_ns() - started
        return result

    def call() -> Any:
        given, named = (setup and aside(setup)) or (args, kwargs)
        output = target(*given, **named)
        if teardown:
            aside(teardown, *given, **named)
        return output

    return Step(call, state={"step": bound}, untimed_ns=lambda: untimed[0])
