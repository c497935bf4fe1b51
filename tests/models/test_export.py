"""mode=export, and a user's parameters in a real torch."""

import subprocess

import pytest

from rig import by_id, suite, torchrig
from torchrig.investigate.script import Device, script
from torchrig.plan.suites import load_suite

pytestmark = pytest.mark.torch

ONCE = ("--runtime", "venv", "--format", "json", "--threads", 1)
MINE = """
import torch, torchrig
from torch import nn

class Of(nn.Module):
    def __init__(self, then):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
        self.then = then

    def forward(self, x):
        return self.then(self.layers(x))

@torchrig.workload(mode="export", pass_="train", shape=[(8, 4)])
def sound(mode, shape, unnamed=[1]):
    assert (mode, shape) == ("export", (8, 4))
    return Of(torch.tanh), torch.rand(shape)

@torchrig.workload(mode="export", pass_="train")
def wrong_gradient():
    return Of(lambda x: x + torch.compiler.is_exporting() * (x - x.detach())), torch.rand(8, 4)

@torchrig.workload(mode="export")
def branch():
    return Of(lambda x: x if x.sum() > 0 else -x), torch.rand(8, 4)
"""
UNREAD = """
import torchrig
@torchrig.workload(dtype="float16")
def f(dtype):
    return lambda: 0
"""


def test_an_exported_model_is_compared_with_eager_and_its_cost_counted(here, cpu_python):
    (here / "mine.py").write_text(MINE)
    result = torchrig("run", "mine.py", *ONCE, "--rounds", 1).json
    found = {name: case["measurements"][0] for name, case in by_id(result).items()}
    sound = found["sound[mode=export,pass=train,shape=[8,4],threads=1]"]
    assert sound["against_eager"]["agree"]
    assert sound["metrics"]["compile"]["value"] > 0
    assert not found["wrong_gradient[mode=export,pass=train,threads=1]"]["against_eager"]["agree"]
    assert found["branch[mode=export,threads=1]"]["status"] == "unsupported"


def test_the_script_of_an_exported_operator_runs(here, cpu_python):
    params = {"mode": "export", "pass": "backward", "size": 16}
    (case,) = load_suite(str(suite(here, {"workload": "add", "params": params}))).cases
    text = script(case.id, case, [({}, Device("cpu"))], ["time"])
    assert "torch.export.export(" in text
    assert "us a step" in subprocess.check_output([cpu_python, "-c", text], text=True)


def test_a_functions_parameter_that_would_make_its_id_lie_is_refused(here, cpu_python):
    (here / "mine.py").write_text(UNREAD)
    refusal = torchrig("list", "cases", "mine.py", "--runtime", "venv", code=2).err
    assert "never reads the parameter 'dtype'" in refusal
