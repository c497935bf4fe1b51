"""Looking into a difference in outputs or a new warning, with nothing timed."""

import ast
import json
import subprocess
from itertools import pairwise

import pytest

from results.scripted import saved, scripted
from rig import saved_result, suite, torchrig
from torchrig.environments.specs import EnvironmentSpec
from torchrig.investigate import answer, reproduction
from torchrig.investigate.bisection import bisect, margins_for
from torchrig.investigate.lines import Line, Place
from torchrig.investigate.script import Device, script
from torchrig.investigate.showing import Shown
from torchrig.plan.cases import statement_case
from torchrig.results.migrations import migrated


def warned(*texts):
    return [{"category": "UserWarning", "text": text, "during": "step"} for text in texts]


def checked(verdict="identical", warnings=(), times=(100, 100), timed=False, path="output"):
    result = scripted({"c": times}, outputs={"c": verdict})
    for row in result["comparisons"]:
        if row["metric"] == "warnings" and warnings:
            row |= {"verdict": "new", "warnings": warned(*warnings)}
        if row["verdict"] == "differs":
            row["differences"] = [{"call": 1, "path": path, "baseline": "1", "candidate": "2"}]
    result["comparisons"] = [r for r in result["comparisons"] if timed or r["metric"] != "time"]
    return result


def search(values, warnings=None, metric=None, times=None, from_check=False):
    """Values within 1 of each other are close, and None is unchecked. A letter is a warning."""
    warnings, times, margins = warnings or [""] * len(values), times or [9] * len(values), []

    def link(a, b, timed):
        if None in (values[a], values[b]):
            verdict = "unchecked"
        else:
            verdict = "differs" if abs(values[a] - values[b]) > 1 else "close"
        new = [each for each in warnings[b] if each not in warnings[a]]
        return checked(verdict, new, (times[a], times[b]), timed)["comparisons"]

    def trial(places, margin):
        margins.append(margin)
        return [link(a, b, margin is not None) for a, b in pairwise(places)]

    found = bisect(
        len(values), trial, metric, margins_for(metric, 0.05, from_check), lambda *_: None
    )
    places = [Place(EnvironmentSpec(str(n)), n) for n in range(len(values))]
    stages = [answer.Stage(Line(places, "environments"), found)]
    data = answer.as_data("c", stages)
    assert data["timed"] == any(margins)
    return data | {"text": answer.text("c", stages)}


def steps(found):
    return [(each["last_good"], each["first_bad"]) for each in found["steps"]]


def test_each_step_in_outputs_is_found_without_timing():
    found = search([0, 0, 5, 5, 5, 9, 9], metric="output")
    assert (found["metric"], found["timed"], steps(found)) == ("output", False, [(1, 2), (4, 5)])


@pytest.mark.parametrize("values", [[0, 0.6, 1.2, 1.8, 2.4], [0, 0.6, 1.2, 1.3, 1.4, 9]])
def test_a_drift_has_no_first_bad(values):
    found = search(values)
    assert (found["first_bad"], found["unresolved"][0]["first_bad"]) == (None, 2)
    assert "drifted" in found["text"]


def test_what_is_unchecked_is_neither_good_nor_bad():
    found = search([0, 0, None, 5, 5])
    assert steps(found) == [(1, 3)]
    assert found["skipped"] == [{"label": 2, "reason": "unchecked: as scripted"}]
    assert "could not be compared: as scripted" in search([0, 0, None], metric="output")["text"]


def test_only_the_warnings_that_are_new_between_the_ends_are_followed():
    found = search([0] * 7, ["a", "x", "ax", "x", "xyw", "w", "wv"])
    assert (found["metric"], steps(found)) == ("warning", [(3, 4), (5, 6)])
    assert found["steps"][0]["comparison"]["warnings"] == warned("w")
    assert "first bad  4: UserWarning: w\n" in found["text"]


