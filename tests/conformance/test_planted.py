"""The suite on real torch, against a copy of itself that has faults and harmless twins."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from rig import comparisons, saved_result, torchrig
from torchrig.report.formats import render

pytestmark = pytest.mark.torch

PLANTED = Path(__file__).with_name("planted")
FAULTS = {
    "tanh": ("values", "with large values", "regression"),
    "nn.functional.softsign": ("values", "with NaN", "change"),
    "nn.functional.hardtanh": ("gradient", "at a bound or a tie", "change"),
    "erf": ("gradient", "with ordinary values", "regression"),
    "rad2deg": ("values", "at a size near the parallel grain", "change"),
    "deg2rad": ("strides", "with strides that are not contiguous", "change"),
    "frac": ("values", "with strides that are not contiguous", "regression"),
    "dot": ("values", "in a long reduction", "regression"),
    "var": ("values", "with large values", "regression"),
    "trace": ("form", "with ordinary values", "change"),
    "fliplr": ("error", "with an empty tensor", "change"),
    "flipud": ("error", "with ordinary values", "change"),
    "signbit": ("crash", "with NaN", "regression"),
    "isreal": ("crash", "with large values", "regression"),
    "nn.init.xavier_uniform_": ("stream", "with ordinary values", "change"),
    "nn.init.kaiming_normal_": ("stream", "with ordinary values", "change"),
}
TWINS = ("sin", "mv", "argsort", "linalg.eigh", "empty_like", "ceil", "positive", "cos")
TWINS += ("linalg.tensorsolve",)
API = "api/torch.random"


def cases(*names):
    return [word for name in names for word in ("--case", f"conformance/{name}")]


@pytest.fixture(scope="module")
def result(cpu_python, tmp_path_factory):
    out = tmp_path_factory.mktemp("conformance")
    arms = "-e", "cpu,label=old", "-e", f"cpu,label=new,env.PYTHONPATH={PLANTED}"
    chosen = cases(*FAULTS, *TWINS, API)
    torchrig("check", "conformance", *arms, *chosen, "--runtime", "venv", "--out", out, code=1)
    return saved_result(out)


def row(result, name, metric="outputs"):
    return comparisons(result, metric)[f"conformance/{name}"]


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_with_its_kind_and_its_side(result, name):
    found = row(result, name)
    assert found["verdict"] == "differs"
    assert FAULTS[name] in [(e["aspect"], e["kind"], e["reading"]) for e in found["findings"]]


@pytest.mark.parametrize("name", sorted(FAULTS.keys() - {"tanh", "dot", "var"}))
def test_one_change_is_one_finding(result, name):
    harms = [
        each["text"] for each in row(result, name)["findings"] if each["reading"] != "harmless"
    ]
    assert len(harms) == 1


@pytest.mark.parametrize("name", TWINS)
def test_rounding_and_what_is_unspecified_are_no_finding(result, name):
    found = row(result, name)
    assert found["verdict"] in (["close"] if name in ("sin", "mv") else ["identical", "close"])
    assert found["details"]["samples"]["compared"] > 50


def test_what_differs_from_itself_is_counted_apart(result):
    assert row(result, "ceil")["details"]["samples"]["unsteady"] > 0


@pytest.mark.parametrize("name", ["signbit", "isreal"])
def test_a_crash_or_a_hang_costs_one_sample(result, name):
    found = row(result, name)
    assert found["findings"][0]["samples"] == 1
    assert found["details"]["samples"]["compared"] > 50


def test_the_reference_is_named_with_its_side(result):
    sides = {name: row(result, name)["findings"][0] for name in ("tanh", "erf")}
    assert {name: (each["reference"], each["closer"]) for name, each in sides.items()} == {
        "tanh": ("float64", "old"),
        "erf": ("the slope in float64", "old"),
    }
    assert row(result, "tanh")["closer"] == "old"


def test_a_call_that_always_raises_is_said_to(result):
    assert row(result, "flipud")["reason"] == "It now only raises RuntimeError: use torch.flip."


def test_a_new_warning_is_no_difference(result):
    assert row(result, "positive")["verdict"] == "identical"
    assert row(result, "positive", "warnings")["reason"] == "FutureWarning: positive is deprecated"
    assert row(result, "cos", "warnings")["verdict"] == "same"


def test_the_api(result):
    texts = "\n".join(each["text"] for each in row(result, API)["findings"])
    for told in (
        "torch.random.get_rng_state is gone.",
        "torch.random.initial_seed now only raises.",
        "the default of `enabled` goes from True to False",
        "`devices` must be given by keyword",
        "torch.random.seed is newly deprecated: seed is deprecated",
    ):
        assert told in texts
    assert row(result, API, "warnings")["verdict"] == "new"


# One interpreter runs them all, each in a process of its own.
RUNNER = """
import json, os, signal, sys, tempfile, torch
for script in json.load(sys.stdin):
    with tempfile.TemporaryFile() as log:
        if not (pid := os.fork()):
            os.dup2(log.fileno(), 1), os.dup2(log.fileno(), 2)
            signal.setitimer(signal.ITIMER_PROF, 2)
            try:
                exec(script, {})
            except Exception as error:
                print(repr(error))
            sys.stdout.flush(), os._exit(0)
        status = os.waitpid(pid, 0)[1]
        print(status, log.seek(0) or log.read(), flush=True)
"""


def test_each_script_is_short_and_shows_its_finding_without_torchrig(result, cpu_python):
    scripts = [e["script"] for r in result["comparisons"] for e in r.get("findings", ())]
    printed = [
        subprocess.run(
            [cpu_python, "-c", RUNNER],
            input=json.dumps(scripts),
            env={**os.environ, **variables},
            capture_output=True,
            text=True,
            check=True,
        ).stdout.splitlines()
        for variables in ({}, {"PYTHONPATH": str(PLANTED)})
    ]
    assert len(scripts) > len(FAULTS)
    assert [script for script, old, new in zip(scripts, *printed, strict=True) if old == new] == []
    assert [each for each in scripts if "torchrig" in each or each.count("\n") > 20] == []
    assert (
        "x = torch.tensor([float('nan')])\n"
        in row(result, "nn.functional.softsign")["findings"][0]["script"]
    )


@pytest.mark.parametrize("format_", ["terminal", "markdown"])
def test_regressions_come_first_in_a_report_with_their_scripts(result, format_):
    text = render(result, format_).partition("does differently from")[2]
    assert text.index("conformance/tanh") < text.index("conformance/trace")
    assert "import torch" in text


READS_AN_ADDRESS = """
import torch
real = torch.floor
is_hit = lambda x: x.dtype == torch.float64 and x.numel() == 259 and x.isnan().any()
torch.floor = lambda x: real(x) + id(torch) if is_hit(x) else real(x)
"""


def test_an_address_that_all_forks_of_an_interpreter_share_is_no_finding(cpu_python, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(READS_AN_ADDRESS)
    arms, out = ["-e", f"cpu,env.PYTHONPATH={tmp_path}"] * 2, tmp_path / "out"
    torchrig("check", "conformance", *arms, *cases("floor"), "--runtime", "venv", "--out", out)
    found = row(saved_result(out), "floor")
    assert not found.get("findings")
    assert found["details"]["samples"]["unsteady"] > 0
