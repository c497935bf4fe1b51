"""Whole runs in real torch environments. Nothing here asserts a speed."""

import shlex
import uuid

import pytest

from rig import by_id, compared, comparisons, marked_processes, suite, torchrig
from torchrig.report.commands import Commands

pytestmark = pytest.mark.torch

VENV = ("--runtime", "venv")
JSON = ("--format", "json")
ARM = "import os; B = os.environ.get('ARM') == 'b'; x = torch.rand(4096)\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, cpu_python):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="module")
def findings(folder):
    """One run of many odd cases, whose second arm misbehaves."""
    statements = {
        "plain": "x + 1",
        "raises": "1 / (not B)",
        "leaks": "B and int(os.environ['MY_TOKEN'] + ' https://me:' + 'hunter' + '2@index.test')",
        "wrong": "x * (1.01 if B else 1)",
        "rounding": "x * (1 + 1e-6 if B else 1)",
        "nan": "(x - B * 0.5).log()",
        "reshaped": "x.view(-1, 1 + B)",
        "dropout": "torch.nn.functional.dropout(x)",
        "drifts": "x += 1",
        "rebinds": "x = x.half()",
        "wrong_inside_with": "with torch.no_grad():\n    v, i = (x + B).sort()",
        "wrong_array": "(x + B).numpy()",
        "wrong_beside_a_mask": "x + B, torch.tensor(-3e38)",
        "wrong_and_vast": "x.double() * (1e200 if B else 1)",
        "wrong_places": "torch.eye(3).roll(int(B), 1).to_sparse_csr()",
        "wrong_infinity": "torch.tensor(-1.0 if B else 1.0) / 0",
        "unreadable": "x[:1].expand(10**9, 10**9)",
        "nested": "{'a': [x.to_sparse(), x.cfloat(), x > 0], 'b': (x.sum().item(), None, x[:0])}",
    }
    cases = [{"name": name, "setup": ARM, "stmt": stmt} for name, stmt in statements.items()]
    cases += [
        {"name": "other_inputs", "setup": ARM + "x += B", "stmt": "x + 1"},
        {"name": "numpy", "setup": "import numpy; a = numpy.random.rand(9)", "stmt": "a + 1"},
        {"name": "lazy", "setup": "m = torch.nn.LazyLinear(2)", "stmt": "0"},
        {"name": "pickles", "setup": "import pickle\nclass A: pass\npickle.dumps(A)", "stmt": "0"},
        {"name": "own_threads", "setup": "torch.set_num_threads(2)", "stmt": "pass"},
    ]
    mark = uuid.uuid4().hex
    done = torchrig(
        *("run", suite(folder, *cases), *VENV, *JSON, "--out", folder / "findings"),
        *("-e", "cpu,label=a", "-e", "cpu,label=b,env.ARM=b,env.MY_TOKEN=hunter2"),
        *("--rounds", 2),
        env={"MARK": mark, "OMP_WAIT_POLICY": "active"},
    )
    assert not marked_processes(mark)
    return done.json


def test_labels_names_and_paths_stay_text(folder):
    hostile, inside = "../$(touch x); `touch x`\"' é", folder / "a b" / "ü"
    inside.mkdir(parents=True)
    cases = {"name": hostile, "params": {"p": hostile}, "stmt": "torch.tensor(len(p))"}
    flags = ("-e", "cpu", "-e", f"cpu,label={hostile}", *VENV, "--rounds", 1)
    in_it = {"inside": ("env", "-C", str(inside))}
    torchrig("run", suite(inside, cases), *flags, "--out", "out", **in_it)
    torchrig("explain", "out", "-y", "--rounds", 1, "--out", "out/why", **in_it)
    torchrig("export", "out/result.json", "--to", "script", "-o", "out", **in_it)
    outside = {path.name for path in inside.parent.rglob("*") if "out" not in path.parts}
    assert outside == {"ü", "suite.yaml"}
    assert repr(hostile) in (inside / "out/repro.py").read_text()


def test_a_traceback_shows_the_users_line_and_none_of_ours(findings):
    text = by_id(findings)["raises"]["measurements"][1]["traceback"]
    assert "1 / (not B)" in text
    assert "torchrig" not in text


@pytest.mark.parametrize("case", ["plain", "nested", "unreadable", "lazy", "pickles"])
def test_good_cases_have_ratios_but_no_early_verdict(findings, case):
    comparison = comparisons(findings)[case]
    assert comparison["low"] <= comparison["ratio"] <= comparison["high"]
    assert (comparison["verdict"], comparison["rounds"]) == ("undecided", 2)


