"""What an edit to a project costs, whether layers bias times, and how long a bisection takes.

The project is pure Python, on the torch of `cpu`. `--only image` needs a Docker engine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, median

from uv import find_uv_bin

from cases import statements, write_suite
from driver import TORCHRIG, Figure, alarms, conclude, cpu_python, run, share, times
from torchrig.environments.runtimes.docker.engine import connect

SETTINGS = """\
[project]
name = "mine"
version = "1.0"
requires-python = ">=3.11"
dependencies = ["torch==2.14.1", "torchvision==0.29.1"]

[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
"""
CODE = "# {}\ndef step(x):\n    for _ in range({}):\n        y = x @ x\n    return y\n"
BENCH = """\
import mine, torch, torchrig

@torchrig.workload
def step():
    x = torch.rand(64, 64)
    return lambda: mine.step(x)
"""
COMMITS, FIRST_BAD, EDITS = 16, 11, 3
SECONDS = {"venv": 10, "docker": 30}


def printed(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout.strip()


def edit(folder: Path, repeats: int = 2) -> None:
    """No edit is like another, so none is in the cache."""
    (folder / "mine/__init__.py").write_text(CODE.format(uuid.uuid4(), repeats))


def history(folder: Path) -> list[str]:
    """From `FIRST_BAD` on, the step does half as much work again."""
    (folder / "mine").mkdir(parents=True)
    (folder / "pyproject.toml").write_text(SETTINGS)
    (folder / "bench.py").write_text(BENCH)
    printed(find_uv_bin(), "lock", "--directory", folder)
    git = "git", "-C", folder, "-c", "user.name=A", "-c", "user.email=a@example.com"
    printed(*git, "init")
    for number in range(COMMITS):
        edit(folder, 2 if number < FIRST_BAD else 3)
        printed(*git, "add", "--all")
        printed(*git, "commit", "--message", f"Change {number}")
    return printed(*git, "rev-list", "--reverse", "HEAD").split()


def build(spec: str, runtime: str) -> str:
    built = printed(*TORCHRIG, "build", "-e", spec, "--runtime", runtime, "--format", "json")
    return str(json.loads(built)["environments"][0]["location"])


def added_bytes(first: str, second: str, runtime: str) -> int:
    if runtime == "venv":  # du counts a file once, under the first folder that has it
        sizes = printed("du", "-sk", Path(first).parents[1], Path(second).parents[1])
        return 1024 * int(sizes.splitlines()[1].split()[0])
    old, new = (connect().api.history(each) for each in (first, second))
    return sum(layer["Size"] for layer in new if layer["Id"] not in {each["Id"] for each in old})


def edits(folder: Path, commits: list[str], runtime: str) -> Iterator[Figure]:
    first = build(f"project:{folder},rev={commits[0]}", runtime)
    for what, revisions in {
        "an edit": [None] * EDITS,
        "another commit": commits[1 : 1 + EDITS],
    }.items():
        seconds, sizes = [], []
        for revision in revisions:
            edit(folder)
            started = time.monotonic()
            built = build(f"project:{folder}" + f",rev={revision}" * bool(revision), runtime)
            seconds.append(time.monotonic() - started)
            sizes.append(added_bytes(first, built, runtime) / 1e6)
        took = f"{median(seconds):.1f} s, at most {max(seconds):.1f}"
        most = SECONDS[runtime]
        yield Figure(f"After {what}, {runtime}", took, f"under {most} s", max(seconds) < most)
        yield Figure(
            "The disk that it adds", f"{max(sizes):.2g} MB", "under 100 MB", max(sizes) < 100
        )


def twins(folder: Path, out: Path) -> Iterator[Figure]:
    """`cpu` and a venv that has its packages as links, beside those of the project."""
    twin = f"cpu,label=layered,with={folder}"
    bytecode = "lib/*/site-packages/torch/__pycache__/__init__.*"
    pythons = cpu_python(), Path(build(twin, "venv"))
    if not os.path.samefile(*(next(each.parents[1].glob(bytecode)) for each in pythons)):
        sys.exit("The twin was not built from cpu's files. Try `torchrig clean` first.")
    suite = write_suite(statements(), out / "suite.yaml")
    result = run(out / "twins", suite, "-e", "cpu", "-e", twin, "--runtime", "venv", "--rounds", 8)
    rows = times(result)
    ratio = geometric_mean(each["ratio"] for each in rows)
    yield Figure("Layered twin: false alarms", str(len(alarms(result))), "0", not alarms(result))
    yield Figure(
        f"Its mean ratio, of {len(rows)} cases", f"{ratio:.3f}", "within 1%", abs(ratio - 1) < 0.01
    )
    yield share("Intervals that hold 1", sum(e["low"] <= 1 <= e["high"] for e in rows), len(rows))


def bisection(folder: Path, commits: list[str], out: Path) -> Iterator[Figure]:
    ends = [f"project:{folder},rev={each}" for each in (commits[0], commits[-1])]
    started = time.monotonic()
    found = printed(
        *(*TORCHRIG, "bisect", folder / "bench.py", "--good", ends[0], "--bad", ends[1]),
        *("--runtime", "venv", "--format", "json", "--out", out / "bisection"),
    )
    seconds, is_right = (
        time.monotonic() - started,
        json.loads(found)["first_bad"] == commits[FIRST_BAD],
    )
    yield Figure(
        f"A slowdown in {COMMITS} commits", f"{seconds:.0f} s", "under 300 s", seconds < 300
    )
    yield Figure("The commit that it names", "right" if is_right else "wrong", "right", is_right)


def figures(only: list[str], out: Path) -> Iterator[Figure]:
    """Each has a history of its own, so that none finds another's builds in the cache."""
    cpu_python()
    for name in only:
        commits = history(folder := out / name)
        if name == "bisect":
            yield from bisection(folder, commits, out)
        elif name == "twin":
            yield from twins(folder, out)
        else:
            yield from edits(folder, commits, "docker" if name == "image" else name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["bisect", "venv", "image", "twin"])
    with tempfile.TemporaryDirectory() as out:
        conclude(figures(parser.parse_args().only or ["bisect", "venv", "twin"], Path(out)))


if __name__ == "__main__":
    main()
