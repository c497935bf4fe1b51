"""What holds on a real GPU and on the stand-in alike. tests/on-gpu runs these on a real one."""

import os
import subprocess

import pytest

from rig import by_id, compared, comparisons, suite, torchrig

pytestmark = pytest.mark.torch

ONCE = ("--rounds", 1, "--format", "json")
IS_REAL = "GPU_PYTHON" in os.environ and "STAND_IN_STATE" not in os.environ
# Each arm launches one kernel, so only synchronised times tell them apart.
SLEEP = {
    "name": "sleep",
    "setup": "import os; cycles = int(os.environ['CYCLES'])",
    "stmt": "torch.cuda._sleep(cycles)",
}
CYCLES = (10**5, 4 * 10**7)


def measured(result, arm=0):
    return {name: case["measurements"][arm] for name, case in by_id(result).items()}


def figures(measurement):
    return {name: metric["value"] for name, metric in measurement["metrics"].items()}


def warned(result, words):
    return {c["id"] for c in result["cases"] if words in str(c["warnings"])}


@pytest.mark.cuda
@pytest.mark.skipif(not IS_REAL, reason="no GPU")
def test_outputs_agree_with_the_cpu(python, cuda):
    chosen = ("-k", "not resnet")  # which needs torchvision
    result = torchrig("check", "quick", *chosen, "-e", python, "-e", cuda, "--format", "json").json
    assert {each["verdict"] for each in compared(result, "outputs")} <= {"identical", "close"}


def test_conformance_compares_the_gpu_with_the_cpu(python, cuda, here):
    """The stand-in's kernels compute nothing, so there the finding is one of values."""
    words = "conformance", "--case", "conformance/signbit", "-e", python, "-e", cuda
    result = torchrig("check", *words, "--format", "json", code=int(not IS_REAL)).json
    (row,) = compared(result, "outputs")
    assert row["details"]["samples"]["compared"] > 50
    assert {each["aspect"] for each in row.get("findings", ())} == {*["values"] * (not IS_REAL)}
    assert all("for device in ('cpu', 'cuda')" in e["script"] for e in row.get("findings", ()))


@pytest.mark.parametrize("timing", ["wall", "event", "cold_l2", "graph"])
def test_every_clock_waits_for_the_gpu_and_counts_only_the_cases_memory(cuda, here, timing):
    arms = [f"-e{cuda},timing={timing},env.CYCLES={cycles}" for cycles in CYCLES]
    path = suite(here, SLEEP, {"workload": "matmul"})
    result = torchrig("run", path, *arms, *ONCE).json
    assert comparisons(result)["sleep"]["ratio"] > 10
    assert measured(result)["sleep"]["timing"] == timing
    product = figures(measured(result)["matmul[n=256]"])
    assert product["peak_device_memory"] == 3 * 4 * 256**2
    assert product["reserved_device_memory"] > product["device_workspaces"] > 0
    assert product["reserved_device_memory"] < 256 << 20, "the buffer of cold_l2 is not the case's"
    assert product["energy"] > 0
    assert 0 < product["sm_clock"] <= result["hosts"][0]["hardware"]["max_sm_clock_mhz"]


def test_a_graph_holds_a_backward_pass_and_refuses_what_it_cant_time(cuda, here):
    path = suite(
        here,
        {"workload": "matmul", "params": {"pass": "backward"}},
        {"workload": "mlp", "params": {"pass": "train"}},
        {"workload": "item"},
        {"name": "on_cpu", "stmt": "torch.ones(9)"},
    )
    found = measured(torchrig("run", path, "-e", f"{cuda},timing=graph", *ONCE).json)
    assert [each["status"] for each in found.values()] == ["ok", "ok", *["unsupported"] * 2]


def test_a_case_that_uses_a_gpu_under_the_target_cpu_is_waited_for(python, here):
    arms = [f"-e{python},env.CYCLES={cycles}" for cycles in CYCLES]
    held = {**SLEEP, "setup": SLEEP["setup"] + "; x = torch.ones(1, device='cuda')"}
    result = torchrig("run", suite(here, held, {"workload": "add"}), *arms, *ONCE).json
    assert comparisons(result)["sleep"]["ratio"] > 10
    assert warned(result, "target=cuda") == {"sleep"}


