"""`export --to script`: each script runs with torch alone, and does its case's work."""

import json
import re
import subprocess

import pytest

from rig import ROOT, saved_result, suite, torchrig
from torchrig.investigate.script import Device, script
from torchrig.plan.cases import statement_case
from torchrig.plan.selection import Selection, select
from torchrig.plan.suites import load_suite

pytestmark = pytest.mark.torch

# Runs each script up to its timing, beside the step that the worker builds for the same case.
BESIDE_THE_WORKER = """
import json, pathlib, sys, tempfile, torch
sys.path.insert(0, sys.argv[1])
from torchrig.worker.devices.cpu import Cpu
from torchrig.workloads.inputs import tensors_in
from torchrig.workloads.interface import Request, Unsupported

for number, (name, text, *case) in enumerate(json.load(sys.stdin)):
    torch.manual_seed(0)
    request = Request(*case, torch.device("cpu"), cache=tempfile.mkdtemp(dir="."))
    try:
        step = Cpu({"instances": 1}).build(request)
    except Unsupported:
        continue
    torch.manual_seed(0)
    wanted = step.call()
    pathlib.Path(f"script{number}.py").write_text(text.partition("for _ in range(3):")[0])
    sys.path_importer_cache.clear()
    theirs = __import__(f"script{number}").step
    torch.manual_seed(0)
    found, wanted = tensors_in(theirs()), tensors_in(wanted)
    torch.testing.assert_close(found, wanted, equal_nan=True, msg=lambda text: f"{name}: {text}")
    print(name)
"""
STATEMENTS = ("x * 2", "y = x * 2", "x += 1", "with torch.no_grad():\n    x.sum()")
MODELS = (
    "resnet18[autocast=bfloat16,batch=1,layout=channels_last]",
    "mobilenet_v3_small[batch=2,pass=train]",
    "quantized_resnet18[batch=1]",
    "ssdlite320_mobilenet_v3_large[batch=2]",
    "unet[batch=1,mode=trace,size=32]",
    "lstm_cell[hidden=8,input=8,mode=script,pass=train]",
    "gpt_decode[dtype=float64,layers=1]",
    "dlrm[pass=forward]",
)


def test_every_operators_script_and_some_models_compute_what_the_worker_does(here, cpu_python):
    operators = select([load_suite("operators")], Selection())
    cases = [c for c in operators if c.axes["threads"] == 1]
    cases = [c for c in cases if c.params == c.workload.params and c.axes["dtype"] == "float32"]
    cases += select([load_suite("models")], Selection(ids=MODELS))
    cases += [statement_case(each, "x = torch.rand(4)", each, frozenset()) for each in STATEMENTS]
    on_cpu = [({}, Device("cpu"))]
    given = [
        (c.id, script(c.id, c, on_cpu, ["time"]), c.definition, dict(c.params), dict(c.axes))
        for c in cases
    ]
    assert not any(re.search("(import|from) torchrig", text) for _, text, *_ in given)
    # A process can define a library of operators only once.
    given = [(name, text.replace("torchrig", "script"), *rest) for name, text, *rest in given]
    done = subprocess.run(
        [cpu_python, "-c", BESIDE_THE_WORKER, ROOT / "suite"],
        input=json.dumps(given),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert len(done.stdout.splitlines()) > 0.95 * len(cases)


def microseconds(*command, **variables):
    printed = subprocess.check_output(command, text=True, env=variables)
    return [float(each) for each in re.findall(r"([\d.]+) us a step", printed)]


def test_the_script_shows_the_change_in_both_environments(here, cpu_python, python38):
    setup = "import time; old = torch.__version__ < '2.1'"
    case = {
        "name": "a`b",
        "params": {"n": 1},
        "setup": setup,
        "stmt": "time.sleep(0.1 * n * (not old))",
    }
    arms = ("-e", f"2.0.1,python={python38}", "-e", "cpu", "--runtime", "venv")
    torchrig("run", suite(here, case), *arms, "--rounds", 2, "--out", "out")
    torchrig("export", "out/result.json", "-k", "a`b", "--to", "script", "-o", "bug.py")
    built = torchrig("build", *arms, "--format", "json").json["environments"]
    (old,), (new,) = (microseconds(each["location"], "-I", "bug.py") for each in built)
    assert old < 100_000 <= new
    report, result = (here / "bug.md").read_text(), saved_result(here / "out")
    assert (here / "bug.py").read_text() in report
    for fact in ("2.0.1", "2.14.1", "95% interval", result["hosts"][0]["hardware"]["cpu"]):
        assert fact in report


def test_a_users_model_across_an_axis_is_one_script(here, cpu_python):
    flags = ("--case", "encoder[batch=1]", "--across", "dtype=float32,float64", "--rounds", 1)
    torchrig("run", ROOT / "examples/my_model.py", *flags, "--runtime", "venv", "--out", "out")
    (here / "bug.py").write_text(torchrig("export", "out", "--to", "script").out)
    assert len(microseconds(cpu_python, "-I", "bug.py")) == 2


def test_a_file_takes_its_siblings_into_the_script(here, cpu_python):
    (here / "layers").mkdir()
    (here / "layers/sizes.py").write_text("WIDTH = 4")
    (here / "model.py").write_text(
        "import torch, torchrig\nfrom layers.sizes import WIDTH\n@torchrig.workload\n"
        "def net():\n    return torch.nn.Linear(WIDTH, 2), torch.rand(WIDTH)"
    )
    flags = ("--across", "dtype=float32,float64", "--rounds", 1, "--runtime", "venv")
    torchrig("run", "model.py", *flags, "--out", "out")
    (here / "bug.py").write_text(torchrig("export", "out", "--to", "script").out)
    assert len(microseconds(cpu_python, "-I", "bug.py")) == 2
