"""Users' programs as they are, in real environments. ARM=new has the planted faults."""

import json
import shlex
import signal
import uuid
from textwrap import dedent

import pytest

from rig import (
    by_id,
    comparisons,
    marked_processes,
    saved_result,
    start,
    suite,
    torchrig,
    wait_until,
)
from torchrig.report.commands import Commands

pytestmark = pytest.mark.torch

ARMS = ("-e", "cpu,label=old,env.ARM=old", "-e", "cpu,label=new,env.ARM=new")
VENV = (*ARMS, "--runtime", "venv")
LOSS = r"loss: (\S+)"
TRAIN = """
import json, os, sys, time, warnings, numpy, torch

class Net(torch.nn.Sequential):
    pass

fault = sys.argv[1] if os.environ["ARM"] == "new" else ""
torch.manual_seed(0)
model = Net(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
x, losses = torch.randn(64, 8), []
for step in range(1, 61):
    rows = x.flip(0) if fault == "rounding" else x
    loss = (model(rows) - rows[:, :1].sin()).square().mean()
    model.zero_grad()
    loss.backward()
    for weight in model.parameters():
        weight.data -= (0.3 if fault == "late" and step >= 40 else 0.1) * weight.grad
    losses.append(loss.item())
    print(f"step {step} loss: {loss.item():.6f}, next")
if fault == "weight":
    model[0].weight.data[3, 7] += 0.5
    warnings.warn("this will go", FutureWarning)
settings = {"lr": 0.1, **({"fused": None} if fault else {})}
torch.save({"model": model, "settings": settings, "torch": torch.__version__}, "out/model.pt")
numpy.savez("out/arrays.npz", bias=model[0].bias.detach().numpy())
log = {"loss": losses, "where": os.getcwd(), "seconds": time.time() % 1}
json.dump(log, open("out/log.json", "w"))
rows = [f"{step};{loss:.5f}" for step, loss in enumerate(losses)]
print("step;loss", *rows, sep="\\n", file=open("out/log.csv", "w"))
open("out/log.txt", "w").write(f"The last loss was {losses[-1]:.7f}.")
header = json.dumps({"w": {"dtype": "F32", "shape": [16, 8], "data_offsets": [0, 512]}}).encode()
data = model[0].weight.detach().numpy().tobytes()
open("out/model.safetensors", "wb").write(len(header).to_bytes(8, "little") + header + data)
"""
RANKS = """
import os, sys, torch, torch.distributed as dist
from torch.utils.data import DataLoader

def work(rank, store=None):
    dist.init_process_group("gloo", store and f"file://{store}", rank=rank, world_size=2)
    for batch in DataLoader(range(rank, 8, 2), batch_size=2, num_workers=1):
        total = batch.sum().float()
        dist.all_reduce(total)
        print("loss:", total.item() + rank)
    if rank and os.environ["ARM"] in sys.argv:
        raise ValueError("rank 1 gives up")
    dist.destroy_process_group()

if __name__ == "__main__":
    if "RANK" in os.environ:
        work(int(os.environ["RANK"]))
    else:
        torch.multiprocessing.spawn(work, (os.path.abspath("store"),), 2)
"""


