"""torchrig beside Timer, asv and pyperf: its times, its speed, and how its host's cost grows."""

import argparse
import json
import math
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import other_tools
from cases import Statement, hundred_statements, statements, write_suite
from driver import Figure, conclude, cpu_python, run, share, times
from torchrig.results.document import step_times_by_process

TWINS = ("-e", "cpu", "-e", "cpu", "--runtime", "venv")
PYPERF_SAMPLE = ("exp", "matmul")  # its cost hardly depends on the case
PASSES = 4
SHORTEST_NS = 20_000

# The machine drifts, and processes differ, by more than 3%. So Timer measures in the baseline's
# own process, on the same tensors, just before its turns. The hash seed tells the rounds apart.
# Timer's own clock looks for an accelerator at each reading, which shows in short blocks.
_TIMER_FIRST = """
import os, time
if os.environ["ARM"] == "timed":
    from torch.utils.benchmark import Timer
    timer = Timer({stmt!r}, globals=dict(globals()), timer=time.perf_counter)
    seconds = timer.blocked_autorange(min_run_time=0.05).median
    with open({log!r}, "a") as log:
        print(os.environ["PYTHONHASHSEED"], seconds, file=log)
"""
_MEASURED_HOST = """
import atexit, resource, sys
from torchrig.cli.main import main
usage = lambda: resource.getrusage(resource.RUSAGE_SELF)
atexit.register(lambda: print(usage().ru_utime + usage().ru_stime, usage().ru_maxrss / 1024))
main()
"""


def trial_figures(name: str, trial: other_tools.Trial) -> Iterator[Figure]:
    yield share(f"{name}: false alarms", trial.alarms, trial.comparisons)
    yield Figure(f"{name}: time for a case and environment", f"{trial.seconds_each:.2f} s")


def speed(folder: Path) -> Iterator[Figure]:
    python = other_tools.with_other_tools(cpu_python(), folder / "tools")
    suite, started = write_suite(hundred_statements(), folder / "hundred.yaml"), time.monotonic()
    verdicts = [each["verdict"] for each in times(run(folder / "hundred", suite, *TWINS))]
    seconds, total = time.monotonic() - started, len(verdicts)
    alarms = verdicts.count("slower") + verdicts.count("faster")
    yield from trial_figures("torchrig", other_tools.Trial(alarms, total, seconds / 2 / total))
    yield share("torchrig: decided", total - verdicts.count("undecided"), total, least=0.9)
    sample = [each for each in statements() if each.name in PYPERF_SAMPLE]
    trial = other_tools.pyperf(python, sample, folder)
    yield from trial_figures("pyperf", trial)
    theirs = trial.seconds_each * 2 * total
    measured = f"{theirs / seconds:.0f}x faster ({seconds:.0f} s against {theirs:.0f} s)"
    yield Figure("100 cases, against pyperf", measured, "120x", theirs / seconds >= 120)


def sequential(folder: Path) -> Iterator[Figure]:
    """The tools that time all of one environment and then all of the other."""
    python = other_tools.with_other_tools(cpu_python(), folder / "tools")
    yield from trial_figures("asv", other_tools.asv(python, statements(), PASSES, folder / "asv"))
    yield from trial_figures("Timer", other_tools.sequential_timer(python, statements(), PASSES))


def accuracy(folder: Path) -> Iterator[Figure]:
    cases = [
        Statement(name, setup + _TIMER_FIRST.format(stmt=stmt, log=str(folder / name)), stmt)
        for name, setup, stmt in statements()
    ]
    arms = ("-e", "cpu,env.ARM=timed", "-e", "cpu,env.ARM=other", "--runtime", "venv")
    suite = write_suite(cases, folder / "suite.yaml")
    for case in run(folder / "out", suite, *arms, "--rounds", 24, "--sustain", 0)["cases"]:
        ours = case["measurements"][0]
        if ours["metrics"]["time"]["value"] < SHORTEST_NS:
            continue
        timers: dict[str, float] = {}  # of each round's first process
        for seed, seconds in map(str.split, (folder / case["id"]).read_text().splitlines()):
            timers.setdefault(seed, float(seconds) * 1e9)
        own = [median(step_times_by_process(each)[0]) for each in ours["rounds"]]
        ratios = [a / b for a, b in zip(own, timers.values(), strict=True)]
        # A median, since the machine's speed now and then changes between the two readings.
        low, ratio, high = quantiles(ratios)
        what = f"{case['id']}, {ours['metrics']['time']['value'] / 1e3:.0f} µs: over Timer's time"
        measured = f"{ratio:.3f}; half of the rounds from {low:.3f} to {high:.3f}"
        yield Figure(what, measured, "within 3%", math.isclose(ratio, 1, abs_tol=0.03))


def growth(folder: Path) -> Iterator[Figure]:
    """The host's own CPU time and peak memory, for one round and the report."""
    costs = []
    for copies in (1, 10):
        cases = [
            each._replace(name=f"{each.name}_{copy}")
            for each in hundred_statements()
            for copy in range(copies)
        ]
        suite, out = write_suite(cases, folder / "suite.yaml"), folder / str(copies)
        command = [sys.executable, "-c", _MEASURED_HOST, "run", str(suite), *TWINS, "--rounds", "1"]
        printed = subprocess.check_output([*command, "--out", str(out)], text=True)
        assert len(json.loads((out / "result.json").read_bytes())["cases"]) == len(cases)
        costs.append(map(float, printed.splitlines()[-1].split()))
    for what, unit, few, many in zip(("CPU time", "memory"), ("s", "MB"), *costs, strict=True):
        measured = f"{many / few:.1f}x ({few:.1f} {unit} to {many:.1f} {unit})"
        yield Figure(f"Host {what}, 100 to 1,000 cases", measured, "at most 10x", many <= 10 * few)


PARTS = {part.__name__: part for part in (speed, sequential, accuracy, growth)}


def figures(names: list[str]) -> Iterator[Figure]:
    for name in names:
        with TemporaryDirectory() as folder:
            yield from PARTS[name](Path(folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", action="append", choices=PARTS)
    conclude(figures(parser.parse_args().only or list(PARTS)))
