"""Lanes, shared children and short turns with real torch. Nothing here asserts a speed."""

import os
import subprocess

import pytest

from rig import ROOT, by_id, comparisons, suite, torchrig

pytestmark = pytest.mark.torch

VENV, JSON = ("--runtime", "venv"), ("--format", "json")
TWO_CPUS = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is only one CPU")

# torch.sinh spoils its process in a way that its input's size chooses. torch.cosh notes its state.
SPOILING = """
import os, threading, time, torch
sinh, cosh, kept, seen = torch.sinh, torch.cosh, [], set()
WAYS = {
    1: lambda: torch.set_flush_denormal(True),
    2: lambda: torch.set_default_dtype(torch.float64),
    3: lambda: torch.set_num_threads(2),
    4: lambda: kept or kept.append(torch.ones(80 << 20)),
    5: lambda: kept or kept.append(threading.Thread(target=time.sleep, args=[999]).start()),
    6: lambda: torch.set_grad_enabled(False),
}
def spoiling(x):
    WAYS[x.numel()]()
    return sinh(x)
def noting(x):
    fit = (
        (torch.tensor(1e-39, dtype=torch.float32) * 1).item() > 0,
        torch.get_default_dtype() == torch.float32,
        torch.get_num_threads() == 1,
        not kept,
        torch.is_grad_enabled(),
    )
    if (line := f"{os.getpid()} {x.numel()} {all(fit)}") not in seen:
        seen.add(line)
        print(line, file=open(os.environ["NOTES"], "a"))
    return cosh(x)
torch.sinh, torch.cosh = spoiling, noting
"""


def test_operators_share_a_child_until_one_spoils_it(cpu_python, here):
    (here / "site").mkdir()
    (here / "site/sitecustomize.py").write_text(SPOILING)
    spoilers = {"workload": "sinh", "params": {"size": list(range(1, 7))}}
    path = suite(here, spoilers, {"workload": "cosh", "params": {"size": list(range(1, 19))}})
    arm = f"cpu,env.PYTHONPATH={here}/site,env.NOTES={here}/notes"
    result = torchrig("run", path, "-e", arm, *VENV, *JSON, "--rounds", 2, "--seed", 1).json
    assert {case["measurements"][0]["status"] for case in result["cases"]} == {"ok"}
    pids, _sizes, fit = zip(*map(str.split, (here / "notes").read_text().splitlines()), strict=True)
    assert set(fit) == {"True"}
    assert max(map(pids.count, pids)) > 2


# Once torch.exp has run, torch.sin is wrong. torch.tan warns once in a process.
CARRYING_OVER = """
import torch, warnings
exp, sin, tan, ran = torch.exp, torch.sin, torch.tan, set()
torch.exp = lambda x: ran.add("exp") or exp(x)
torch.sin = lambda x: sin(x) + ("exp" in ran)
torch.tan = lambda x: ("tan" in ran or ran.add("tan") or warnings.warn("once"), tan(x))[1]
"""


def test_what_one_operator_leaves_to_the_next_neither_passes_nor_hides(cpu_python, here):
    (here / "site").mkdir()
    (here / "site/sitecustomize.py").write_text(CARRYING_OVER)
    sizes = {"size": list(range(1, 9))}
    path = suite(here, *({"workload": name, "params": sizes} for name in ("exp", "sin", "tan")))
    arms = "-e", "cpu", "-e", f"cpu,env.PYTHONPATH={here}/site"
    done = torchrig("check", path, *arms, *VENV, *JSON, "--lanes", 1, "--fail-on", "any", code=1)
    outputs = comparisons(done.json, "outputs").values()
    (doubted,) = {(c["case"][:3], c["verdict"]) for c in outputs if c["verdict"] != "identical"}
    assert doubted == ("sin", "unchecked")
    warned = [
        k for k, each in comparisons(done.json, "warnings").items() if each["verdict"] == "new"
    ]
    assert warned == [f"tan[size={size}]" for size in sizes["size"]]


