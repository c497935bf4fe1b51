"""A user's own Python file, and the gates on memory and outputs."""

import json

import pytest

from rig import ROOT, by_id, compared, comparisons, torchrig

pytestmark = pytest.mark.torch

VENV = ("--runtime", "venv")
JSON = ("--format", "json")
HEAD = "import os, torch, torchrig\nfrom torch import nn\nB = os.environ.get('ARM') == 'b'\n"

PLANTED = """
class Net(nn.Module):
    def __init__(self, after=lambda x: x):
        super().__init__()
        self.layers, self.after = nn.Sequential(nn.Linear(64, 64), nn.Dropout()), after

    def forward(self, x):
        return {"nested": [self.after(self.layers(x))]}

@torchrig.workload(threads=1, pass_=["eval", "train"])
def dropout():
    return Net(), torch.rand(8, 64)

@torchrig.workload(threads=1)
def wrong():
    return Net(lambda x: x * (1.01 if B else 1)), torch.rand(8, 64)

@torchrig.workload(threads=1)
def nan():
    return Net(lambda x: x.abs().sub(int(B)).sqrt()), torch.rand(8, 64)

@torchrig.workload(threads=1, pass_="train")
def gradient():
    return Net(lambda x: x + B * (x - x.detach())), torch.rand(8, 64)

@torchrig.workload(threads=1, more=[False, True])
def memory(more):
    return lambda: torch.ones(12_000_000 if B and more else 10_000_000)[:4].clone()
"""

AXES = """
from parts.probe import Probe

@torchrig.workload(dtype=[torch.float32, torch.bfloat16])
def dtype():
    return Probe("{x.dtype} {self.conv.weight.dtype}"), torch.rand(2, 3, 4, 4)

@torchrig.workload(autocast="bfloat16")
def autocast():
    return Probe("{x.dtype} {y.dtype}"), torch.rand(2, 3, 4, 4)

@torchrig.workload(layout="channels_last", batch=5)
def layout():
    inputs = {"x": torch.rand(2, 3, 4, 4)}
    return Probe("{len(x)} {x.stride(1)} {self.conv.weight.stride(1)}"), inputs

@torchrig.workload(pass_=["eval", "forward", "train"])
def passes():
    return Probe("{self.training} {y.requires_grad}"), torch.rand(2, 3, 4, 4)

@torchrig.workload
def as_built():
    return Probe("{x.dtype}").double(), torch.rand(2, 3, 4, 4).double()

@torchrig.workload(batch=7)
def ignores_batch(batch):
    return nn.ReLU(), torch.rand(2)

@torchrig.workload(dtype="float16")
def step_in_half():
    return lambda: 0

@torchrig.workload(dtype="anything")
def own_dtype(dtype, device, width=3, helper=print):
    assert (dtype, device.type, width, helper) == ("anything", "cpu", 3, print)
    return lambda: 0

@torchrig.workload
def forgets_inputs():
    return nn.ReLU()

class Untraceable(nn.Module):
    def forward(self, x):
        return x + 1 if torch.jit.is_tracing() else x

@torchrig.workload(mode=["script", "trace"])
def modes():
    return Untraceable(), torch.rand(4)

if __name__ == "__main__":
    raise SystemExit("a script's own work must not start")
"""

PROBE = """
import torch
class Probe(torch.nn.Module):
    def __init__(self, text):
        super().__init__()
        self.conv, self.text = torch.nn.Conv2d(3, 3, 3), text

    def forward(self, x):
        y = self.conv(x)
        raise ValueError(eval(f"f{self.text!r}"))
"""


@pytest.fixture(scope="module")
def planted(tmp_path_factory, cpu_python):
    folder = tmp_path_factory.mktemp("planted")
    (folder / "planted.py").write_text(HEAD + PLANTED)
    arms = ("-e", "cpu,label=a", "-e", "cpu,label=b,env.ARM=b")
    torchrig("run", folder / "planted.py", *arms, *VENV, "--rounds", 8, "--out", folder / "out")
    return folder / "out" / "result.json"


@pytest.fixture(scope="module")
def axes(tmp_path_factory, cpu_python):
    folder = tmp_path_factory.mktemp("my models")
    (folder / "parts").mkdir()
    (folder / "parts" / "probe.py").write_text(PROBE)
    (folder / "axes.py").write_text(HEAD + AXES)
    result = torchrig(
        "run", folder / "axes.py", *VENV, *JSON, "--rounds", 1, "--out", folder / "out"
    )
    return {name: case["measurements"][0] for name, case in by_id(result.json).items()}


