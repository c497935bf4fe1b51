"""Every row of the operator table, run once in real torch."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from rig import ROOT, by_id, compared, comparisons, torchrig
from torchrig.catalog.operators import OPERATORS
from torchrig.plan.operators import operator_cases

CASES = list(operator_cases())
USUAL = [case for case in CASES if not case.optional]
EACH_GRADIENT = [case for case in CASES if case.axes["pass"] not in ("forward", "backward")]


@pytest.fixture(scope="module")
def observed(cpu_python):
    requests = {
        case.id: {"definition": case.definition, "params": case.params, "axes": case.axes}
        for case in (*USUAL, *EACH_GRADIENT)
    }
    printed = subprocess.check_output(
        [cpu_python, Path(__file__).with_name("run_once.py")],
        input=json.dumps(requests, default=dict).encode(),
        env={**os.environ, "PYTHONPATH": str(ROOT / "suite")},
    )
    return json.loads(printed)


def test_the_usual_selection_has_every_operator_and_long_has_the_rest():
    assert len({row.name for row in OPERATORS}) == len(OPERATORS) >= 200
    assert len(USUAL) >= 800
    assert {case.workload.name for case in USUAL} == {row.name for row in OPERATORS}
    assert all(case.optional == ("long" in case.tags) for case in CASES)


@pytest.mark.torch
def test_every_case_runs_with_finite_outputs_and_steady_inputs(observed):
    assert {name: each["error"] for name, each in observed.items() if "error" in each} == {}
    assert [name for name, each in observed.items() if not each["steady"]] == []
    assert [name for name, each in observed.items() if not each["outputs"]] == []
    assert [name for name, each in observed.items() if not each["finite"]] == []


@pytest.mark.torch
def test_a_backward_case_computes_just_the_gradients_that_it_names(observed):
    parts = {}
    for case in EACH_GRADIENT:
        whole = case.with_values({"pass": "backward"}).id
        parts.setdefault(whole, []).extend(observed[case.id]["outputs"])
    assert len(parts) > 20
    for whole, gradients in parts.items():
        expected = observed[whole]["outputs"]
        assert [each["shape"] for each in gradients] == [each["shape"] for each in expected], whole
        sizes = pytest.approx([each["rms"] for each in expected], rel=1e-3)
        assert [each["rms"] for each in gradients] == sizes, whole
    for name, each in observed.items():
        if "tracked" in each:
            assert (each["tracked"], each["kept"]) == (len(each["outputs"]), False), name
    products = [
        observed[f"matmul[n=256,pass=backward{which}]"]["dispatched"].count("aten.mm.default")
        for which in ("", 1, 2)
    ]
    assert products == [2, 1, 1]


@pytest.mark.torch
def test_the_suite_dispatches_nine_tenths_of_the_core_operators(cpu_python):
    script = ROOT / "benchmarks" / "core_coverage.py"
    done = subprocess.run([cpu_python, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.torch
def test_bytes_follow_the_dtype_and_layout_and_flops_the_shape(here, cpu_python):
    result = torchrig(
        *(
            "run",
            "operators",
            "--case",
            "add[size=65536]",
            "--case",
            "add[dtype=float16,size=65536]",
        ),
        *("--case", "add[layout=broadcast,size=65536]", "--case", "matmul[n=256]"),
        *("--runtime", "venv", "--rounds", 1, "--format", "json"),
    ).json
    work = {name: case["work"] for name, case in by_id(result).items()}
    assert work.pop("matmul[n=256]") == {"flops": 2 * 256**3}
    assert {name: each["bytes"] for name, each in work.items()} == {
        "add[size=65536]": 3 * 65536 * 4,
        "add[dtype=float16,size=65536]": 3 * 65536 * 2,
        "add[layout=broadcast,size=65536]": (2 * 65536 + 256) * 4,
    }


@pytest.mark.torch
def test_a_layout_changes_no_value(here, cpu_python):
    result = torchrig(
        *("run", "operators", "--case", "conv2d[batch=4,channels=32,side=32]"),
        *("--across", "layout=contiguous,channels_last,transposed"),
        *("--runtime", "venv", "--rounds", 1, "--format", "json"),
    ).json
    assert len(comparisons(result)) == 1
    assert [each["outputs"]["agree"] for each in compared(result)] == [True, True]
