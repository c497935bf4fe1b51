"""A run goes on only with the files that it began with."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from rig import journalled, torchrig
from torchrig.environments.context import BuildContext
from torchrig.errors import InputError
from torchrig.measure import input_hashes
from torchrig.plan.suites import Suite, load_suite


@pytest.fixture
def data(here):
    (here / "data").mkdir()
    (here / "data/n.txt").write_text("7")
    return here / "data"


def keep(files, out, resume, suite=Suite(None, ())):  # noqa: B008
    context = BuildContext(out.parent / "cache", files=files)
    input_hashes.keep_inputs([suite], suite.cases, context, out, resume)


@pytest.mark.parametrize(
    ("change", "told"),
    [
        (lambda data: (data / "n.txt").write_text("8"), "n.txt in --files has changed"),
        (lambda data: (data / "n.txt").unlink(), "n.txt in --files is gone"),
        (lambda data: (data / "result.json").touch(), "result.json in --files is new"),
        (lambda data: [(data / str(n)).touch() for n in range(9)], "; and 4 more"),
    ],
)
@pytest.mark.parametrize("out", ["out", "data/out"])
def test_a_change_is_named(data, here, change, told, out):
    keep(data, here / out, False)
    change(data)
    with pytest.raises(InputError, match=told):
        keep(data, here / out, True)


def test_leaving_out_the_folder_is_a_change(data, here):
    keep(data, here / "out", False)
    with pytest.raises(InputError, match="is gone"):
        keep(None, here / "out", True)


@pytest.mark.parametrize("out", ["data", "data/out"])
def test_a_new_date_and_what_runs_write_are_no_change(data, here, out):
    keep(data, here / out, False)
    os.utime(data / "n.txt", (0, 0))
    written = [here / out / name for name in ("journal.jsonl", "result.json", "slurm/1_log.out")]
    written += [data / name for name in ("other/journal.jsonl", "other/a.csv", "__pycache__/a.pyc")]
    for path in written:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    header = {"journal": 1, "run": "", "started": "", "seed": 0, "plan": "", "environments": ""}
    (data / "other/journal.jsonl").write_text(json.dumps(header))
    keep(data, here / out, True)
    (data / "other/journal.jsonl").write_text("a user's own")
    with pytest.raises(InputError, match=r"other/a\.csv in --files is new"):
        keep(data, here / out, True)


def test_the_commands_own_log_is_no_change(data, here):
    code = (
        "from pathlib import Path; from torchrig.measure.input_hashes import *\n"
        "keep_inputs([], [], BuildContext(Path('cache'), files=Path('data')), Path('out'), False)\n"
        "print('measuring')"
    )
    with (data / "log").open("w") as log:
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
    keep(data, here / "out", True)


def test_a_folder_too_large_to_read_is_compared_by_date(data, here, monkeypatch):
    monkeypatch.setattr(input_hashes, "READ_UP_TO", 0)
    os.utime(data / "n.txt", (0, 0))
    keep(data, here / "out", False)
    keep(data, here / "out", True)
    (data / "n.txt").write_text("8")
    with pytest.raises(InputError, match="has changed"):
        keep(data, here / "out", True)


@pytest.mark.parametrize("name", ["n.txt", "model.safetensors"])
def test_the_weights_and_models_that_are_sent_count_too(data, here, name):
    for each in ("config.json", "model.safetensors"):
        (data / each).touch()
    suite = replace(load_suite("hf:./data"), files={"n.txt": data / "n.txt"})
    keep(None, here / "out", False, suite)
    keep(None, here / "out", True, suite)
    (data / name).write_text("8")
    with pytest.raises(InputError, match=f"{name} has changed"):
        keep(None, here / "out", True, suite)


@pytest.mark.torch
def test_a_run_is_refused_with_or_without_its_record_and_loses_nothing(data, here, cpu_python):
    arguments = ("timeit", "0", "-e", f"python:{cpu_python}", "--files", "data", "--out", "out")
    arguments += ("--rounds", 1)
    torchrig(*arguments)
    assert "input-hashes" not in torchrig("report", "out").err
    (data / "n.txt").write_text("8")
    assert "n.txt in --files has changed" in torchrig(*arguments, "--resume", code=2).err
    (here / "out/input-hashes.json").unlink()  # as the first release left it
    assert "contents of --files have changed" in torchrig(*arguments, "--resume", code=2).err
    (here / "out/result.json").unlink()  # and if it was killed
    assert "not checked" in torchrig(*arguments, "--resume").err
    assert journalled(here / "out") == [("0", 1)]


@pytest.mark.torch
def test_a_bisection_is_refused_though_its_runs_have_ended(data, cpu_python):
    ends = [word for v in "12" for word in ("-e", f"python:{cpu_python},env.V={v}")]
    arguments = ("bisect", "-s", "import os", "torch.tensor(int(os.environ['V']))", *ends)
    arguments += ("--files", "data", "--rounds", 1, "--out", "out")
    torchrig(*arguments)
    (data / "n.txt").write_text("8")
    assert "n.txt in --files has changed" in torchrig(*arguments, "--resume", code=2).err


@pytest.mark.torch
def test_a_cluster_run_is_refused_before_any_job_is_submitted(data, here, cpu_python):
    (here / "bin").mkdir()
    for name in ("sbatch", "srun", "squeue", "scancel"):
        (here / "bin" / name).write_text("#!/bin/sh\necho 'the queue is closed' >&2; exit 1")
        (here / "bin" / name).chmod(0o755)
    (here / "out/slurm").mkdir(parents=True)
    (here / "out/slurm/1_log.out").touch()  # a job has begun, so the journal is kept
    arguments = ("timeit", "0", "-e", f"python:{cpu_python}", "--files", "data", "--out", "out")
    arguments += ("--slurm", "shards=1")
    env = {"PATH": f"{here / 'bin'}:{os.environ['PATH']}"}
    assert "queue is closed" in torchrig(*arguments, env=env, code=3).err
    (data / "n.txt").write_text("8")
    assert "n.txt in --files has changed" in torchrig(*arguments, "--resume", env=env, code=2).err
