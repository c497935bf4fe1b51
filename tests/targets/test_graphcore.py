"""The PopTorch adapter, on the SDK's Python and torch, against the strict double in sdk/."""

import json
import os
from pathlib import Path

import pytest

from rig import by_id, compared, comparisons, journalled, suite, torchrig

pytestmark = pytest.mark.torch

SDK = Path(__file__).with_name("sdk")
ONCE = ("--rounds", 1, "--format", "json")
SMALL = ("--model", "squeezenet1_1", "--random-weights", "--iterations", 2)


@pytest.fixture(scope="module")
def python(python38):
    built = torchrig("build", "-e", f"2.0.1,python={python38}", "--runtime", "venv")
    return f"python:{built.out.partition(': ')[2].strip()}"


@pytest.fixture
def ipu(python, here, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SDK), prepend=os.pathsep)
    monkeypatch.setenv("PATH", str(SDK / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("POPLAR_SDK_ENABLED", str(SDK))
    monkeypatch.setenv("DOUBLE_STATE", str(here))
    monkeypatch.setenv("DOUBLE_IPUS", "8")
    return f"{python},target=graphcore"


def events(kind):
    found = map(json.loads, Path("events.jsonl").read_text().splitlines())
    return [each for each in found if each["event"] == kind]


def test_quick_runs_and_agrees_with_the_cpu(python, ipu, here):
    ours = suite(
        here,
        {"name": "statement", "stmt": "0"},
        {"workload": "cross_entropy"},
        {"workload": "exp", "params": {"mode": "script"}},
    )
    arms = ("-e", python, "-e", f"{ipu},device_iterations=2")
    result = torchrig("run", "quick", ours, *arms, *ONCE, env={"POPTORCH_IPU_MODEL": "1"}).json
    found = comparisons(result)
    lacking = {name for name, each in found.items() if each["status"] == "unsupported"}
    words = ("backward", "bfloat16", "script", "statement")
    assert lacking == {name for name in found if any(word in name for word in words)}
    assert "bare statements" in found["statement"]["reason"]
    assert all(found[name]["outputs"]["agree"] for name in found.keys() - lacking)
    # Once to be timed, and once to record its outputs: twice more where those round otherwise.
    again = [each for each in compared(result, "outputs") if each["verdict"] == "close"]
    assert len(events("compile")) == len(events("destroy"))
    assert 0 <= len(events("compile")) - 2 * (len(found) - len(lacking)) <= 2 * len(again)
    assert not any(each["ipu_model"] for each in events("compile"))
    measurement = by_id(result)["resnet18[batch=1]"]["measurements"][1]
    assert (measurement["turns"], measurement["rounds"][0]["steps"]) == ("round", 2)
    assert measurement["metrics"]["compile"]["value"] > 0
    assert result["environments"][1]["python"].startswith("3.8")


def test_two_arms_share_one_device_and_train_in_a_pipeline(ipu, here):
    path = suite(here, {"workload": "mlp", "params": {"pass": "train"}})
    keys = f"replicas=2,pipeline_splits=2,half_partial=true,executable_cache={here}/kept"
    arms = ("-e", ipu, "-e", f"{ipu},{keys}", "-e", f"{ipu},pipeline_splits=absent")
    result = torchrig("run", path, *arms, *ONCE).json
    piped, misnamed = compared(result)
    assert piped["outputs"]["agree"]
    assert "no layer 'absent'" in misnamed["reason"]
    compiled, *recorded = (each for each in events("compile") if each["blocks"])
    assert recorded
    assert all(each == compiled for each in recorded)
    assert (compiled["blocks"], compiled["gradient_accumulation"]) == ({"inner.2": 1}, 3)
    assert (compiled["partials"], compiled["train"]) == ("torch.float16", True)
    assert compiled["inputs"][0][0] == [64 * 2 * 3, 784]
    assert result["cases"][0]["measurements"][1]["rounds"][0]["steps"] % 6 == 0
    assert (here / "kept" / "model.popef").exists()
    settings = result["environments"][1]["settings"]
    assert (settings["ipus"], settings["pipeline_splits"]) == (4, ["2"])


def test_too_few_ipus_is_exit_3(ipu):
    assert "no device of 16 IPUs" in torchrig("run", "-e", f"{ipu},replicas=16", code=3).err


def test_an_ipu_that_vanishes_is_exit_3_and_no_failure_of_the_case(ipu, here):
    (here / "own.py").write_text(
        "import pathlib, torch, torchrig\n"
        "@torchrig.workload\n"
        "def model():\n"
        "    if pathlib.Path('out/journal.jsonl').exists():\n"
        "        pathlib.Path('gone').touch()\n"
        "    return torch.nn.ReLU(), (torch.ones(1, 4),)\n"
    )
    ended = torchrig("run", "own.py", "-e", ipu, "--rounds", 1, "--out", "out", code=3)
    assert "has stopped working: PopTorch finds no device" in " ".join(ended.err.split())
    assert journalled(here / "out") == []


def test_infer_under_poprun_sums_instances_and_reads_the_devices_latency(ipu):
    done = torchrig(
        *("infer", "-e", ipu, "--config", "resnet50", *SMALL, "--micro-batch-size", 1),
        *("--pipeline-splits", "features/3", "--instances", 2, "--replicas", 4),
        *("--device-iterations", 2, "--format", "json"),
    )
    (measurement,) = done.json["cases"][0]["measurements"]
    (timed,) = measurement["rounds"]
    assert timed["steps"] == 4 * 2
    assert measurement["metrics"]["throughput"]["value"] == pytest.approx(
        2 * 8 / sum(timed["blocks_ns"]) * 1e9
    )
    assert "\tnum_ipus: 8\n" in done.err
    assert "latency avg: 2.0000 ms (mean) (min: 1.0000, max: 3.0000)" in done.err
    assert done.err.count("[instance2/2] Throughput: ") == 2
    first, second = events("compile")
    assert first == second
    assert first["inputs"] == [[[4, 3, 224, 224], "torch.uint8"]]
    assert (first["blocks"], first["partials"]) == ({"inner.1.features.3": 1}, "torch.float16")
    assert len(events("destroy")) == 2


def test_the_simulator_is_labelled_and_synthetic_data_has_no_latency(ipu, here):
    flags = ("--data", "synthetic", "--profile", "--out", "out")
    done = torchrig(
        "infer", "-e", f"{ipu},ipu_model=true", *SMALL, *flags, env={"DOUBLE_IPUS": "0"}
    )
    assert "timing: simulated" in done.out
    assert "Simulated" in (here / "out" / "report.html").read_text()
    assert "latency" not in done.out.lower()
    assert [each["synthetic"] for each in events("compile")] == [True]
    assert len(list(here.glob("out/profile/*/infer*/profile.pop"))) == 1


def test_compiling_needs_no_ipu_and_gives_no_time(ipu):
    done = torchrig("infer", "-e", ipu, *SMALL, "--compile-only", *ONCE, env={"DOUBLE_IPUS": "0"})
    (measurement,) = done.json["cases"][0]["measurements"]
    assert (measurement["reason"], list(measurement["metrics"])) == ("compiled only", ["compile"])
    assert "Nothing was run" in done.err
    assert [each["offline"] for each in events("compile")] == [True]
