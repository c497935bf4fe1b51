"""operator_benchmark's console lines."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import click

from torchrig.commands.output import print_json
from torchrig.compat.ops.options import OpsOptions
from torchrig.compat.ops.plan import KIND, Test, is_unloadable
from torchrig.errors import MeasureError
from torchrig.measure.running import Ending
from torchrig.metrics.peak_memory import PEAK_DEVICE_MEMORY
from torchrig.plan.suites import Suite
from torchrig.results.document import TIME, Measurement, step_time, step_times
from torchrig.results.text import visible

_MODES = {
    "eager": "Eager",
    "script": "JIT",
    "trace": "JIT",
    "compile": "Compile",
    "export": "Export",
}
_MOST_STEPS = 50


@dataclass(frozen=True)
class Timed:
    """One test in one arm."""

    test: Test
    mode: str
    measurement: Measurement
    moved_bytes: float | None

    @property
    def direction(self) -> str:
        return "Backward" if self.test.backward else "Forward"

    @property
    def microseconds(self) -> float:
        return self.measurement["metrics"][TIME]["value"] / 1e3

    @property
    def peak_kilobytes(self) -> float:
        """As in the script, 0 where it isn't measured: on the CPU."""
        peak = self.measurement["metrics"].get(PEAK_DEVICE_MEMORY.name)
        return peak["value"] / 1024 if peak else 0.0

    @property
    def gigabytes_a_second(self) -> float | None:
        return self.moved_bytes / self.microseconds / 1e3 if self.moved_bytes else None


def timed_by_arm(ending: Ending) -> dict[str, list[Timed]]:
    plan = ending.run_state.plan
    variants = Counter(case.workload.name for case in plan.cases)
    timed: dict[str, list[Timed]] = {arm.label: [] for arm in plan.arms}
    for case, stored in zip(plan.cases, ending.result["cases"], strict=True):
        test = Test.of(case)
        if case.kind == KIND and variants[case.workload.name] > 1:  # several --threads
            test = replace(test, name=test.name + case.id.removeprefix(case.workload.name))
        for arm, measurement in zip(plan.arms, stored["measurements"], strict=True):
            mode = _MODES[str(case.with_values(arm.params).axes["mode"])]
            moved = stored.get("work", {}).get("bytes")
            timed[arm.label].append(Timed(test, mode, measurement, moved))
    return timed


def log_lines(ending: Ending, options: OpsOptions) -> Iterator[str]:
    yield from _header(options)
    by_arm = timed_by_arm(ending)
    for label, tests in by_arm.items():
        if len(by_arm) > 1:
            yield from (f"# Environment: {label}", "")
        for timed in tests:
            yield f"# Benchmarking PyTorch: {timed.test.module}"
            yield from _test_lines(timed, options)


def print_list(suites: Sequence[Suite], options: OpsOptions) -> None:
    """As in the script, the filters don't apply."""
    cases = [case for suite in suites for case in suite.cases if not is_unloadable(case)]
    if suites and not cases:
        raise MeasureError("No file could be loaded. Without the flag, you get the tracebacks.")
    tests = [Test.of(case) for case in cases]
    if options.list_tests:
        key, title, names = "tests", "tests", [test.name for test in tests]
    else:
        key, title = "operators", "Operators to run"
        names = list(dict.fromkeys(test.module for test in tests))
        names = names if options.operators == "None" else [options.operators]
    if options.format_ == "json":
        print_json({key: names})
    else:
        lines = [*_header(options), f"# List of {title}:", *(f"# {name}" for name in names)]
        click.echo("\n".join(map(visible, lines)))


def _header(options: OpsOptions) -> Iterator[str]:
    rule = "# " + "-" * 40
    yield from (rule, "# PyTorch/Caffe2 Operator Micro-benchmarks", rule)
    yield from (f"# Tag : {options.tag}", "")


def _test_lines(timed: Timed, options: OpsOptions) -> Iterator[str]:
    test, measurement = timed.test, timed.measurement
    if measurement["status"] != "ok":
        yield from (f"# Name: {test.name}", f"# No time: {measurement['status']}", "")
        return
    runs = list(map(step_time, measurement["rounds"]))
    if options.print_per_iter:
        steps = step_times(measurement["rounds"][-1])[-_MOST_STEPS:]
        yield from (_observed(test.name, ns) for ns in steps)
    if options.report_aibench:
        yield from (_observed(f"PyTorch_{test.name}_{timed.mode}", ns) for ns in runs)
        return
    yield from (f"# Mode: {timed.mode}", f"# Name: {test.name}", f"# Input: {test.input_config}")
    title = f"{timed.direction} Execution Time (us)"
    if (options.num_runs or 1) > 1:
        yield from (f"Run: {number}, {title} : {ns / 1e3:.3f}" for number, ns in enumerate(runs))
    else:
        yield f"{title} : {timed.microseconds:.3f}"
    yield f"Peak Memory (KB) : {timed.peak_kilobytes}"
    if timed.gigabytes_a_second:
        yield f"Memory Bandwidth (GB/s) : {timed.gigabytes_a_second:.2f}"
    yield ""


def _observed(name: str, ns: float) -> str:
    figure = {"type": name, "metric": "latency", "unit": "ms", "value": str(ns / 1e6)}
    return f"PyTorchObserver {json.dumps(figure)}"
