"""`torchrig sweep`, against the flags, lines and records of run_sweep.py."""

import json
import signal

import pytest

from rig import start, torchrig, wait_until

VENV = ("--runtime", "venv")
OWN = """
import pathlib, time, torch, torchrig

@torchrig.workload
def ignores_batch(batch=2):
    return torch.nn.Linear(2, 2), torch.rand(2, 2)

@torchrig.workload
def raises():
    raise KeyError("boom")
"""
SECOND_HANGS = """
import pathlib, time, torch, torchrig

@torchrig.workload(n=[1, 2, 3])
def model(n):
    if "entry" in pathlib.Path("out/journal.jsonl").read_text():
        pathlib.Path("hanging").touch()
        time.sleep(999)
    return torch.nn.ReLU(), torch.rand(2)
"""


def records(path):
    return json.loads(path.read_text())


@pytest.mark.torch
def test_lines_records_and_statuses_are_the_scripts(here, cpu_python):
    (here / "own.py").write_text(OWN)
    (here / "tb-output.json").write_text("from the last run")
    models = ("-m", "MLP", "gpt_decode", "resnet19", "own.py")
    done = torchrig("sweep", *models, "-t", "train", "-d", "cpu", "-b", 3, "--jit", *VENV)
    found = {each["name"]: each for each in records(here / "tb-output.json")}
    statuses = {name: each["status"] for name, each in found.items()}
    assert statuses == {
        "mlp": "OK",
        "gpt_decode": "NotImplemented",
        "resnet19": "NotExist",
        "ignores_batch": "ValueError",
        "raises": "KeyError",
    }
    assert set(done.out.splitlines()[:5]) == {
        f"Running model {name} ... [ {status} ]" for name, status in statuses.items()
    }
    results = found["mlp"].pop("results")
    assert found["mlp"] == {
        "name": "mlp",
        "test": "train",
        "device": "cpu",
        "extra_args": [],
        "status": "OK",
        "batch_size": 3,
        "precision": "fp32",
    }
    assert results["latency_ms"] > 0
    assert results["correctness"] == pytest.approx(1)
    assert "resnet18" in found["resnet19"]["results"]["error_message"]
    torchrig("report", "tb-output.json")


@pytest.mark.torch
def test_model_options_apply_and_each_environment_gets_a_file(here, cpu_python):
    extra = ["--precision", "amp_bf16", "--channels-last", "--size=32", "--fuser", "nnc"]
    arms = ("-e", "cpu,label=a", "-e", "cpu,label=b", *VENV, "--rounds", 1)
    done = torchrig("sweep", "-m", "unet", *extra, *arms, "-o", "x.json", "--format", "json")
    (case,) = done.json["cases"]
    assert case["id"] == "unet[autocast=bfloat16,batch=1,layout=channels_last,size=32]"
    assert len(case["measurements"][0]["rounds"][0]["blocks_ns"]) == 10
    assert "--fuser, so it is ignored" in done.err
    for label in "ab":
        (record,) = records(here / f"x-{label}.json")
        assert (record["extra_args"], record["precision"]) == (extra, "amp_bf16")


@pytest.mark.torch
def test_ctrl_c_keeps_what_was_measured(here, cpu_python):
    (here / "own.py").write_text(SECOND_HANGS)
    with start("sweep", "-m", "own.py", *VENV, "--out", "out") as host:
        wait_until((here / "hanging").exists)
        host.send_signal(signal.SIGINT)
        host.communicate(timeout=60)
    assert host.returncode == 130
    statuses = sorted(each["status"] for each in records(here / "tb-output.json"))
    assert statuses == ["OK", "UserInterrupted", "UserInterrupted"]


def test_with_no_models_it_takes_them_all(here):
    from torchrig.catalog.models import MODELS

    planned = torchrig("sweep", "-t", "eval", "-d", "cpu", "--dry-run", "--format", "json").json
    assert [each["workload"] for each in planned["cases"]] == [each.name for each in MODELS]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-t", "evl"], "The nearest is 'eval'"),
        (["-d", "cuda", "-e", "cpu"], "contradicts"),
        (["--precision", "fp17"], "fp16"),
        (["resnet18"], "Models go after -m"),
        (["--jit", "--torchdynamo", "inductor"], "--jit can't"),
        (["-o", "."], "is a folder"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_built(here, flags, message):
    assert message in torchrig("sweep", *flags, code=2).err