@pytest.mark.parametrize(
    ("gate", "cases"),
    [
        ("mismatch", "wrong[threads=1] nan[threads=1] gradient[pass=train,threads=1]"),
        ("memory", "memory[more=true,threads=1]"),
    ],
)
def test_each_plant_trips_its_own_gate_and_nothing_else_does(planted, gate, cases):
    tripped = torchrig("report", planted, "--fail-on", gate, code=1).err.splitlines()[1:]
    assert list(dict.fromkeys(line.split()[0] for line in tripped)) == cases.split()


def test_the_peak_is_what_the_step_allocates_and_identical_arms_agree(planted):
    result = json.loads(planted.read_text())
    before, _ = by_id(result)["memory[more=true,threads=1]"]["measurements"]
    assert before["metrics"]["peak_host_memory"]["value"] == pytest.approx(40e6, rel=0.05)
    peaks = comparisons(result, "peak_host_memory")
    assert peaks.pop("memory[more=true,threads=1]")["ratio"] == pytest.approx(1.2, abs=0.02)
    assert {each["verdict"] for each in peaks.values()} == {"same"}
    assert comparisons(result)["dropout[pass=train,threads=1]"]["outputs"]["max_abs_error"] == 0


@pytest.mark.parametrize(
    ("case", "seen"),
    [
        ("dtype", "torch.float32 torch.float32"),
        ("dtype[dtype=bfloat16]", "torch.bfloat16 torch.bfloat16"),
        ("autocast[autocast=bfloat16]", "torch.float32 torch.bfloat16"),
        ("layout[batch=5,layout=channels_last]", "5 1 1"),
        ("passes", "False False"),
        ("passes[pass=forward]", "True True"),
        ("passes[pass=train]", "True True"),
        ("as_built", "torch.float64"),
    ],
)
def test_each_axis_reaches_the_module(axes, case, seen):
    assert axes[case]["reason"] == f"ValueError: {seen}"


def test_a_traceback_has_the_users_file_and_line(axes):
    assert 'probe.py", line 10, in forward\n    raise ValueError' in axes["dtype"]["traceback"]
    assert "workloads" not in axes["dtype"]["traceback"]


@pytest.mark.parametrize(
    ("case", "status", "reason"),
    [
        ("ignores_batch[batch=7]", "failed", "no input has a dimension of 7"),
        ("step_in_half[dtype=float16]", "unsupported", "a step has no axis dtype"),
        ("own_dtype[dtype=anything,width=3]", "ok", ""),
        ("forgets_inputs", "failed", "(module, inputs)"),
    ],
)
def test_what_cannot_be_honoured_is_a_finding(axes, case, status, reason):
    assert axes[case]["status"] == status
    assert reason in axes[case].get("reason", "")


def test_a_converted_model_is_compared_with_eager(axes):
    assert axes["modes[mode=script]"]["against_eager"]["agree"]
    assert not axes["modes[mode=trace]"]["against_eager"]["agree"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1\nimport absent_package", "line 5, in <module>\n    import absent_package"),
        ("def f(): pass", "@torchrig.workload"),
        ("@torchrig.workload\ndef f(n): pass", "give 'n' a default"),
        ("@torchrig.workload(bach=2)\ndef f(): pass", "The nearest is 'batch'"),
    ],
)
def test_a_file_that_cannot_be_listed_is_bad_input(here, cpu_python, text, message):
    (here / "mine.py").write_text(HEAD + text)
    assert message in torchrig("list", "cases", "mine.py", *VENV, code=2).err


def test_the_manuals_model_compiles_and_agrees_with_eager(here, cpu_python):
    path = ROOT / "examples" / "my_model.py"
    assert path.read_text() in (ROOT / "docs/reference/models.md").read_text()
    chosen = ("--case", "encoder[batch=1]", "--across", "mode=eager,compile")
    result = torchrig("run", path, *chosen, *VENV, *JSON, "--rounds", 1).json
    assert [each["outputs"]["agree"] for each in compared(result)] == [True]
    eager, compiled = result["cases"][0]["measurements"]
    assert compiled["metrics"].keys() == {*eager["metrics"], "compile"}
    # A pause of the machine in its first calls can give the eager arm a small figure too.
    paused_ns = eager["metrics"].get("compile", {"value": 0})["value"]
    assert compiled["metrics"]["compile"]["value"] > max(1e9, paused_ns)