def write(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(dedent(text))


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture
def project(here, cpu_python, monkeypatch):
    (here / "project").mkdir()
    monkeypatch.chdir(here / "project")
    return here / "project"


def test_rounding_passes_and_faults_in_curves_and_files_are_placed(project, here):
    write(project, train=TRAIN)
    (project / "out").mkdir()
    entry = {"name": "train", "command": "python train.py {fault}", "series": {"loss": LOSS}}
    entry |= {"compare": "out", "ignore": "seconds"}
    path = suite(here, {**entry, "params": {"fault": ["rounding", "late", "weight"]}})
    before = listing(project)
    torchrig("check", path, *VENV, "--out", here / "run", code=1)
    assert listing(project) == before
    result = saved_result(here / "run")
    rounding, late, weight = comparisons(result, "outputs").values()
    assert rounding["verdict"] == "close"
    assert "Only the candidate saves out/model.pt.settings.fused" in " ".join(rounding["notes"])
    assert late["reason"].startswith("loss diverges at step 41 of 60")
    assert '"step 41 loss: ' in late["reason"]
    assert [(each["path"], each["index"]) for each in weight["differences"]] == [
        ("out/model.pt.model['0.weight']", [3, 7]),
        ("out/model.safetensors.w", [3, 7]),
    ]
    assert [each["reason"] for each in comparisons(result, "warnings").values()] == [
        *(None, None),
        "FutureWarning: this will go",
    ]
    for side in by_id(result)["train[fault=late]"]["measurements"]:
        assert len(side["curves"]["loss"]["values"]) == 60


def test_ranks_and_workers_run_in_every_runtime_and_a_childs_traceback_is_told(
    project, here, runtime
):
    write(project, ranks=RANKS)
    path = suite(
        here,
        {"command": "torchrun --nproc-per-node 2 ranks.py new", "series": {"loss": LOSS}},
        {"command": "python ranks.py", "series": {"loss": LOSS}},
    )
    done = torchrig("check", path, *ARMS, *runtime, "--out", here / "run", code=1)
    launched, spawned = saved_result(here / "run")["cases"]
    old, new = launched["measurements"]
    assert {name: each["values"] for name, each in old["curves"].items()} == {
        "loss (rank 0)": [6, 22],
        "loss (rank 1)": [7, 23],
    }
    assert new["reason"] == "exited with code 1: ValueError: rank 1 gives up"
    assert 'raise ValueError("rank 1 gives up")' in done.out
    assert len(spawned["measurements"][1]["curves"]) == 2
    assert (
        comparisons(saved_result(here / "run"), "outputs")[spawned["id"]]["verdict"] == "identical"
    )


def test_a_failure_is_not_lost_in_a_pipe_or_a_thread_nor_rounding_in_a_column(project, here):
    code = """
        import os, sys, threading
        fault = sys.argv[1] if os.environ["ARM"] == "new" else ""
        assert fault != "raises"
        threading.Thread(target=lambda: 1 / (fault != "thread")).start()
        loss = {"rounding": "0.25000001", "wrong": "0.35000002"}.get(fault, "0.25000002")
        open("log.csv", "w").write(f"step,loss,best\\n1,N/A,none\\n2,{loss},tensor({loss})")
    """
    write(project, main=code)
    command = "yes | true && yes | python main.py {fault} 2>&1 | tee log"
    entry = {"command": command, "compare": "log.csv"}
    path = suite(here, {**entry, "params": {"fault": ["raises", "thread", "rounding", "wrong"]}})
    torchrig("check", path, *VENV, "--out", here / "run", code=1)
    result = saved_result(here / "run")
    raises, *others = comparisons(result, "outputs").values()
    assert (raises["baseline_status"], raises["candidate_status"]) == ("ok", "failed")
    assert raises["reason"].endswith("AssertionError")
    assert [each["verdict"] for each in others] == ["identical", "close", "differs"]
    warned = [
        e["reason"] for e in comparisons(result, "warnings").values() if e["verdict"] == "new"
    ]
    assert warned == ["Traceback: ZeroDivisionError: division by zero"]


def test_the_whole_tree_is_measured_and_the_copied_command_runs(project, here):
    code = """
        import multiprocessing, os, time
        new = os.environ["ARM"] == "new"
        children, barrier = [], multiprocessing.Barrier(3)
        for _ in range(3):
            if not (pid := os.fork()):
                held = b"x" * ((100 if new else 20) << 20)
                barrier.wait()
                for _ in range(100): time.sleep(0.005)  # a pause uses up only one
                os._exit(0)
            children.append(pid)
        for pid in children:
            os.waitpid(pid, 0)
        print(f"epoch took {'1.5s' if new else '500ms'}")
    """
    write(project, tree=code)
    flags = "--time", "epoch=took (.*)", "--rounds", 2, "--out", here / "run"
    done = torchrig("exec", *VENV, *flags, "--", "python", project / "tree.py")
    assert "so its 2 rounds will take about" in done.err.partition("Round 2")[0]
    result = saved_result(here / "run")
    old, new = (each["metrics"] for each in result["cases"][0]["measurements"])
    assert 60 << 20 < old["peak_host_memory"]["value"] < 90 << 20
    assert 300 << 20 < new["peak_host_memory"]["value"] < 330 << 20
    assert (old["time:epoch"]["samples"], new["time:epoch"]["value"]) == ([0.5, 0.5], 1.5)
    assert old["time"]["value"] > 3e8
    assert new["cpu_time"]["value"] > 0
    (command,) = Commands(result).of(result["cases"][0])
    assert "--time 'epoch=took (.*)' -- python ./tree.py" in command
    words = shlex.split(command)
    assert "Rounds: 8 to 20" in torchrig(words[1], "--dry-run", *words[2:]).out


def test_prepared_files_and_data_reach_every_arm(project, here, runtime):
    (project / "data").mkdir()
    (project / "data/numbers").write_text("7")
    code = """
        import os
        assert os.path.islink("data/numbers") and open("data/numbers").read() == "7"
        open("data/cache", "x")
        assert open("saved").read() == "old\\n", "it was not the baseline's"
        assert os.environ["ARM"] == "old", "an old file no longer loads"
    """
    write(project, load=code)
    flags = "--files", "data", "--prepare", "echo $ARM > saved", "--out", here / "run"
    before = listing(project)
    torchrig("check", *ARMS, *runtime, *flags, "--", "python", "load.py", code=1)
    old, new = saved_result(here / "run")["cases"][0]["measurements"]
    assert (old["status"], listing(project)) == ("ok", before)
    assert new["reason"].endswith("AssertionError: an old file no longer loads")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--", "nothing-of-that-name"], "there is no program nothing-of-that-name"),
        (["--series", "loss=loss=(.*)", "--", "echo", "loss: 1"], "loss matches nothing"),
        (["--compare", "stale.pt", "--", "true"], "writes no file that matches stale.pt"),
        (["--prepare", "echo no >&2; false", "--", "true"], "exited with code 1: no"),
        (["--", "python", "-c", "import torch"], "which is not this environment's"),
    ],
)
def test_what_proves_mistaken_gets_exit_2_and_leaves_no_run(project, here, words, cause):
    write(project, torch="")
    (project / "stale.pt").touch()
    done = torchrig("exec", "--runtime", "venv", "--out", here / "run", *words, code=2)
    assert cause in done.err
    assert not list(here.glob("run/*"))


