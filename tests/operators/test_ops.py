"""`torchrig ops` on files in operator_benchmark's style, in real torch."""

import csv
import json
import re

import pytest

from rig import by_id, compared, comparisons, torchrig
from torchrig.plan.siblings import read_script

VENV = ("--runtime", "venv")
JSON = ("--format", "json")

SHAPES = """
import operator_benchmark as op_bench
short = op_bench.config_list(
    attr_names=["M", "size"], attrs=[[8, (2, 2)]], tags=["short"],
    cross_product_configs={"device": ["cpu", "cuda"]})
long = op_bench.cross_product_configs(M=[16, 32], size=[(1, 1)], device=["cpu"], tags=["long"])
drawn = op_bench.random_sample_configs(
    M=[4, 5], size=[(3, 3)], device=["cpu"], total_samples=1, tags=["drawn"],
    probs=op_bench.attr_probs(M=[0, 3], size=[1], device=[1]))
"""
PRODUCTS = """
import operator_benchmark as op_bench
import torch
from pt import shapes

class Product(op_bench.TorchBenchmarkBase):
    def init(self, M, size, device):
        self.inputs = {
            "a": torch.rand(M, 3, device=device, requires_grad=self.auto_set()),
            "b": torch.rand(3, 5, device=device, requires_grad=self.auto_set()),
        }
        self.set_module_name("product")
    def forward(self, a, b):
        return a @ b
    def get_memory_traffic_bytes(self):
        return 1000

class Unary(op_bench.TorchBenchmarkBase):
    def init(self, M, size, device, op_func):
        self.inputs, self.op_func = {"x": torch.rand(M)}, op_func
    def forward(self, x):
        return self.op_func(x)

unary = op_bench.op_list(attr_names=["op_name", "op_func"], attrs=[["abs", torch.abs]])
op_bench.generate_pt_test(shapes.short + shapes.long + shapes.drawn, Product)
op_bench.generate_pt_gradient_test(shapes.short, Product)
op_bench.generate_pt_tests_from_op_list(unary, shapes.short, Unary)
if __name__ == "__main__":
    op_bench.benchmark_runner.main()
"""
ONE_TEST = """
import os, torch, operator_benchmark as op_bench
class Only(op_bench.TorchBenchmarkBase):
    def init(self):
        {init}
    def forward(self, x):
        return {forward}
op_bench.generate_pt{kind}_test([[{{"tags": "short"}}]], Only)
"""
CUDA_SHAPES = """
class shapes:
    short = op_bench.cross_product_configs(M=[8], size=[1], device=["cuda"], tags=["short"])
    long = drawn = []
"""
SHORT = "product_M8_size(2,2)_cpu"


@pytest.fixture
def files(here, cpu_python):
    (here / "pt").mkdir()
    for name, text in {"__init__": "", "shapes": SHAPES, "products_test": PRODUCTS}.items():
        (here / "pt" / f"{name}.py").write_text(text)
    return here / "pt"


def one_test(folder, init, forward, kind=""):
    path = folder / "only_test.py"
    path.write_text(ONE_TEST.format(init=init, forward=forward, kind=kind))
    return path


@pytest.mark.torch
def test_names_are_the_scripts_and_cuda_is_dropped_without_one(files):
    assert torchrig("ops", files, "--list_tests", *VENV, *JSON).json["tests"] == [
        SHORT,
        *("product_M16_size(1,1)_cpu", "product_M32_size(1,1)_cpu", "product_M5_size(3,3)_cpu"),
        *(f"{SHORT}_bwdall", f"{SHORT}_bwd1", f"{SHORT}_bwd2"),
        "abs_M8_size(2,2)_cpu",
    ]


