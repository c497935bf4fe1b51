"""These need a GPU, and a torch beside torchrig that can use it. tests/on-gpu runs them."""

import shutil
import subprocess
from importlib.util import find_spec

import pytest

from rig import by_id, compared, comparisons, suite, torchrig

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="no GPU")]

CUDA = "current,target=cuda"
ONCE = ("--rounds", 1, "--format", "json")


def measured(result):
    return {name: case["measurements"][0] for name, case in by_id(result).items()}


def gpus():
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    return subprocess.check_output(query, text=True).split()


def test_quick_runs_and_agrees_with_the_cpu(here):
    chosen = () if find_spec("torchvision") else ("-k", "not resnet")
    result = torchrig("run", *chosen, "-e", "current", "-e", CUDA, *ONCE).json
    assert {each["status"] for each in compared(result)} == {"ok"}
    assert [each for each in compared(result) if not each["outputs"]["agree"]] == []
    hardware = result["hosts"][0]["hardware"]
    assert hardware["device_memory_bytes"] > 0
    assert hardware["driver"][0].isdigit()


@pytest.mark.parametrize("timing", ["wall", "event", "cold_l2", "graph"])
def test_every_clock_waits_for_the_gpu(here, timing):
    """Both arms launch one kernel, so only synchronised times tell them apart."""
    setup = "import os; cycles = int(os.environ['CYCLES'])"
    arms = [f"-e{CUDA},timing={timing},env.CYCLES={cycles}" for cycles in (10**6, 10**8)]
    stmt = "torch.cuda._sleep(cycles)"
    result = torchrig("timeit", "-s", setup, stmt, *arms, *ONCE).json
    assert comparisons(result)[stmt]["ratio"] > 10
    assert measured(result)[stmt]["timing"] == timing


def test_a_graph_holds_a_backward_pass_and_refuses_what_it_cant_time(here):
    path = suite(
        here,
        {"workload": "matmul", "params": {"pass": "backward"}},
        {"workload": "mlp", "params": {"pass": "train"}},
        {"name": "waits", "setup": "x = torch.ones(1, device=device)", "stmt": "x.item()"},
        {"name": "on_cpu", "stmt": "torch.ones(9)"},
    )
    found = measured(torchrig("run", path, "-e", f"{CUDA},timing=graph", *ONCE).json)
    assert [each["status"] for each in found.values()] == ["ok", "ok", *["unsupported"] * 2]


@pytest.mark.parametrize("on", [False, True])
def test_tf32_and_autotuning_are_set_and_recorded(here, on):
    flags = "b.cuda.matmul.allow_tf32, b.cudnn.allow_tf32, b.cudnn.benchmark"
    keys = ",tf32=true,cudnn_benchmark=true" * on
    setup = f"b = torch.backends; assert {{{flags}}} == {{{on}}}"
    result = torchrig("timeit", "-s", setup, "0", "-e", CUDA + keys, *ONCE).json
    settings = result["environments"][0]["settings"]
    assert (settings["tf32"], settings["cudnn_benchmark"]) == (on, on)


def test_memory_clocks_and_energy_are_recorded(here):
    setup = "x = torch.ones(2**26, device=device)"
    result = torchrig("timeit", "-s", setup, "x + 1", "-e", f"{CUDA},gpus={gpus()[0]}", *ONCE).json
    metrics = {k: v["value"] for k, v in measured(result)["x + 1"]["metrics"].items()}
    assert metrics["peak_device_memory"] == 2 * 4 * 2**26
    assert 0 < metrics["sm_clock"] <= result["hosts"][0]["hardware"]["max_sm_clock_mhz"]
    assert 0 <= metrics["throttled_blocks"] <= 100
    assert metrics["energy"] > 0


def test_arms_that_dont_fit_together_take_turns_by_round(here):
    size = "int(0.6 * torch.cuda.get_device_properties(device).total_memory)"
    setup = f"held = iter([torch.empty({size}, dtype=torch.int8, device=device)])"
    result = torchrig("timeit", "-s", setup, "0", "-e", CUDA, "-e", CUDA, *ONCE).json
    sides = result["cases"][0]["measurements"]
    assert [(each["status"], each["turns"]) for each in sides] == [("ok", "round")] * 2


def test_a_gpu_that_is_not_there_is_exit_3(here):
    assert "target cuda" in torchrig("run", "-e", f"{CUDA},gpus={len(gpus())}", code=3).err


@pytest.mark.skipif(not find_spec("torchvision"), reason="no torchvision")
@pytest.mark.parametrize("data", ["real", "synthetic"])
def test_infer_runs_on_every_gpu(here, data):
    flags = ("--random-weights", "--eight-bit-io", "--data", data, "--instances", len(gpus()))
    result = torchrig("infer", "-e", CUDA, *flags, "--iterations", 3, *ONCE).json
    metrics = result["cases"][0]["measurements"][0]["metrics"]
    assert metrics["devices"]["value"] == len(gpus())
    assert ("latency" in metrics) == (data == "real")