@pytest.mark.parametrize(
    ("values", "times", "from_check", "wanted"),
    [
        ([0, 0, 0], [9, 90, 90], False, ("time", True, 1)),
        ([0, 0, 0], [9, 90, 90], True, ("output", False, None)),
        ([0, 0, 5], [9, 90, 90], True, ("output", False, 2)),
        ([0, 0, 5], [9, 90, 90], False, ("time", True, 1)),
        ([0, 5, 5], [9, 9, "failed"], True, ("failure", False, 2)),
    ],
)
def test_time_comes_before_outputs_unless_the_case_is_from_a_check(
    values, times, from_check, wanted
):
    found = search(values, times=times, from_check=from_check)
    assert (found["metric"], found["timed"], found["first_bad"]) == wanted


def held(was, now):
    found = reproduction.checks(was, now)
    assert list(reproduction.lines(found, []))
    return {each["metric"]: each["held"] for each in found}


def test_a_finding_holds_only_if_it_is_the_same_one():
    assert held(checked("identical"), checked("close")) == {"outputs": True, "warnings": True}
    assert held(checked("differs"), checked("differs"))["outputs"] is True
    assert held(checked("differs"), checked("differs", path="y"))["outputs"] is False
    assert held(checked("differs"), checked("unchecked"))["outputs"] is None
    assert held(checked(warnings="a"), checked(warnings="ab"))["warnings"] is True
    assert held(checked(warnings="a"), checked(warnings="b"))["warnings"] is False
    assert held(checked(warnings="a"), checked(times=(9, "failed")))["warnings"] is False


def test_a_timed_result_has_each_finding_once():
    old = checked(timed=True)
    old |= {"format_version": 1, "comparisons": old["comparisons"][:1]}
    assert held(migrated(old), checked("differs", timed=True)) == {"time": True, "outputs": False}
    assert held(checked(timed=True), checked(times=(9, "failed"), timed=True)) == {"time": False}


def test_a_path_or_a_title_stays_data_in_a_script():
    text = "output[0]')\nplanted()#\"{planted()}"
    differences = [{"call": 1, "path": text, "baseline": "1", "candidate": "2"}]
    differences += [differences[0] | {"index": [0]}]
    notes = [f"The strides of {text} were [1]", f"{text} now aliases {text}: so"]
    case, shown = statement_case("c", "", "0", frozenset()), Shown(differences, notes, True, False)
    code = script("coding: unicode_escape \nplanted()", case, [({}, Device("cpu"))], [], shown)
    nodes = list(ast.walk(ast.parse(code.encode())))
    assert "planted" not in {each.id for each in nodes if isinstance(each, ast.Name)}
    assert text in {each.value for each in nodes if isinstance(each, ast.Constant)}


SETUP = "import os, random, warnings; N = int(os.environ['N']); x = torch.rand(3, 4)"
STATEMENTS = {
    "drawn": "x + N * torch.rand(3, 4) + random.random()",
    "later": "step.append(1); {'a b': [x * (1 + N * (len(step) == 2))]}",
    "state": "x.mul_(1 + N); None",
    "text": "('cat' if N else 'dog', x[: 1 + N])",
    "integer": "torch.tensor([2**60 + N])",
    "strides": "x.t().contiguous().t() if N else x + 0",
    "warns": "N and warnings.warn('it will go', FutureWarning); x",
}
OWN = """
import os, torch, torchrig
N = int(os.environ["N"])

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.drop = torch.nn.Linear(4, 3), torch.nn.Dropout()
        self.linear.weight.register_hook(lambda gradient: gradient * (1 - 2 * N))

    def forward(self, x):
        return self.drop(self.linear(x))

@torchrig.workload(**{"pass": "train"})
def gradient():
    return Net(), torch.rand(5, 4)

@torchrig.workload
def function():
    total = torch.zeros(4)
    def step():
        total.add_(torch.rand(4) + N)
    return step
"""
ARMS = ("-e", "cpu,label=a,env.N=0", "-e", "cpu,label=b,env.N=1")
HERE = ("--runtime", "venv", "--threads", 1)


