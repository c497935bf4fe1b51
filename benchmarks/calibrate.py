"""How often verdicts and intervals are wrong, on real processes whose true ratio is known.

Runs are kept under --out, and a later call makes only those that are missing.
"""

import argparse
import multiprocessing
import random
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from cases import Statement, bad_neighbours, planted, statements, write_suite
from driver import Figure, alarms, conclude, run, share, times
from torchrig.results.document import TIME, Comparison, Result
from torchrig.results.files import read_result

TEN_PERCENT, QUARTER = 10, 40  # one repeat more than these is 10% and 2.5% more work


class Setting(NamedTuple):
    name: str
    runs: int
    planted: bool = False
    hogs: int = 0
    threads: int = 1
    runtime: str = "venv"
    neighbours: bool = False


SETTINGS = (
    Setting("quiet", 20),
    Setting("hogs", 5, hogs=2),
    Setting("planted-quiet", 5, planted=True),
    Setting("planted-hogs", 5, planted=True, hogs=2),
    Setting("two-threads", 5, threads=2),
    Setting("containers", 5, runtime="docker"),
    Setting("neighbours", 3, neighbours=True),
)


def hog(seed: int) -> None:
    """Busy about half of the time, in bursts of 20 to 300 ms that also sweep the caches."""
    rolls, memory = random.Random(seed), bytearray(16 << 20)
    while True:
        until = time.monotonic() + rolls.uniform(0.02, 0.3)
        while time.monotonic() < until:
            memory[:] = bytes(memory)
            sum(range(50_000))
        time.sleep(rolls.uniform(0.02, 0.3))


@contextmanager
def beside_hogs(count: int, seed: int) -> Iterator[None]:
    hogs = [multiprocessing.Process(target=hog, args=(seed * count + n,)) for n in range(count)]
    for each in hogs:
        each.start()
    try:
        yield
    finally:
        for each in hogs:
            each.kill()
            each.join()


def cases_of(setting: Setting) -> list[Statement]:
    if not setting.planted:
        return statements()
    # Smaller inputs, since a step repeats them.
    return [planted(each, TEN_PERCENT) for each in statements(4)] + [
        planted(each, QUARTER) for each in statements(2)
    ]


def measure(setting: Setting, seed: int, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    suite = write_suite(
        cases_of(setting), folder / "suite.yaml", bad_neighbours() * setting.neighbours
    )
    spec = "cpu" + f",env.PYTHONPATH={Path(__file__).parent / 'spoiling'}" * setting.neighbours
    extra = int(setting.planted or setting.neighbours)
    with beside_hogs(setting.hogs, seed):
        run(
            *(folder, suite, "--seed", seed, "--threads", setting.threads),
            *("-e", f"{spec},env.EXTRA_WORK=0", "-e", f"{spec},env.EXTRA_WORK={extra}"),
            *("--runtime", setting.runtime),
            *("--sustain", 0) * setting.neighbours,  # whose runs would take most of the time
        )


def without_neighbours(result: Result) -> Result:
    """They do change. It is the other cases' verdicts that they must not move."""
    others = [c for c in result["comparisons"] if not c["case"].startswith(("streams", "sinh"))]
    return {**result, "comparisons": others}


def true_ratio(comparison: Comparison) -> float:
    repeats = comparison["case"].rpartition("_x")[2]
    return 1 + 1 / int(repeats) if repeats.isdigit() else 1.0


def figures(setting: Setting, results: list[Result]) -> Iterator[Figure]:
    name, found = setting.name, [each for result in results for each in times(result)]
    if len(results) < setting.runs:
        yield Figure(f"{name}: runs", str(len(results)), str(setting.runs), met=False)
    if not results:
        return
    if setting.planted:
        for repeats, bound in ((TEN_PERCENT, {"least": 0.95}), (QUARTER, {"most": 0.05})):
            verdicts = [each["verdict"] for each in found if each["case"].endswith(f"_x{repeats}")]
            what = f"{name}: {100 / repeats:g}% more work called `slower`"
            yield share(what, verdicts.count("slower"), len(verdicts), **bound)
    else:
        alarmed = sum(bool(alarms(result)) for result in results)
        yield share(f"{name}: runs with any false alarm", alarmed, len(results), most=0.05)
        open_costs = sum(
            any(c["verdict"] == "undecided" and c["metric"] != TIME for c in result["comparisons"])
            for result in results
        )
        yield share(f"{name}: runs that left another figure undecided", open_costs, len(results))
        same = sum(each["verdict"] == "same" for each in found)
        yield share(f"{name}: called `same`", same, len(found), least=0.9)
    held = sum((c["low"] or 0) <= true_ratio(c) <= (c["high"] or 0) for c in found)
    yield share(f"{name}: intervals that hold the truth", held, len(found), least=0.93)
    others = [r["other_cpu"] or 0 for result in results for r in result["runs"][0]["rounds"]]
    yield Figure(f"{name}: cores that others kept busy, median round", f"{median(others):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--out", type=Path, default=Path("results/calibration"))
    parser.add_argument("--only", action="append", choices=[each.name for each in SETTINGS])
    parser.add_argument("--limit", type=int, help="make at most this many new runs")
    options = parser.parse_args()
    settings = [each for each in SETTINGS if each.name in (options.only or [each.name])]
    folders = {
        (setting, seed): options.out / f"{setting.name}-{seed}"
        for setting in settings
        for seed in range(setting.runs)
    }
    # Settings take turns, so that none gets the machine's one bad quarter of an hour.
    due = [key for key, folder in folders.items() if not (folder / "result.json").exists()]
    for setting, seed in sorted(due, key=lambda key: key[1] / key[0].runs)[: options.limit]:
        measure(setting, seed, folders[setting, seed])
    results: dict[Setting, list[Result]] = {setting: [] for setting in settings}
    for (setting, _), folder in folders.items():
        if (folder / "result.json").exists():
            results[setting].append(without_neighbours(read_result(folder / "result.json")))
    conclude(figure for setting in settings for figure in figures(setting, results[setting]))


if __name__ == "__main__":
    main()