def test_tf32_and_autotuning_hold_in_a_run_and_in_its_bug_reports_script(python, cuda, here):
    flags = "b.cuda.matmul.allow_tf32, b.cudnn.allow_tf32, b.cudnn.benchmark"
    setup = f"b = torch.backends; print({flags}, file=open({str(here / 'flags')!r}, 'a'))"
    case = {"name": "flags", "setup": setup, "stmt": "0"}
    arms = ("-e", cuda, "-e", f"{cuda},tf32=true,cudnn_benchmark=true")
    result = torchrig("run", suite(here, case), *arms, *ONCE, "--out", "out").json
    settings = [each["settings"] for each in result["environments"]]
    assert [(each["tf32"], each["cudnn_benchmark"]) for each in settings] == [(0, 0), (1, 1)]
    expected = ["False False False", "True True True"]
    assert sorted({*(here / "flags").read_text().splitlines()}) == expected
    (here / "flags").unlink()
    script = torchrig("export", "out/result.json", "--to", "script").out
    subprocess.run([python.removeprefix("python:"), "-c", script], check=True)
    assert (here / "flags").read_text().splitlines() == expected


def test_a_compiled_case_runs(cuda, here):
    path = suite(here, {"workload": "add", "params": {"mode": "compile"}})
    (found,) = measured(torchrig("run", path, "-e", cuda, *ONCE).json).values()
    assert found["status"] == "ok", found
    assert figures(found)["compile"] > 0
    assert figures(found)["peak_device_memory"] == 3 * 4 * 65536


def test_the_screens_see_a_leak_and_a_peak_while_building_on_the_device(cuda, here):
    setup = (
        "import os; faulty = 'FAULTY' in os.environ; kept = []\n"
        "torch.empty(2**20 + faulty * 2**26, dtype=torch.int8, device=device)\n"
        "x = torch.ones(64, 64, device=device)"
    )
    case = {"name": "c", "setup": setup, "stmt": "kept.extend([x @ x][:faulty])"}
    arms = ("-e", cuda, "-e", f"{cuda},label=twin", "-e", f"{cuda},env.FAULTY=1,label=faulty")
    result = torchrig("run", suite(here, case), *arms, "--sustain", "0.2s", *ONCE).json
    sides = [figures(measured(result, arm)["c"]) for arm in range(3)]
    assert [each["device_leak"] for each in sides] == [0, 0, 4 * 64**2]
    assert [each["startup_device_memory"] for each in sides] == [2**20, 2**20, 2**20 + 2**26]
    for metric in ("leak", "startup_device_memory"):
        assert [each["candidate"] for each in compared(result, metric)] == ["faulty"]


def test_arms_that_dont_fit_together_take_turns_by_round(cuda):
    size = "int(0.6 * torch.cuda.mem_get_info(device)[1])"
    setup = f"held = iter([torch.empty({size}, dtype=torch.int8, device=device)])"
    result = torchrig("timeit", "-s", setup, "0", "-e", cuda, "-e", cuda, *ONCE).json
    sides = result["cases"][0]["measurements"]
    assert [(each["status"], each["turns"]) for each in sides] == [("ok", "round")] * 2


def test_a_sticky_error_that_a_new_process_cures_is_the_cases_own(cuda, here):
    setup = "wrong = torch.tensor(False).to(device)"
    asserts = {"name": "asserts", "setup": setup, "stmt": "torch._assert_async(wrong)"}
    path = suite(here, asserts, {"workload": "quantized_add"}, {"workload": "add"})
    found = list(measured(torchrig("run", path, "-e", cuda, *ONCE).json).values())
    assert [each["status"] for each in found] == ["failed", "unsupported", "ok"]
    assert "device-side assert" in found[0]["reason"]
