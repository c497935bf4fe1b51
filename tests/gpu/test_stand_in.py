"""What needs a machine made to order: several GPUs, old drivers, faults, and counted contexts."""

import pytest

from gpu import stand_in
from gpu.test_any_gpu import ONCE, figures, measured, warned
from rig import compared, journalled, saved_result, suite, torchrig

pytestmark = pytest.mark.torch

MATMUL, SOFTMAX = {"workload": "matmul"}, {"workload": "softmax", "params": {"pass": "backward"}}


def test_quick_runs_in_one_context_and_says_what_is_bound_by_launches(cuda, machine):
    result = torchrig("run", "quick", "-e", cuda, *ONCE).json
    assert {each["status"] for each in measured(result).values()} == {"ok"}
    assert len(machine.contexts()) == 2, "the probe's, and the round's"
    launch_bound = warned(result, "bound by launches")
    assert "add[size=16]" in launch_bound
    assert "matmul[dtype=float16,n=4096]" in measured(result).keys() - launch_bound
    hardware = result["hosts"][0]["hardware"]
    assert (hardware["driver"], hardware["compute_capability"]) == ("580.0", "8.0")


def test_each_arm_has_one_context_a_round_and_a_users_case_has_its_own(cuda, machine, here):
    machine.has(throttles=4)
    path = suite(here, MATMUL, SOFTMAX, {"name": "own", "stmt": "0"})
    result = torchrig("run", path, "-e", cuda, "-e", cuda, "--rounds", 2, "--format", "json").json
    probe, shared, own_timed, own_recorded = 1, 2, 2, 1
    assert len(machine.contexts()) == 2 * (probe + shared + own_timed + own_recorded)
    assert {each["ratio"] for each in compared(result, "peak_device_memory")} == {1}
    assert len(warned(result, "throttled by the power cap")) == 3
    assert not warned(result, "Other processes were using the GPU"), "waiting children are ours"


def test_a_case_that_fails_after_another_is_tried_in_a_new_context(cuda, machine, here):
    """torch.exp is made to raise a sticky error for any size but the first that it has seen."""
    (here / "site").mkdir()
    (here / "site/sitecustomize.py").write_text(
        "import torch\n"
        "exp, spoilt = torch.exp, []\n"
        "def spoiling(x):\n"
        "    if spoilt and spoilt[0] != x.numel():\n"
        "        torch._assert_async(torch.tensor(False).to(x.device))\n"
        "    spoilt.append(x.numel())\n"
        "    return exp(x)\n"
        "torch.exp = spoiling\n"
    )
    path = suite(here, {"workload": "exp", "params": {"size": [16, 32, 64]}})
    result = torchrig("run", path, "-e", f"{cuda},env.PYTHONPATH={here}/site", *ONCE).json
    assert [each["status"] for each in measured(result).values()] == ["ok"] * 3
    assert len(machine.contexts()) == 1 + 3


@pytest.mark.parametrize("fault", ["gone", "broken"])
def test_a_gpu_that_fails_in_the_last_round_is_exit_3_and_the_run_can_go_on(
    cuda, machine, here, fault
):
    setup = (
        "from pathlib import Path\n"
        "if 'summary' in Path('out/journal.jsonl').read_text() and not Path('mended').exists():\n"
        f"    Path({str(machine.state / fault)!r}).touch()"
    )
    path = suite(here, {"name": "c", "setup": setup, "stmt": "0"})
    command = ("run", path, "-e", cuda, "--rounds", 2, "--fail-on", "failed", "--out", "out")
    assert "has stopped working" in torchrig(*command, code=3).err
    assert journalled(here / "out") == [("c", 1)]
    assert saved_result(here / "out")["runs"][0]["state"] == "failed"
    if fault == "gone":
        (machine.state / fault).rename("mended")
        torchrig(*command, "--resume")
        assert journalled(here / "out") == [("c", 1), ("c", 2)]


def test_a_gpu_that_admits_one_process_gets_one_arm_at_a_time(cuda, machine, here):
    machine.has(exclusive=1)
    result = torchrig("run", suite(here, MATMUL), "-e", cuda, "-e", cuda, *ONCE).json
    sides = result["cases"][0]["measurements"]
    assert [(each["status"], each["turns"]) for each in sides] == [("ok", "round")] * 2


