"""How often the verdicts on whole programs are wrong.

Runs are kept under --out, and a later call makes only those that are missing.
"""

import argparse
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import yaml

from calibrate import beside_hogs
from driver import TORCHRIG, Figure, alarms, conclude, share
from torchrig.results.document import Result
from torchrig.results.files import read_result

SCRIPTS = Path(__file__).parent / "scripts"
MANY_ROUNDS = 120  # for a machine whose speed drifts from one run to the next
KINDS, FAULTS = ["adam", "sgd", "transformer", "bfloat16"], ["rate", "late", "accumulates"]
# Another release, and the narrowest vectors, which sum in another order on any x86 processor.
ROUNDS_OTHERWISE = "2.14.1,env.ATEN_CPU_CAPABILITY=default,env.ONEDNN_MAX_CPU_ISA=SSE41"


def result_of(folder: Path, cases: list[object], *arguments: object) -> Result:
    if not (folder / "result.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        (path := folder / "suite.yaml").write_text(yaml.safe_dump({"cases": cases}))
        words = [*arguments, path, "--runtime", "venv", "--out", folder]
        subprocess.run([*TORCHRIG, *map(str, words)], cwd=SCRIPTS, stdout=subprocess.DEVNULL)
    return read_result(folder / "result.json")


def times(out: Path) -> Iterator[Figure]:
    yield from timed(out / "quiet")
    yield from timed(out / "hogs", hogs=2)


def longer(out: Path) -> Iterator[Figure]:
    yield from timed(out / f"{MANY_ROUNDS}-rounds", "-k", "loop", "--rounds", MANY_ROUNDS)


def timed(folder: Path, *flags: object, hogs: int = 0) -> Iterator[Figure]:
    params = {"kind": ["loop", "memory", "forks"], "percent": [0, 2.5, 10]}
    cases: list[object] = [
        {"name": "work", "command": "python work.py {kind} {percent}", "params": params},
        {"name": "torch", "command": "python -c 'import torch'"},
    ]
    arms = "-e", "cpu,env.EXTRA_WORK=0", "-e", "cpu,env.EXTRA_WORK=1"
    with beside_hogs(hogs, seed=0):
        result = result_of(folder, cases, "run", *arms, *flags)
    name = folder.name
    rows = [each for each in result["comparisons"] if each["ratio"]]
    equal = [each for each in rows if each["case"].endswith(("torch", "=0]"))]
    alarmed = alarms({**result, "comparisons": equal})
    yield share(f"{name}, equal arms: false alarms", len(alarmed), len(equal), most=0.05)
    same = sum(each["verdict"] == "same" for each in equal)
    yield share(f"{name}, equal arms: called `same`", same, len(equal), least=0.9)
    held = sum((each["low"] or 0) <= 1 <= (each["high"] or 0) for each in equal)
    yield share(f"{name}, equal arms: intervals that hold 1", held, len(equal), least=0.93)
    for percent, bound in ((10, {"least": 0.95}), (2.5, {"most": 0.05})):
        found = [
            e["verdict"] for e in rows if f"={percent}]" in e["case"] and "time" in e["metric"]
        ]
        what = f"{name}: {percent}% more work called `slower`"
        yield share(what, found.count("slower"), len(found), **bound)


def outputs(out: Path) -> Iterator[Figure]:
    entry = {"name": "train", "command": "python train.py {kind} {fault}", "compare": "model.pt"}
    arms = "-e", "2.13.0,env.FAULT=0", "-e", f"{ROUNDS_OTHERWISE},env.FAULT=1", "--threads", 1
    for name, params, wanted in (
        ("twins", {"kind": KINDS, "fault": "none"}, "close"),
        ("faults", {"kind": "adam", "fault": FAULTS}, "differs"),
    ):
        cases: list[object] = [{**entry, "series": {"loss": "loss: (.*)"}, "params": params}]
        rows = result_of(out / name, cases, "check", *arms)["comparisons"]
        found = [each["verdict"] for each in rows if each["metric"] == "outputs"]
        yield share(f"{name} called `{wanted}`", found.count(wanted), len(found), least=1)


PARTS = {part.__name__: part for part in (times, longer, outputs)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--out", type=Path, default=Path("results/programs"))
    parser.add_argument("--only", action="append", choices=PARTS)
    asked = parser.parse_args()
    conclude(each for name in asked.only or PARTS for each in PARTS[name](asked.out.absolute()))