def assert_the_script_prints_the_report(here, row, pythons):
    torchrig("export", "out", "--case", row["case"], "--to", "script", "-o", "bug.py")
    assert "Timer" not in (here / "bug.py").read_text()
    old, new = (
        subprocess.check_output([python, "-I", "bug.py"], text=True, env={"N": str(number)})
        for number, python in enumerate(pythons)
    )
    report = (here / "bug.md").read_text()
    for each in row.get("differences", []):
        name = f"{each['path']}{each.get('index') or ''}"
        name += f" in call {each['call']}" * (each["call"] > 1)
        assert f"{name}: {each['baseline']}" in old.splitlines()
        assert f"{name}: {each['candidate']}" in new.splitlines()
        assert f"{name}: {each['baseline']} -> {each['candidate']}" in report
    for note in row.get("notes", []):
        was, now = (text.splitlines()[-1].partition(": ")[2] for text in (old, new))
        assert note == f"The strides of output were {was} and are {now}."
    for each in row.get("warnings", []):
        assert [each["text"] in text for text in (old, new, report)] == [False, True, True]


def findings(here):
    rows = saved_result(here / "out")["comparisons"]
    return [each for each in rows if each["verdict"] in ("differs", "new") or each.get("notes")]


@pytest.mark.torch
def test_a_check_is_exported_reproduced_and_explained(here, cpu_python):
    setup = f"{SETUP}; step = []"
    cases = [{"name": name, "setup": setup, "stmt": stmt} for name, stmt in STATEMENTS.items()]
    (here / "own.py").write_text(OWN)
    torchrig("check", suite(here, *cases), "own.py", *ARMS, *HERE, "--out", "out", code=1)
    rows = findings(here)
    assert len(rows) == len(STATEMENTS) + 2
    assert "model.linear.weight.grad" in json.dumps(rows)
    for row in rows:
        assert_the_script_prints_the_report(here, row, [cpu_python] * 2)

    told = torchrig("reproduce", "out", "-y", "--out", "again").out
    assert told.startswith(f"{2 * len(rows)} findings: {2 * len(rows)} held.")
    assert "both: FutureWarning: it will go" in told
    assert saved_result(here / "again")["runs"][0]["plan"]["timed"] is False
    explained = torchrig("explain", "out", "-k", "drawn", "-y", "--rounds", 1, "--format", "json")
    assert "aten::rand" in {each["name"] for each in explained.json["operators"]}


@pytest.mark.torch
def test_the_script_of_a_built_in_operator_prints_the_reports_values(here, cpu_python):
    """The two arms have other kernels for `sinh`, since one loads a file that replaces it."""
    planted = here / "planted"
    planted.mkdir()
    patch = "import torch; real = torch.sinh; torch.sinh = lambda x: real(x) * 2"
    (planted / "sitecustomize.py").write_text(patch)
    python = here / "python"
    python.write_text(f'#!/bin/sh\nshift\nPYTHONPATH={planted} exec {cpu_python} "$@"\n')
    python.chmod(0o755)
    arms = ("-e", "cpu", "-e", f"cpu,label=b,env.PYTHONPATH={planted}")
    case = {"workload": "sinh", "params": {"size": 16, "pass": ["forward", "backward"]}}
    torchrig("check", suite(here, case), *arms, *HERE, "--out", "out", code=1)
    assert len(findings(here)) == 2
    for row in findings(here):
        assert_the_script_prints_the_report(here, row, [cpu_python, python])


@pytest.mark.torch
def test_a_warning_is_bisected_from_a_check_and_resumed(here, cpu_python):
    stmt = "N == 2 and warnings.warn('passing'); N > 2 and warnings.warn('it will go'); x"
    line = [word for n in range(5) for word in ("-e", f"cpu,label=v{n},env.N={n}")]
    path = suite(here, {"name": "c", "setup": SETUP, "stmt": stmt})
    result = torchrig("check", path, *line[:2], *line[-2:], *HERE, "--format", "json").json
    arguments = ("bisect", saved(result, here / "r.json"), *line, *HERE[:2], "-y", "--out", "out")
    assert "last good  v2\nfirst bad  v3: UserWarning: it will go\n" in torchrig(*arguments).out
    assert not list(here.glob("out/probe-*"))
    resumed = torchrig(*arguments, "--resume", "--format", "json")
    assert (resumed.json["metric"], resumed.json["first_bad"]) == ("warning", "v3")
    assert "Checking" not in resumed.err