def test_outputs_are_compared(findings):
    outputs = {name: each["outputs"] for name, each in comparisons(findings).items()}
    assert {name for name, each in outputs.items() if each and not each["agree"]} == {
        *(name for name in outputs if name.startswith("wrong")),
        "nan",
        "reshaped",
        "other_inputs",
    }
    assert all(
        outputs[name]["agree"] for name in ("plain", "rounding", "dropout", "nested", "numpy")
    )
    assert outputs["wrong"]["max_rel_error"] == pytest.approx(0.0099, abs=1e-4)
    assert "x already differs after the setup" in outputs["other_inputs"]["reason"]
    unchecked = [e["case"] for e in compared(findings, "outputs") if e["verdict"] == "unchecked"]
    assert unchecked == ["unreadable", "own_threads"]


@pytest.mark.parametrize(
    ("cases", "warning"),
    [
        ("nan wrong_infinity", "NaN"),
        ("drifts rebinds", "changes its inputs"),
        ("own_threads", "2 threads, not the 1"),
    ],
)
def test_warnings_go_to_just_the_cases_that_earn_them(findings, cases, warning):
    warned = [case["id"] for case in findings["cases"] if warning in " ".join(case["warnings"])]
    assert warned == cases.split()


def test_the_result_is_self_contained_and_holds_no_secret(findings, folder):
    torchrig("validate", folder / "findings" / "result.json")
    environment = findings["environments"][1]
    assert (environment["runtime"], environment["pinned"]) == ("venv", True)
    assert "torch==2.14.1 \\" in environment["lock"]
    assert environment["variables"]["OMP_WAIT_POLICY"] == "active"
    assert "wrong_beside_a_mask" in next(iter(findings["runs"][0]["sources"].values()))
    assert all(each["other_cpu"] >= 0 for each in findings["runs"][0]["rounds"])
    files = list((folder / "findings").iterdir())
    assert {path.name for path in files} == {"result.json", "report.html", "journal.jsonl"}
    assert not any("hunter2" in path.read_text() for path in files)


def test_arms_share_cores_and_only_one_runs_and_each_round_is_a_new_interpreter(folder):
    setup = f"""
import os, pathlib, threading
threading.Timer(999, print).start()  # an arm that has another thread must be stopped while it waits
folder = pathlib.Path({str(folder)!r})
(folder / f"pid-{{os.getpid()}}").write_text(f"{{os.getppid()}} {{hash('a')}}")
calls = []
def look():
    calls.append(0)
    if len(calls) <= 3:  # all that a process makes whose outputs are recorded
        return
    states = []
    for path in folder.glob("pid-*"):
        stat = pathlib.Path(f"/proc/{{path.name[4:]}}/stat")
        if stat.exists() and path.name != f"pid-{{os.getpid()}}":
            states.append(stat.read_text().split()[2])
    seen = f"{{set(states) - {{'T'}}}} {{os.sched_getaffinity(0)}}"
    (folder / f"saw-{{os.getpid()}}").write_text(seen)
"""
    torchrig(
        "timeit",
        "-s",
        setup,
        "look()",
        "-e",
        "cpu",
        "-e",
        "cpu,env.OMP_PROC_BIND=true",
        *VENV,
        "--rounds",
        2,
        "--out",
        folder / "turns",
    )
    parents, hashes = zip(*(path.read_text().split() for path in folder.glob("pid-*")), strict=True)
    # Only the first round, which compares outputs, has one hash seed for both.
    assert (len(set(parents)), len(set(hashes))) == (4, 3)
    (seen,) = {path.read_text() for path in folder.glob("saw-*")}
    assert seen.startswith("set() {")
    assert "," not in seen


def test_a_tenfold_sleep_is_slower_and_trips_the_gate(folder):
    done = torchrig(
        *("timeit", "-s", ARM + "import time", "time.sleep(0.02 if B else 0.002)", *VENV),
        *("-e", "cpu", "-e", "cpu,env.ARM=b", "--fail-on", "slower", "--out", folder / "gate"),
        code=1,
    )
    assert "1 slower" in done.out
    assert ": FAIL. " in done.out.splitlines()[0]
    assert ": FAIL. " in done.err
    assert "Round 8: 1 open case" in done.err


