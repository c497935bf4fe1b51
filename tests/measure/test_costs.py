"""Planted costs and their harmless twins, in real processes. benchmarks/ has the rates."""

from pathlib import Path

import pytest

from rig import by_id, comparisons, saved_result, suite, torchrig

pytestmark = pytest.mark.torch
PLANTED = Path(__file__).with_name("planted_costs.py")
MB = 10**6


@pytest.fixture(scope="module")
def result(cpu_python, tmp_path_factory):
    """Two rounds are enough for the figures. tests/measure/test_screens.py has the verdicts."""
    out = tmp_path_factory.mktemp("costs")
    arms = "-e", "cpu", "-e", "cpu,env.ARM=new", "--runtime", "venv"
    torchrig("run", PLANTED, *arms, "--rounds", 2, "--sustain", "0.3s", "--out", out)
    return saved_result(out)


def figures(result, case, metric):
    return [each["metrics"][metric]["value"] for each in by_id(result)[case]["measurements"]]


@pytest.mark.parametrize("case", ["stalls", "collects", "moves_work_to_a_thread"])
def test_the_sustained_run_holds_what_the_step_really_costs(result, case):
    assert comparisons(result, "sustained_time")[case]["ratio"] > 1.5


@pytest.mark.parametrize(
    "case",
    [
        "moves_work_to_a_thread",
        "pauses_once_and_moves_work_to_a_thread",
        "moves_operators_to_a_thread",
        "piles_up_blocking_work",
    ],
)
def test_work_in_the_background_counts_in_the_steady_time_too(result, case):
    assert comparisons(result)[case]["ratio"] > 1
    assert "other threads" in " ".join(by_id(result)[case]["warnings"])


def test_blocking_work_that_keeps_up_with_the_steps_is_not_waited_for(result):
    warnings = by_id(result)["twin_overlaps_blocking_work"]["warnings"]
    assert "other threads" not in " ".join(warnings)


@pytest.mark.parametrize("case", ["leaks_tensors", "leaks_small_objects"])
def test_a_leak_of_a_kilobyte_is_seen(result, case):
    before, after = figures(result, case, "leak")
    assert before < 512
    assert 1200 <= after < 3000
    assert comparisons(result, "leak")[case]["rounds"] == 2


@pytest.mark.parametrize("case", ["twin_fills_a_cache", "twin_makes_garbage"])
def test_a_cache_and_garbage_are_no_leak(result, case):
    assert max(figures(result, case, "leak")) < 512
    assert case not in comparisons(result, "leak")


@pytest.mark.parametrize(
    ("case", "metric", "added"),
    [
        ("peaks_while_loading", "startup_memory", 120 * MB),
        ("peaks_while_loading", "peak_host_memory", 0),
        ("holds_memory_in_a_fork", "peak_host_memory", 100 * MB),
        ("holds_memory_in_a_program", "peak_host_memory", 100 * MB),
        ("holds_memory_in_a_program", "startup_memory", 100 * MB),
        ("twin_shares_pages_with_forks", "peak_host_memory", 0),
    ],
)
def test_memory_is_that_of_the_whole_tree_with_shared_pages_once(result, case, metric, added):
    before, after = figures(result, case, metric)
    assert after - before == pytest.approx(added, abs=15 * MB)


def test_a_slow_first_call_is_sampled_in_cold_processes(result):
    assert (
        min(by_id(result)["starts_slowly"]["measurements"][1]["metrics"]["first_call"]["samples"])
        >= 3e8
    )
    assert comparisons(result, "first_call")["starts_slowly"]["rounds"] == 2


def test_slow_calls_after_the_first_count_as_compiling(result):
    before, after = figures(result, "is_slow_in_its_second_call", "compile")
    assert after - before > 2e8
    assert comparisons(result, "compile")["is_slow_in_its_second_call"]["rounds"] == 2
    assert "compile" not in by_id(result)["starts_slowly"]["measurements"][1]["metrics"]


