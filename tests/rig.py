"""Drive the real command, as a user would."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import yaml

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "torchrig"]


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def torchrig(*arguments, code=0, env=None):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
    )
    assert done.returncode == code, done.stdout[-4000:] + done.stderr
    return Done(done.returncode, done.stdout, done.stderr)


@contextmanager
def start(*arguments):
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background jobs, and so perhaps these tests, inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as host:
        try:
            yield host
        finally:
            host.kill()


def suite(folder, *cases):
    path = folder / "suite.yaml"
    path.write_text(yaml.safe_dump({"cases": list(cases)}))
    return path


def by_id(result):
    return {case["id"]: case for case in result["cases"]}


def compared(result, metric="time"):
    return [each for each in result["comparisons"] if each["metric"] == metric]


def comparisons(result, metric="time"):
    return {each["case"]: each for each in compared(result, metric)}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)


def marked_processes(mark):
    """Live processes that were given the variable MARK=`mark`."""
    return [
        process
        for process in psutil.process_iter(["environ", "status"])
        if (process.info["environ"] or {}).get("MARK") == mark
        and process.info["status"] != psutil.STATUS_ZOMBIE
    ]