def test_arms_in_one_interpreter_never_overlap_and_may_print(cpu_python, here):
    """The step fails if another arm is in it too, or if the host had to pass the turn."""
    setup = (
        "import fcntl, signal; lock, stops = open('lock', 'w'), []\n"
        "signal.signal(signal.SIGCONT, lambda *_: stops.append(0))"
    )
    stmt = (
        "fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB); print('.' * 999)\n"
        "fcntl.flock(lock, fcntl.LOCK_UN); assert len(stops) < 6"
    )
    path = suite(here, {"name": "c", "setup": setup, "stmt": stmt, "params": {"k": 1}})
    result = torchrig("run", path, "--across", "k=1,2,3", *VENV, *JSON, "--rounds", 2).json
    assert [each["status"] for each in result["cases"][0]["measurements"]] == ["ok"] * 3


@TWO_CPUS
def test_lanes_keep_to_their_cores_and_a_shared_file_is_no_finding(runtime, here):
    """Each case holds its arm's lock for as long as it lives, and the first waits for company."""
    setup = (
        "import fcntl, os, time\n"
        "assert len(os.sched_getaffinity(0)) == 1 or os.path.exists(met)\n"
        "lock = open(os.environ['LOCK'], 'w')\n"
        "try:\n"
        "    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
        "except OSError:\n"
        "    open(met, 'w')\n"
        "    raise\n"
        "while not os.path.exists(met):\n"
        "    time.sleep(0.01)\n"
    )
    folder = here if "venv" in runtime else "/tmp"
    cases = [{"name": n, "setup": f"met = '{folder}/met'\n{setup}", "stmt": "0"} for n in "xy"]
    # One environment, so that in a container too its cases have the same files.
    arms = "-e", f"cpu,env.LOCK={folder}/lock", "--lanes", 2
    result = torchrig("run", suite(here, *cases), *arms, *runtime, *JSON, "--rounds", 1).json
    assert [case["measurements"][0]["status"] for case in result["cases"]] == ["ok", "ok"]
    assert sum("while other cases ran" in str(case["warnings"]) for case in result["cases"]) == 1


def test_arms_pass_the_turn_themselves_and_a_hang_is_blamed_on_its_own_arm(runtime, here):
    """Where the host passes the turn, a child is stopped and continued for each block."""
    arm = "import os, time; B = os.environ['ARM'] == 'b'"
    stopped = (
        "import signal; stops = []; signal.signal(signal.SIGCONT, lambda *_: stops.append(0))\n"
    )
    path = suite(
        here,
        {"name": "unstopped", "setup": stopped, "stmt": "assert len(stops) < 6"},
        {"name": "hangs", "setup": stopped + arm, "stmt": "B and stops and time.sleep(999)"},
    )
    arms = "-e", "cpu,label=a,env.ARM=a", "-e", "cpu,label=b,env.ARM=b"
    result = torchrig("run", path, *arms, *runtime, *JSON, "--rounds", 1, "--timeout", 10).json
    assert comparisons(result)["unstopped"]["status"] == "ok"
    statuses = [each["status"] for each in by_id(result)["hangs"]["measurements"]]
    assert statuses == ["ok", "timeout"]


KEPT_DRAWS = """
import sys, torch
from torchrig.workloads import inputs
from torchrig.workloads.kept_draws import KeptDraws

def drawn(source, dtype):
    torch.manual_seed(0)
    changed = source.normal(256, 128)
    changed += 1
    tensors = [source.normal(256, 128), source.normal(128, 256).t(), source.normal(2, 1 << 15)[1]]
    placed = [source.place(each, dtype, "cpu") for each in (*tensors, changed, source.normal(9))]
    placed[0].mul_(2)
    return [*placed, torch.rand(3)]

for folder in (sys.argv[1], sys.argv[1], "/proc/no/room"):
    for dtype in (torch.float64, torch.bfloat16, torch.int32, torch.complex64):
        for ours, plain in zip(drawn(KeptDraws(folder), dtype), drawn(inputs, dtype)):
            assert torch.equal(ours, plain) and ours.stride() == plain.stride()
"""


def test_inputs_are_the_same_whether_or_not_they_were_kept(cpu_python, tmp_path):
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "suite")}
    subprocess.run([cpu_python, "-c", KEPT_DRAWS, tmp_path / "draws"], env=variables, check=True)
    assert list((tmp_path / "draws").glob("*bfloat16"))