@pytest.mark.torch
def test_console_lines_and_files_are_the_scripts(files, here):
    done = torchrig("ops", "pt/products_test.py", "--output_json", "o.json", "--wat", "3", *VENV)
    assert "--wat 3 is not a flag" in done.err
    assert re.sub(r"\d+\.\d+", "N", done.out).splitlines()[:13] == [
        *("# " + "-" * 40, "# PyTorch/Caffe2 Operator Micro-benchmarks", "# " + "-" * 40),
        *("# Tag : short", "", "# Benchmarking PyTorch: product", "# Mode: Eager"),
        *(f"# Name: {SHORT}", "# Input: M: 8, size: (2, 2), device: cpu"),
        *("Forward Execution Time (us) : N", "Peak Memory (KB) : N"),
        *("Memory Bandwidth (GB/s) : N", ""),
    ]
    assert done.out.count("Backward Execution Time (us) : ") == 3
    (saved,) = here.glob("results/*/result.json")
    time = by_id(json.loads(saved.read_text()))[SHORT]["measurements"][0]["metrics"]["time"]
    rows = list(csv.DictReader((here / "benchmark_logs").read_text().splitlines()))
    assert [row["Case Name"] for row in rows][:2] == [SHORT, f"{SHORT}_bwdall_BACKWARD"]
    assert float(rows[0]["Execution Time"]) == pytest.approx(time["value"] / 1e3, abs=1e-6)
    assert float(rows[0]["Memory Bandwidth (GB/s)"]) == pytest.approx(1000 / time["value"], 1e-3)
    plain = json.loads((here / "o.json").read_text())[0]
    assert (plain["test_name"], plain["run"], plain["size"]) == (SHORT, "Forward", "(2, 2)")
    for name in ("benchmark_logs", "o.json", "benchmark-results.json"):
        assert len(torchrig("report", name, *JSON).json["cases"]) == 5
    torchrig("ops", files, "--operator-range", "a-c", *VENV)
    assert len((here / "benchmark_logs").read_text().splitlines()) == 1 + 5 + 1


@pytest.mark.torch
def test_observer_lines_come_for_each_run_and_for_the_last_fifty_steps(files):
    flags = ("--report-aibench", "--print-per-iter", "yes", "--iterations", 60, "--num-runs", 2)
    done = torchrig("ops", files, "--test-name", SHORT, *flags, *VENV)
    lines = [json.loads(line) for line in re.findall("^PyTorchObserver (.*)", done.out, re.M)]
    assert [line["type"] for line in lines] == [SHORT] * 50 + [f"PyTorch_{SHORT}_Eager"] * 2
    assert all(line["unit"] == "ms" and float(line["value"]) > 0 for line in lines)


@pytest.mark.torch
def test_environments_are_compared_from_python_38_on_and_each_gets_its_files(files, python38):
    arms = ("-e", "cpu", "-e", f"2.0.1,python={python38},label=old/one")
    result = torchrig("ops", files, *arms, "--forward-only", "--rounds", 1, *VENV, *JSON).json
    assert [each["outputs"]["agree"] for each in compared(result)] == [True, True]
    assert {path.name for path in files.parent.glob("benchmark_logs*")} == {
        "benchmark_logs-cpu",
        "benchmark_logs-old_one",
    }


@pytest.mark.torch
def test_bwd1_computes_one_gradient(here, cpu_python):
    init = """x, self.w = (torch.rand(3, requires_grad=self.auto_set()) for _ in "xw")
        self.inputs = {"x": x}
        for name, leaf in (("x", x), ("w", self.w)):
            if leaf.requires_grad:
                note = lambda _, name=name: open(f"saw-{os.getpid()}-{name}", "w").close()
                leaf.register_hook(note)"""
    torchrig("ops", one_test(here, init, "x * self.w", "_gradient"), "--iterations", 1, *VENV)
    seen = {}
    for path in sorted(here.glob("saw-*")):
        _, process, name = path.name.split("-")
        seen[process] = seen.get(process, "") + name
    assert sorted(seen.values()) == ["w", "wx", "x"]


