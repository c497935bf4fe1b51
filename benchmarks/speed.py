"""How long whole runs take, beside the first release and beside one lane.

Runs are kept under --out, and a later call makes only those that are missing.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import host_load
from cases import hundred_statements, write_suite
from driver import TORCHRIG, Figure, conclude, share, times
from torchrig.results.document import Result
from torchrig.results.files import read_result

ROOT = Path(__file__).parents[1]
FIRST_RELEASE = "2a721626adc31c0666fa17760be5a8de6f9cda6e"
RELEASES, TWINS = ("-e", "2.13.0", "-e", "2.14.1"), ("-e", "cpu", "-e", "cpu")
LARGE = math.log(1.5)


class Timed(NamedTuple):
    result: Result
    seconds: float
    estimate: list[int]

    @property
    def decided(self) -> int:
        return sum(each["verdict"] in ("same", "slower", "faster") for each in times(self.result))

    def changes(self, least: float) -> set[str]:
        changed = (each for each in times(self.result) if each["verdict"] in ("slower", "faster"))
        return {each["case"] for each in changed if abs(math.log(each["ratio"] or 1)) > least}


def timed(folder: Path, *arguments: object, code: Path = ROOT) -> Timed:
    if not (noted := folder / "timed.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        flags = [*map(str, arguments), "--runtime", "venv"]
        call = partial(subprocess.check_output, env={**os.environ, "PYTHONPATH": f"{code}/suite"})
        call([*TORCHRIG, "build", *RELEASES, "-e", "cpu", "--runtime", "venv"])
        plan = json.loads(call([*TORCHRIG, "run", *flags, "--dry-run", "--format", "json"]))
        started = time.monotonic()
        call([*TORCHRIG, "run", *flags, "--out", str(folder)])
        noted.write_text(json.dumps([time.monotonic() - started, plan["estimated_seconds"]]))
    return Timed(read_result(folder / "result.json"), *json.loads(noted.read_text()))


def both(out: Path, name: str, *arguments: object) -> tuple[Timed, Timed]:
    if not (code := out / "first-release").exists():
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", FIRST_RELEASE])
        code.mkdir()
        subprocess.run(["tar", "-x", "-C", code], input=archive, check=True)
    return timed(out / f"{name}-first", *arguments, code=code), timed(out / name, *arguments)


def sooner(name: str, first: Timed, now: Timed, target: float) -> Iterator[Figure]:
    factor = first.seconds / now.seconds
    measured = f"{factor:.1f} times sooner: {now.seconds:.0f} s against {first.seconds:.0f} s"
    yield Figure(name, measured, f"{target:g} times", factor >= target)
    measured = f"{now.decided} against {first.decided}, of {len(times(now.result))}"
    yield Figure(f"{name}: times decided", measured, "no fewer", now.decided >= first.decided)
    yield held(name, now)


def held(name: str, run: Timed) -> Figure:
    low, high = run.estimate
    measured = f"{low} to {high} s, for {run.seconds:.0f} s"
    return Figure(f"{name}: --dry-run", measured, "holds it", low <= run.seconds <= high)


def operators(out: Path) -> Iterator[Figure]:
    first, now = both(out, "operators", "operators", *RELEASES)
    yield from sooner("operators", first, now, 6)
    large = first.changes(LARGE)
    yield share("its changes past 1.5× found again", len(large & now.changes(0)), len(large), 1)


def bench(out: Path) -> Iterator[Figure]:
    yield from sooner("make bench", *both(out, "quick", "quick", *RELEASES), 3)


def models(out: Path) -> Iterator[Figure]:
    yield from sooner("models", *both(out, "models", "models", *RELEASES), 1.5)


def statements(out: Path) -> Iterator[Figure]:
    suite = write_suite(hundred_statements(), out / "hundred.yaml")
    first, now = both(out, "hundred", suite, *TWINS)
    yield from sooner("100 statements", first, now, 2)
    yield share("100 statements: decided", now.decided, 100, least=0.9)


def lanes(out: Path) -> Iterator[Figure]:
    """Within the rounds, since interpreters start side by side with any number of lanes."""
    rates = []
    for count in (1, 2):
        chosen = "--tag", "unary", "--tag", "reduction", "-k", "not threads and not mode"
        flags = *chosen, "--shard", "1/4", "--rounds", 3, "--seed", 1, "--lanes", count
        result = timed(out / f"lanes-{count}", "operators", *RELEASES, *flags).result
        rounds = result["runs"][0]["rounds"]
        rates.append(len(result["cases"]) * len(rounds) / sum(each["seconds"] for each in rounds))
    one, two = rates
    measured = f"{two / one:.2f} times: {two:.1f} against {one:.1f} cases a second"
    yield Figure("2 lanes against 1", measured, "1.7 times", two >= 1.7 * one)


def host(_out: Path) -> Iterator[Figure]:
    one, many = host_load.measured(1), host_load.measured(16)
    measured = f"{many.share:.1%} of a lane"
    yield Figure("the host, with 16 scripted lanes", measured, "under 5%", many.share < 0.05)
    yield Figure("16 scripted lanes against 1", f"{many.rate / one.rate:.1f} times")


def slowed(out: Path) -> Iterator[Figure]:
    """A busy loop on each core leaves a run half of the machine."""
    with ExitStack() as stack:
        for cpu in os.sched_getaffinity(0):
            loop = f"import os\nos.setsid()\nos.sched_setaffinity(0, [{cpu}])\nwhile True: pass"
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", loop])).kill)
        run = timed(out / "slowed", "quick", "-k", "softmax or sum or add", *RELEASES)
    yield held("on half of the machine", run)


PARTS = {it.__name__: it for it in (operators, bench, models, statements, lanes, host, slowed)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--out", type=Path, default=Path("results/speed"))
    parser.add_argument("--only", action="append", choices=PARTS)
    asked = parser.parse_args()
    asked.out.mkdir(parents=True, exist_ok=True)
    conclude(each for name in asked.only or PARTS for each in PARTS[name](asked.out.absolute()))
