"""How evenly the full suite divides into shards, by simulation with measured costs."""

import argparse
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from driver import TORCHRIG, Figure, conclude
from torchrig.plan.planning import Settings, make_plan
from torchrig.plan.selection import Selection
from torchrig.plan.shards import divide
from torchrig.plan.suites import load_suite

SUITES, TARGET = ("operators", "models"), 1.25


def measured_costs(suite: str, folder: Path) -> dict[str, float]:
    """The seconds of each case's one round, in one environment. It resumes."""
    journal = folder / "journal.jsonl"
    flags = ["--tag", "all", "--rounds", "1", "--runtime", "venv", "--timeout", "20m"]
    flags += ["--out", str(folder), *["--resume"] * journal.exists()]
    subprocess.run([*TORCHRIG, "run", suite, *flags], check=True, stdout=subprocess.DEVNULL)
    lines = map(json.loads, journal.read_text().splitlines())
    return {each["entry"]["case"]: each["entry"]["seconds"] for each in lines if "entry" in each}


def figures(out: Path, counts: list[int]) -> Iterator[Figure]:
    costs = {k: v for suite in SUITES for k, v in measured_costs(suite, out / suite).items()}
    suites = list(map(load_suite, SUITES))
    plan = make_plan(suites, Selection(tags=("all",)), ["cpu"], Settings(0, rounds=1))
    total, dearest = sum(costs.values()), max(costs, key=costs.__getitem__)
    yield Figure(f"{len(costs):,} cases", f"{total:,.0f} s")
    yield Figure(f"The dearest, {dearest}", f"{costs[dearest]:.0f} s")
    for count in counts:
        longest = max(sum(costs[case.id] for case in each.cases) for each in divide(plan, count))
        ideal = max(total / count, costs[dearest])  # no division can split a case
        measured = f"{longest:.0f} s: {longest / ideal:.2f} times the ideal of {ideal:.0f} s"
        measured += f", and {longest / total * count:.2f} times an even share"
        yield Figure(
            f"The longest of {count} shards", measured, f"{TARGET}", longest <= TARGET * ideal
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--out", type=Path, default=Path("results/costs"))
    parser.add_argument("--shards", type=int, nargs="+", default=[8, 16, 64])
    asked = parser.parse_args()
    conclude(figures(asked.out, asked.shards))
