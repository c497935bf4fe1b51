"""The suite between real releases and modes, and beside a user's own code."""

import os
import subprocess

import pytest

from rig import ROOT, comparisons, suite, torchrig
from torchrig.catalog.conformance import CALLS
from torchrig.catalog.operators import OPERATORS

pytestmark = pytest.mark.torch
CHECK = ("check", "conformance", "--runtime", "venv", "--format", "json")


def rows(result, metric="outputs"):
    return {k.removeprefix("conformance/"): v for k, v in comparisons(result, metric).items()}


def test_every_operator_has_a_case(cpu_python):
    listed = torchrig("list", "cases", "conformance", "--runtime", "venv", "--format", "json").json
    names = {each["id"] for each in listed["cases"] if "operator" in each["tags"]}
    assert len(names - {f"conformance/{name}" for name in CALLS}) > 600
    assert len(names) < 600 + len(CALLS) + len(OPERATORS) // 4  # most rows join one of OpInfo's


def test_findings_in_what_the_user_calls_come_first(here):
    (here / "tests").mkdir()
    test = "import torch\ndef test_it(): assert torch.zeros(2).double().clamp_min(1).sum() == 2\n"
    (here / "tests" / "test_it.py").write_text(test)
    (here / "train.py").write_text("import torch\ntorch.optim.SGD([torch.ones(1).cosh()], 0.1)\n")
    own = suite(here, {"name": "own", "stmt": "torch.nn.Tanh()(torch.ones(2).half())"})
    names = ("clamp_min", "clamp_max", "cosh", "tanh", "optim.SGD", "jit.trace")
    words = [word for name in names for word in ("--case", f"conformance/{name}")]
    words += ["--case", "own", "--case", "tests/test_it.py::test_it", "--case", "python train.py"]
    arms = "-e", "2.13.0", "-e", "2.14.1"
    result = torchrig(*CHECK, "tests", own, *arms, *words, "--", "python", "train.py", code=1).json
    found = rows(result)
    assert {name: found[name].get("called") for name in names} == {
        "clamp_min": ["float64"],
        "cosh": ["float32"],
        "tanh": ["float16"],
        "optim.SGD": [],
        "clamp_max": None,
        "jit.trace": None,
    }
    assert "at a bound" in found["clamp_max"]["reason"]
    named = [each["cases"][0] for each in result["answers"][0]["findings"]]
    assert named.index("conformance/clamp_min") < named.index("conformance/clamp_max")
    assert "deprecated" in rows(result, "warnings")["jit.trace"]["reason"]


def test_the_oldest_torch_gives_the_samples_too(python38, cpu_python, here):
    arms = "-e", f"2.0.1,python={python38},label=old", "-e", "cpu,label=new"
    names = ("dot", "nn.functional.scaled_dot_product_attention", "load", "multinomial", "neg")
    words = [word for name in names for word in ("--case", f"conformance/{name}")]
    found = rows(torchrig(*CHECK, *arms, *words, code=1).json)
    seen = {
        k: {(e["aspect"], e["reading"]) for e in v.get("findings", ())} for k, v in found.items()
    }
    assert ("values", "fix") in seen["dot"]
    assert ("strides", "change") in seen[names[1]]
    assert ("error", "change") in seen["load"]
    assert ("stream", "change") in seen["multinomial"]
    assert found["neg"]["verdict"] in ("identical", "close")  # a NaN may have another sign


def test_op_info_loads_where_it_imports_a_package_that_torch_does_not_require(cpu_python, here):
    (here / "table.py").write_text("from packaging import version\nop_db = [version.parse('2.5')]")
    code = "from torchrig.worker.conformance import templates as t; t._OP_INFO = 'table'\n"
    code += "print(*t._op_db())"
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "suite")}
    assert subprocess.check_output([cpu_python, "-c", code], env=variables, text=True) == "2.5\n"


def test_a_read_of_freed_memory_is_no_finding(cpu_python, here):
    """The gradient of batch_norm reads the allocator's pointers, given a broadcast mean."""
    words = "-e", "cpu", "-e", "cpu", "--case", "conformance/nn.functional.batch_norm"
    (found,) = rows(torchrig(*CHECK, *words).json).values()
    assert not found.get("findings")
    assert found["details"]["samples"]["compared"] > 50


def test_compiled_code_is_held_against_eager(cpu_python, here):
    words = "-e", "cpu", "--across", "mode=eager,compile", "--case", "conformance/bitwise_not"
    (found,) = rows(torchrig(*CHECK, *words).json).values()
    assert (found["verdict"], found["details"]["samples"]["compared"] > 2) == ("identical", True)