def test_quick_runs_and_agrees_from_python_38_on(folder, python38):
    result = torchrig(
        *("run", "quick", "-e", "cpu", "-e", f"2.0.1,python={python38}"),
        *(*VENV, *JSON, "--rounds", 1, "--out", folder / "all"),
    ).json
    assert [
        m for case in result["cases"] for m in case["measurements"] if m["status"] != "ok"
    ] == []
    warnings = " ".join(text for case in result["cases"] for text in case["warnings"])
    assert "NaN" not in warnings
    assert "inputs" not in warnings
    assert [c for c in compared(result) if not c["outputs"]["agree"]] == []
    assert by_id(result)["matmul[n=256]"]["work"] == {"flops": 2 * 256**3}
    allocators = {c["workload"]: c["measurements"][0]["allocator"] for c in result["cases"]}
    assert (allocators["add"], allocators["mlp"]) == ("fixed", "stock")


def test_across_modes_compares_outputs_with_eager(folder):
    path = suite(folder, {"workload": "gelu", "params": {"pass": ["forward", "backward"]}})
    modes = ("--across", "mode=eager,script,trace,compile")
    result = torchrig(
        "run", path, *modes, *VENV, *JSON, "--rounds", 1, "--out", folder / "modes"
    ).json
    assert [(c["baseline"], c["outputs"]["agree"]) for c in compared(result)] == [
        ("mode=eager", True)
    ] * 6


def test_an_interpreter_as_found_with_spawned_children_and_too_many_threads(folder, cpu_python):
    arguments = ("timeit", "torch.ones(9)", "-e", f"python:{cpu_python}", "--threads", "1,300")
    result = torchrig(
        *arguments, *JSON, "--rounds", 1, "--out", folder / "found", env={"TORCHRIG_SPAWN": "1"}
    ).json
    assert (result["environments"][0]["runtime"], result["environments"][0]["pinned"]) == (
        "python",
        False,
    )
    assert [case["measurements"][0]["threads"] for case in result["cases"]] == [1, 300]
    assert "300 threads were asked for" in result["runs"][0]["warnings"][0]
    assert result["comparisons"] == []


@pytest.mark.parametrize(
    "words",
    [
        ("timeit", "-s", "x = torch.ones(2)\ny = 'it'", "--threads", 2, "--", "-x"),
        ("run", "operators", "--case", "neg[size=16]", "--across", "dtype=float32,int32"),
    ],
    ids=["timeit", "run"],
)
def test_the_command_in_a_report_measures_that_case_again(here, cpu_python, words):
    once = ("--rounds", 1, *JSON)
    arms = ("-e", "cpu,label=a b,env.A=1,2", *VENV, "--margin", "2%")
    first = torchrig(words[0], *arms, *once, *words[1:]).json
    (command,) = Commands(first).of(first["cases"][0])
    _, name, *rest = shlex.split(command)
    second = torchrig(name, *once, *rest).json
    assert by_id(second).keys() == by_id(first).keys()
    for key in ("definitions", "environments"):
        assert second[key] == first[key]
    for key in ("plan", "analysis"):
        assert second["runs"][0][key] == first["runs"][0][key]


def test_an_interpreter_without_torch_is_exit_3(here):
    assert "No module named 'torch'" in torchrig("run", "-e", "current", code=3).err


def test_nothing_measured_is_exit_3(folder):
    done = torchrig("timeit", "1 / 0", *VENV, "--out", folder / "nothing", code=3)
    assert "ZeroDivisionError" in done.out


def test_with_no_engine_auto_says_so_and_docker_refuses(here, cpu_python):
    env = {"DOCKER_HOST": f"unix://{here}/none"}
    done = torchrig("build", env=env)
    assert (
        done.err == "No Docker engine answers (No such file or directory): "
        "using venvs from the same locks.\n"
    )
    assert done.out == f"cpu: {cpu_python}\n"
    assert "No Docker engine" in torchrig("build", "--runtime", "docker", env=env, code=3).err


def test_the_choice_of_runtime_is_told_once_for_a_python_file(here, cpu_python):
    (here / "own.py").write_text("import torchrig\n@torchrig.workload\ndef f(): return lambda: 0")
    done = torchrig("run", "own.py", "--rounds", 1, env={"DOCKER_HOST": f"unix://{here}/none"})
    assert done.err.count("using venvs from the same locks") == 1


def test_doctor_measures_noise_and_has_a_remedy_for_a_missing_engine(here, cpu_python):
    found = torchrig("doctor", *JSON, env={"DOCKER_HOST": f"unix://{here}/none"}).json
    assert 0 < found["noise"]["deviation"] < found["noise"]["smallest_change"]
    checks = {each["check"]: each["remedy"] for each in found["findings"]}
    assert checks.keys() == {"noise", "load", "governor", "cpu limit", "memory", "disk", "engine"}
    assert "DOCKER_HOST" in checks["engine"]
