"""Drive the real command, as a user would."""

import atexit
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPResponse
from io import BytesIO, StringIO, TextIOWrapper
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest
import yaml

from torchrig.results.files import read_result

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "torchrig"]
# An ordinary user, who has no capability and still owns the files of whoever runs the tests.
USER = ("unshare", "--user", "--map-user=1000", "--map-group=1000")
in_process = False  # set for fast tests, where starting Python would be most of the cost


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def torchrig(*arguments, code=0, env=None, inside=(), typed=""):
    """`inside` is a command that runs it, and `typed` its input."""
    for_python = any(name.startswith("PYTHON") for name in env or ())  # read only as it starts
    if in_process and not inside and not for_python:
        done = call(*arguments, env=env, typed=typed)
    else:
        ended = subprocess.run(
            [*inside, *COMMAND, *map(str, arguments)],
            capture_output=True,
            text=True,
            env={**os.environ, **(env or {})},
            input=typed,
        )
        done = Done(ended.returncode, ended.stdout, ended.stderr)
    assert done.code == code, done.out[-4000:] + done.err
    return done


@contextmanager
def _exit_handlers():
    """What torchrig leaves to the end of its process runs at the end of the block."""
    with ExitStack() as ours:

        def register(function, *arguments, **keywords):
            is_ours = sys._getframe(1).f_globals["__name__"].startswith("torchrig.")
            return (ours.callback if is_ours else real)(function, *arguments, **keywords)

        real = atexit.register
        with patch.object(atexit, "register", register):
            yield


def call(*arguments, env=None, typed=""):
    """Run the command in this process, through the handler that sets its exit code."""
    from torchrig.cli.main import main

    out, err = (TextIOWrapper(BytesIO(), encoding="utf-8", write_through=True) for _ in "12")
    argv, code = ["torchrig", *map(str, arguments)], 0
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    with (
        patch.multiple(sys, argv=argv, stdin=StringIO(typed), stdout=out, stderr=err),
        patch.dict(os.environ, env or {}),
        _exit_handlers(),
    ):
        try:
            main()
        except SystemExit as ending:
            code = ending.code or 0
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
    return Done(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


@contextmanager
def start(*arguments, env=None, inside=()):
    with subprocess.Popen(
        [*inside, *COMMAND, *map(str, arguments)],
        env={**os.environ, **(env or {})},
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


def wheel(folder, name, version, code=""):
    folder.mkdir(parents=True, exist_ok=True)
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}/__init__.py", f"__version__ = '{version}'\n{code}")
        archive.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        )
        archive.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr(f"{info}/RECORD", "")
    return path


def lacking(what):
    """Skip on a developer's machine; in CI, everything must run."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


def saved_result(out):
    return read_result(out / "result.json")


def journalled(out):
    """The case and round of each entry that the journal in `out` has."""
    path = out / "journal.jsonl"
    lines = path.read_text().split("\n")[1:-1] if path.exists() else []
    entries = [each["entry"] for each in map(json.loads, lines) if "entry" in each]
    return [(each["case"], each["round"]) for each in entries]


def by_id(result):
    return {case["id"]: case for case in result["cases"]}


def compared(result, metric="time"):
    return [each for each in result["comparisons"] if each["metric"] == metric]


def comparisons(result, metric="time"):
    return {each["case"]: each for each in compared(result, metric)}


def containers(engine):
    return engine.api.containers(all=True, filters={"label": "torchrig"})


def quick_output(client, program, *arguments):
    """Of a command in the bare base, which has ended before the engine's answer is read."""
    from torchrig.environments.runtimes.docker.containers import DockerRuntime
    from torchrig.environments.runtimes.docker.engine import traits_of
    from torchrig.environments.specs import EnvironmentSpec

    def late(response):
        time.sleep(1)
        begin(response)

    base, begin = os.environ["TORCHRIG_BASE_IMAGE"], HTTPResponse.begin
    container = DockerRuntime(client, base, program, EnvironmentSpec("a"), None, traits_of(client))
    with closing(container):
        container.open()
        with patch.object(HTTPResponse, "begin", late):
            process = container.start(arguments, {})
        printed = process.read(60)
        process.end()
    return printed


def find_python(version):
    candidates = [shutil.which(f"python{version}")]
    if shutil.which("pyenv"):
        prefix = subprocess.run(["pyenv", "prefix", version], capture_output=True, text=True).stdout
        candidates.insert(0, f"{prefix.strip()}/bin/python{version}")
    for path in filter(None, candidates):
        if (
            os.path.exists(path)
            and not subprocess.run([path, "-V"], capture_output=True).returncode
        ):
            return path
    return lacking(f"no Python {version} was found")


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)


def marked_processes(mark):
    """Live processes that were given the variable MARK=`mark`. Their `info` outlives them."""
    return [
        process
        for process in psutil.process_iter(["environ", "status", "cmdline", "name"])
        if (process.info["environ"] or {}).get("MARK") == mark
        and process.info["status"] != psutil.STATUS_ZOMBIE
    ]
