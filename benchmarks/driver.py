"""Run the real command, and print measured figures beside their targets."""

import json
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from torchrig.results.document import TIME, Comparison, Result
from torchrig.results.files import read_result

TORCHRIG = (sys.executable, "-m", "torchrig")
_NO_CHANGE = ("same", "undecided", "identical", "close", "unchecked")


class Figure(NamedTuple):
    what: str
    measured: str
    target: str = ""
    met: bool = True


def run(out: Path, *arguments: object) -> Result:
    command = [*TORCHRIG, "run", "--out", str(out), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    result = read_result(out / "result.json")
    if broken := [each for each in result["comparisons"] if each["status"] != "ok"]:
        sys.exit(f"{broken[0]['case']}: {broken[0]['reason']}")
    return result


def times(result: Result) -> list[Comparison]:
    return [each for each in result["comparisons"] if each["metric"] == TIME]


def alarms(result: Result) -> list[Comparison]:
    """Every claim of a change, in any figure or check."""
    return [each for each in result["comparisons"] if each["verdict"] not in _NO_CHANGE]


def cpu_python() -> Path:
    """The interpreter of the `cpu` environment, built if need be."""
    built = subprocess.check_output([*TORCHRIG, "build", "--runtime", "venv", "--format", "json"])
    return Path(json.loads(built)["environments"][0]["location"])


def share(what: str, count: int, total: int, least: float = 0, most: float = 1) -> Figure:
    target = f"at least {least:.0%}" if least else f"at most {most:.0%}" if most < 1 else ""
    return Figure(
        what, f"{count} of {total} ({count / total:.1%})", target, least <= count / total <= most
    )


def conclude(figures: Iterable[Figure]) -> None:
    """Print a Markdown table, and exit with 1 if a target is missed."""
    print("| What | Measured | Target |\n|---|---|---|")
    missed = False
    for figure in figures:
        missed |= not figure.met
        note = "" if figure.met else " **(missed)**"
        print(f"| {figure.what} | {figure.measured} | {figure.target}{note} |", flush=True)
    sys.exit(missed)