def test_a_thread_that_wakes_by_the_clock_does_not_end_the_sustained_run(result):
    assert min(figures(result, "twin_polls_by_the_clock", "sustained_time")) > 1e5


def test_background_work_that_never_ends_is_no_gain(cpu_python, tmp_path):
    setup = (
        "import os, threading\n"
        "def spin():\n    while 'ARM' in os.environ: pass\n"
        "threading.Thread(target=spin, daemon=True).start()"
    )
    arms = "-e", "cpu", "-e", "cpu,env.ARM=new", "--runtime", "venv"
    flags = "--rounds", 1, "--sustain", "0.1s", "--out", tmp_path, "--fail-on", "failed"
    torchrig("timeit", "1", "--setup", setup, *arms, *flags, code=1)
    [row] = comparisons(saved_result(tmp_path), "sustained_time").values()
    assert "never comes to rest" in row["reason"]


def test_imports_and_recompiling_are_counted_and_explained(cpu_python, tmp_path):
    setup = (
        "import itertools; torch._dynamo.config.cache_size_limit = 4; sizes = itertools.count(50)\n"
        "def double(x):\n    y = x + 1\n    torch._dynamo.graph_break()\n    return y * 2\n"
        "double = torch.compile(double, dynamic=False, backend='eager')"
    )
    cases = suite(
        tmp_path,
        {"name": "imports", "stmt": "import torch"},
        {"name": "steady", "setup": setup, "stmt": "double(torch.ones(2))"},
        {"name": "late", "setup": setup, "stmt": "double(torch.ones(2 + (next(sizes) > 500)))"},
    )
    flags = "--runtime", "venv", "--rounds", 1, "--sustain", "0.5s", "--out", tmp_path / "out"
    torchrig("run", cases, *flags)
    result = saved_result(tmp_path / "out")
    said = {name: " ".join(case["warnings"]) for name, case in by_id(result).items()}
    assert "imports a module only once" in said["imports"]
    assert (
        figures(result, "imports", "import_time")[0] > 1e4 * figures(result, "imports", "time")[0]
    )
    assert [figures(result, "steady", each) for each in ("graphs", "graph_breaks")] == [[2], [1]]
    assert figures(result, "late", "graphs") == [4]
    assert "2 more graphs" in said["late"]
    assert "more graph" not in said["steady"]


def test_a_slow_import_is_found_though_another_case_has_made_it(cpu_python, tmp_path):
    setup = "import os; torch.manual_seed(1); w = torch.ones(1, requires_grad=True)\n"
    setup += "if 'ARM' in os.environ: torch.optim.SGD([w], lr=0)"
    cases = suite(
        tmp_path,
        {"workload": "mlp", "params": {"pass": "train", "threads": 1}},  # its parent loads dynamo
        {"name": "planted", "setup": setup, "stmt": "1"},
    )
    arms = "-e", "cpu", "-e", "cpu,env.ARM=new", "--runtime", "venv"
    torchrig("run", cases, *arms, "--rounds", 1, "--sustain", "0.02s", "--out", tmp_path / "out")
    result = saved_result(tmp_path / "out")
    before, after = figures(result, "planted", "setup_time")
    assert after - before > 2e8
    assert comparisons(result, "setup_time")["planted"]["rounds"] == 1


def test_timing_imports_gives_the_compiler_nothing_more_to_trace(cpu_python, tmp_path):
    setup = (
        "x = torch.ones(2)\n"
        "@torch.compiler.disable(recursive=False)\n"
        "def left_alone():\n    {}\n"
        "step = torch.compile(lambda x: (left_alone(), x + 1), backend='eager')"
    )
    bodies = {"imports": "import math", "twin": "pass"}
    cases = ({"name": k, "setup": setup.format(v), "stmt": "step(x)"} for k, v in bodies.items())
    flags = "--runtime", "venv", "--rounds", 1, "--out", tmp_path / "out"
    torchrig("run", suite(tmp_path, *cases), *flags)
    result = saved_result(tmp_path / "out")
    for count in ("graphs", "graph_breaks"):
        assert figures(result, "imports", count) == figures(result, "twin", count)
