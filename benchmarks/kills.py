"""Stop runs at random moments, and count what is left behind or lost when they resume."""

import argparse
import json
import os
import signal
import subprocess
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import psutil

from driver import TORCHRIG, Figure, conclude, share
from torchrig.environments.runtimes.docker.engine import connect
from torchrig.results.files import read_result

STATEMENTS, ROUNDS = [f"x + {number}" for number in range(6)], 2
WHOLE = [(statement, number + 1) for statement in STATEMENTS for number in range(ROUNDS)]
PATIENCE, TARGET_SECONDS = 30, 5


class Run:
    def __init__(self, out: Path, runtime: str) -> None:
        self.out, self.mark = out, uuid.uuid4().hex
        self.engine = connect() if runtime == "docker" else None
        self.command = [
            *(*TORCHRIG, "timeit", "-s", "x = torch.rand(64)", *STATEMENTS, "--out", str(out)),
            *("-e", f"cpu,env.MARK={self.mark}", "--across", "record_function=stock,off"),
            *("--runtime", runtime, "--rounds", str(ROUNDS)),
        ]

    def start(self, *flags: str) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [*self.command, *flags],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def lines(self) -> list[str]:
        path = self.out / "journal.jsonl"
        return path.read_text().split("\n")[:-1] if path.exists() else []

    def is_clean(self) -> bool:
        environs = (each.info["environ"] or {} for each in psutil.process_iter(["environ"]))
        containers = self.engine and self.engine.containers.list(
            all=True, filters={"label": "torchrig"}, sparse=True
        )
        return not containers and all(each.get("MARK") != self.mark for each in environs)

    def finishes_whole(self) -> bool:
        """With every line that the journal had, and each case's rounds once."""
        before = self.lines()
        if self.start(*["--resume"] * bool(before)).wait():
            return False
        entries = [each["entry"] for each in map(json.loads, self.lines()) if "entry" in each]
        return (
            self.lines()[: len(before)] == before
            and sorted((each["case"], each["round"]) for each in entries) == WHOLE
            and {each["status"] for each in read_result(self.out / "result.json")["comparisons"]}
            == {"ok"}
        )


def figures(runtime: str, name: str, count: int, seed: int, folder: Path) -> Iterator[Figure]:
    random, counts, longest = Random(f"{seed}/{runtime}/{name}"), Counter[str](), 0.0
    started = time.monotonic()
    assert Run(folder / "whole", runtime).start().wait() == 0
    length = time.monotonic() - started
    while counts["stopped"] < count:
        run = Run(folder / uuid.uuid4().hex, runtime)
        host = run.start()
        time.sleep(random.uniform(0, length))
        if host.poll() is not None:
            continue
        host.send_signal(signal.Signals[name])
        sent = time.monotonic()
        host.wait()
        while not run.is_clean() and time.monotonic() < sent + PATIENCE:
            time.sleep(0.05)
        longest = max(longest, time.monotonic() - sent)
        begun = bool(run.lines())
        saved = all((run.out / each).exists() for each in ("result.json", "report.html"))
        counts.update(stopped=1, clean=run.is_clean(), begun=begun, saved=begun and saved)
        counts.update(whole=run.finishes_whole())
    what = f"{name}, {runtime}"
    yield share(f"{what}: nothing left running", counts["clean"], count, least=1)
    yield share(f"{what}: finished whole afterwards", counts["whole"], count, least=1)
    yield share(f"{what}: after the journal was begun", counts["begun"], count)
    timed = f"{what}: longest until all had ended", f"{longest:.1f} s"
    if name == "SIGKILL":
        yield Figure(*timed)
        return
    yield Figure(*timed, f"{TARGET_SECONDS} s", longest <= TARGET_SECONDS)
    yield share(f"{what}: of those, saved a result", counts["saved"], counts["begun"], least=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--runtime", choices=("venv", "docker"), default="venv")
    parser.add_argument("--signal", choices=("SIGKILL", "SIGINT", "SIGTERM"), default="SIGKILL")
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    asked = parser.parse_args()
    with TemporaryDirectory() as scratch:
        os.environ["TMPDIR"] = scratch  # a killed host leaves its temporary folders
        conclude(figures(asked.runtime, asked.signal, asked.count, asked.seed, Path(scratch)))