@pytest.mark.torch
def test_jit_runs_the_work_in_every_step(here, cpu_python):
    """Its schema says that the operator has no side effect, so TorchScript is free to drop it."""
    init = """self.inputs = {"x": torch.rand(3)}
        global library
        library, log = torch.library.Library("counted", "DEF"), open("calls", "ab", 0)
        library.define("twice(Tensor x) -> Tensor", alias_analysis="FROM_SCHEMA")
        library.impl("twice", lambda x: log.write(b".") and x * 2, "CPU")"""
    path = one_test(here, init, "torch.ops.counted.twice(x)")
    done = torchrig("ops", path, "--use-jit", "--iterations", 500, *VENV, *JSON)
    assert "# Mode: JIT" in done.err
    (measured,) = done.json["cases"][0]["measurements"][0]["rounds"]
    assert measured["steps"] == 500
    assert len((here / "calls").read_text()) >= 500 * len(measured["blocks_ns"])


@pytest.mark.torch
def test_a_file_that_does_not_load_is_a_finding_and_trips_a_gate(files):
    (files / "broken_test.py").write_text("import absent_package")
    flags = ("--operators", "abs", "--fail-on", "failed")
    cases = by_id(torchrig("ops", files, *flags, *VENV, *JSON, code=1).json)
    assert "absent_package" in cases["pt/broken_test.py"]["measurements"][0]["reason"]
    assert cases["abs_M8_size(2,2)_cpu"]["measurements"][0]["status"] == "ok"


@pytest.mark.torch
def test_a_missing_package_gets_a_hint_and_nothing_to_run_is_an_error(here, cpu_python):
    (here / "broken_test.py").write_text("import absent_package")
    in_init = one_test(here, "import absent_package", "x")
    for arguments in (["broken_test.py"], ["broken_test.py", "--dry-run"], [in_init]):
        assert torchrig("ops", *arguments, *VENV, code=3).err.count("--with absent_package") == 1


@pytest.mark.torch
def test_a_file_with_only_cuda_tests_says_so(files):
    only = files / "only_test.py"
    only.write_text(PRODUCTS.replace("from pt import shapes", CUDA_SHAPES))
    cause = "only_test.py has only CUDA tests"
    assert cause in torchrig("ops", only, *VENV, code=2).err
    assert cause in torchrig("ops", files, "--dry-run", *VENV).err
    only.write_text("import torch\nif torch.cuda.is_available(): pass")
    assert "asks whether CUDA is available" in torchrig("ops", only, *VENV, code=2).err


@pytest.mark.torch
def test_with_no_file_it_runs_our_suite(here, cpu_python):
    flags = ("--operators", "neg", "--forward-only", "--across", "mode=eager,script")
    found = comparisons(torchrig("ops", *flags, "--rounds", 1, *VENV, *JSON).json)
    assert found["neg[size=65536]"]["outputs"]["agree"]
    assert all(name.startswith("neg[") for name in found)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--operators", "matmull"), "The nearest is 'matmul'"),
        (("--use-jit", "--use-compile"), "can't be used together"),
        (("--operator-range", "abc"), "not a range"),
        (("--device", "cuda", "-e", "cpu"), "needs an environment with target=cuda"),
        (("absent_test.py",), "Unknown file or folder"),
        ((".",), "no file named *_test.py"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_built(here, flags, message):
    assert message in torchrig("ops", *flags, "--cache-dir", "cache", code=2).err
    assert not list(here.glob("cache/venvs/*"))


def test_rows_are_never_added_to_somebody_elses_csv(here):
    (here / "mine.csv").write_text("name,price\n")
    refused = torchrig("ops", "--output-csv", "mine.csv", "--dry-run", code=2)
    assert "does not start with operator_benchmark's header" in refused.err


@pytest.mark.parametrize(
    "saved",
    [b"\xef\xbb\xbf# \xc3\xa9\r\nimport near\r\n", b"# coding: latin-1\nimport near # \xe9"],
)
def test_a_file_is_read_as_python_reads_it_with_its_siblings(here, saved):
    (here / "a_test.py").write_bytes(saved)
    (here / "near.py").write_text("import os, torch, far")
    (here / "far.py").touch()
    (here / "unused.py").touch()
    sources = read_script(here / "a_test.py").sources
    assert sources.keys() == {"a_test.py", "near.py", "far.py"}
    assert "é" in sources["a_test.py"]