def test_an_nvml_library_that_is_too_old_costs_one_reading_and_names_the_remedy(
    cuda, cpu_python, machine, here
):
    stand_in.build(cpu_python, here, lacking=["nvmlDeviceGetComputeRunningProcesses_v3"])
    older = stand_in.variables(here, machine.state)
    result = torchrig("timeit", "0", "-e", cuda, *ONCE, env=older).json
    assert figures(measured(result)["0"])["sm_clock"] > 0
    assert "install an older nvidia-ml-py" in str(result["runs"][0]["warnings"])


def test_work_on_a_further_gpu_is_waited_for_or_refused(cuda, machine, here):
    machine.has(gpus=2)
    path = suite(
        here,
        *(
            {"name": name, "setup": f"x = torch.ones(64, 64, device='{name}')", "stmt": "x @ x"}
            for name in ("cuda:0", "cuda:1", "cpu")
        ),
    )
    result = torchrig("run", path, "-e", cuda, *ONCE).json
    assert figures(measured(result)["cuda:1"])["time"] >= 200_000, "the stand-in's for a product"
    assert warned(result, "further GPU") == {"cuda:1"}
    assert warned(result, "no tensor on the GPU") == {"cpu"}
    result = torchrig("run", path, "-e", f"{cuda},timing=event", *ONCE).json
    assert [each["status"] for each in measured(result).values()] == ["ok", "unsupported", "ok"]


def test_each_lane_has_a_gpu_of_its_own(cuda, machine, here):
    machine.has(gpus=2)
    arms = "-e", cuda, "-e", cuda
    result = torchrig("run", suite(here, MATMUL, SOFTMAX), *arms, "--lanes", 2, *ONCE).json
    assert {each["status"] for each in compared(result)} == {"ok"}
    assert len({lane["gpu"] for lane in result["runs"][0]["details"]["lanes"]}) == 2
    probes, lanes = [("0", "0")] * 2, [("0", "0"), ("1", "0")] * 2
    assert machine.contexts() == sorted(probes + lanes)


def test_instances_run_on_the_gpus_that_were_named(cuda, machine):
    machine.has(gpus=3)
    flags = ("--model", "squeezenet1_1", "--random-weights", "--eight-bit-io", "--data", "real")
    flags += ("--instances", 2, "--iterations", 3)
    result = torchrig("infer", "-e", f"{cuda},gpus=2,1", *flags, *ONCE).json
    found = figures(result["cases"][0]["measurements"][0])
    assert (found["devices"], "latency" in found) == (2, True)
    assert {gpu for gpu, _ in machine.contexts()} == {"1", "2"}


def test_instances_run_on_a_mig_slice_each(cuda, machine, here):
    machine.has(mig_slices=3)
    refusal = torchrig("run", "-e", "cuda,instances=2", "--runtime", "venv", "--offline", code=3)
    slices = [word.strip(",.") for word in refusal.err.split() if word.startswith("MIG-")]
    assert len(slices) == 3
    spec = f"{cuda},instances=2,gpus={slices[2]},{slices[1]}"
    result = torchrig("run", suite(here, MATMUL), "-e", spec, *ONCE).json
    assert result["cases"][0]["measurements"][0]["status"] == "ok"
    assert set(machine.contexts()) == {("0", "2"), ("0", "3")}


@pytest.mark.parametrize(
    ("has", "keys", "words"),
    [
        ({"cuda": 12040}, "", ["needs driver 580 or later", "-e 2.10.0,target=cuda"]),
        ({"capability": 61}, "", ["compute capability 6.1", "-e 2.7.1,target=cuda"]),
        ({"gpus": 2}, ",gpus=2", ["no GPU 2"]),
        ("mismatched", "", ["different versions", "Restart the machine"]),
    ],
)
def test_an_unsuited_machine_is_refused_before_any_download(machine, here, has, keys, words):
    (machine.state / has).touch() if isinstance(has, str) else machine.has(**has)
    flags = ("--runtime", "venv", "--offline", "--cache-dir", here / "cache")
    refusal = " ".join(torchrig("run", "-e", f"cuda{keys}", *flags, code=3).err.split())
    assert [each for each in words if each not in refusal] == []
    assert not list(here.glob("cache/venvs/*"))


@pytest.mark.parametrize(
    ("has", "words"),
    [({"cuda": 12040}, "driver is too old"), ({"capability": 70}, "no kernels for compute")],
)
def test_the_probe_tries_a_kernel_in_a_torch_that_has_no_lock(cuda, machine, has, words):
    machine.has(**has)
    assert words in " ".join(torchrig("run", "-e", cuda, code=3).err.split())