DAEMONS = "setsid sleep 300 & (sleep 300 &); sleep 300"


def test_a_timeout_leaves_nothing_running(project, here):
    mark = uuid.uuid4().hex
    flags = "-e", f"cpu,env.MARK={mark}", "--runtime", "venv", "--out", here / "run"
    done = torchrig("exec", *flags, "--timeout", "3s", "--", f"echo begun; {DAEMONS}", code=3)
    assert "no end after 3 s" in done.out
    assert saved_result(here / "run")["cases"][0]["measurements"][0]["traceback"] == "begun"
    assert not marked_processes(mark)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nor_does_an_interruption(project, here, number):
    mark = uuid.uuid4().hex
    flags = "-e", f"cpu,env.MARK={mark}", "--runtime", "venv", "--out", here / "run"
    with start("exec", *flags, "--", DAEMONS) as host:
        wait_until(lambda: sum(p.info["name"] == "sleep" for p in marked_processes(mark)) == 3)
        host.send_signal(number)
        assert host.wait() == (130 if number == signal.SIGINT else -number)
    wait_until(lambda: not marked_processes(mark), 10)


def test_a_program_is_explained_from_its_result_and_its_folder(project):
    code = """
        import os, torch
        x = torch.rand(300, 300)
        for _ in range(5):
            (x.sort() if os.environ["ARM"] == "new" else x.neg())
    """
    write(project, main=code)
    torchrig("check", *VENV, "--out", "run", "--", "python", "main.py")
    (project / "notes.py").touch()
    found = torchrig("explain", "run", "--rounds", 1, "--out", "why", "-y", "--format", "json").json
    calls = {each["name"]: each["calls"] for each in found["operators"]}
    assert (calls["aten::sort"], calls["aten::neg"], calls["aten::rand"]) == (
        [0, 5],
        [5, 0],
        [1, 1],
    )
    assert json.loads((project / "why/trace-candidate.json").read_text())["traceEvents"]
    assert "its own script" in torchrig("export", "run", "--to", "script", code=2).err
    elsewhere = torchrig("reproduce", project / "run", "-y", inside=("env", "-C", "why"), code=2)
    assert "main.py is missing" in elsewhere.err
    write(project, main="")
    assert "main.py has changed" in torchrig("reproduce", "run", "--yes", code=2).err


def test_a_bisection_prepares_once_in_its_good_end(project):
    """Each release reads what it or the one before it wrote, so 3 is the first that can't."""
    line = [word for n in (1, 2, 3) for word in ("-e", f"cpu,label={n},env.RELEASE={n}")]
    program = "--prepare", "echo $RELEASE > saved", "--", "test $((RELEASE - $(cat saved))) -lt 2"
    flags = "--runtime", "venv", "--metric", "failure", "--format", "json"
    found = torchrig("bisect", *line, *flags, *program).json
    assert (found["last_good"], found["first_bad"]) == ("2", "3")
