"""`reproduce`, from the result alone."""

import json
import shutil

import pytest

from results.scripted import saved, scripted
from rig import ROOT, by_id, saved_result, suite, torchrig, wheel
from torchrig.errors import InputError
from torchrig.investigate.rebuilding import pins
from torchrig.investigate.replanning import arms_of, replan
from torchrig.investigate.reproduction import changes, checks

REFERENCE = ROOT / "results/reference/cpu-2.13.0-2.14.1"
MINE = """
import pathlib, torch, torchrig, beside, extra

@torchrig.workload(dtype=["own"])
def mine(dtype, width=3):
    assert (dtype, width, beside.N, extra.N) == ("own", 3, 1, 2)
    assert (pathlib.Path(__file__).parent / "data/n.txt").read_text() == "7"
    return torch.nn.Linear(width, 2), torch.ones(1, width)
"""


@pytest.mark.torch
def test_a_result_is_rebuilt_with_an_empty_cache_and_none_of_its_files(here, monkeypatch):
    first, second = here / "first", here / "second"
    for folder in (first, second):
        (folder / "data").mkdir(parents=True)
        (folder / "data/n.txt").write_text("7")
    (first / "mine.py").write_text(MINE)
    (first / "beside.py").write_text("N = 1")
    package = shutil.copy(wheel(first, "extra", "1.0", "N = 2"), here)
    cases = [
        {"name": "own_mode", "params": {"mode": "compile"}, "stmt": "assert mode == 'compile'"},
        {"name": "flips", "setup": "import os", "stmt": "assert os.path.exists('beside.py')"},
        {"workload": "add", "params": {"size": 16, "dtype": "float64"}},
    ]
    monkeypatch.chdir(first)
    torchrig(
        *("run", suite(first, *cases), "mine.py", "--with", "./extra-1.0-py3-none-any.whl"),
        *("--files", "data", "--runtime", "venv", "--rounds", 1, "--out", here / "out"),
        env={"TORCHRIG_CACHE_DIR": str(first / "cache")},
    )
    monkeypatch.chdir(second)
    shutil.rmtree(first)
    monkeypatch.setenv("TORCHRIG_CACHE_DIR", str(second / "cache"))
    again = ("reproduce", here / "out/result.json", "--out", "again")

    asked = torchrig(*again, code=2).err
    for shown in ("torch==2.14.1", "assert mode == 'compile'", "N = 1", "--yes"):
        assert shown in asked
    lacking = torchrig(*again, code=2, typed="y\n").err.splitlines()[-1]
    recorded = saved_result(here / "out")
    assert recorded["environments"][0]["artifacts"][0]["sha256"] in lacking
    assert "the folder 'data'" in lacking
    other = wheel(second / "other", "extra", "1.0", "N = 3")
    assert "does not match" in torchrig(*again, "-y", "--supply", other, code=2).err
    assert "does not match" in torchrig(*again, "-y", "--files", "other", code=2).err
    assert not list(second.glob("cache/venvs/*"))

    told = torchrig(*again, "-y", "--supply", package, "--files", "data", "--format", "json").json
    assert {each["case"]: each["held"] for each in told["findings"]} == {
        name: name != "flips" for name in by_id(recorded)
    }
    assert told["differences"] == []
    new = saved_result(second / "again")
    assert new["environments"][0]["lock"] == recorded["environments"][0]["lock"]
    assert new["runs"][0]["plan"]["seed"] == recorded["runs"][0]["plan"]["seed"]
    assert new["definitions"] == recorded["definitions"]
    shutil.rmtree(second / "cache")


@pytest.mark.torch
def test_an_interpreter_must_hold_the_same_packages(here, cpu_python):
    flags = ("-e", f"python:{cpu_python}", "--across", "threads=1,2", "--rounds", 1)
    result = torchrig("timeit", "0", *flags, "--format", "json").json
    result["environments"][0]["spec"] = "python:/gone/python"
    path, supply = saved(result, here / "r.json"), ("--supply", f"python:{cpu_python}")
    assert "the interpreter" in torchrig("reproduce", path, "-y", code=2).err
    assert "now undecided" in torchrig("reproduce", path, "-y", *supply).out
    result["environments"][0]["packages"]["numpy"] = "0"
    assert "does not match" in torchrig("reproduce", saved(result, path), "-y", *supply, code=2).err


def test_the_reference_result_becomes_its_plan_again():
    result = saved_result(REFERENCE)
    plan = replan(result, result["cases"][:3], arms_of(result))
    assert [case.id for case in plan.cases] == list(by_id(result))[:3]
    assert plan.rule.comparisons == len(result["cases"])
    assert "torch==2.13.0" in torchrig("reproduce", REFERENCE, "--dry-run").err


@pytest.mark.parametrize(
    "line",
    [
        "--index-url http://127.0.0.1/",
        "-r other.txt",
        "torch==2.14.1",
        f"torch @ http://127.0.0.1/t.whl --hash=sha256:{'0' * 64}",
        f"torch==1 ; os_name == 'a' --config-settings=a=b --hash=sha256:{'0' * 64}",
        "# a comment\r-e .",
    ],
)
def test_a_lock_may_hold_only_hashed_packages(line):
    with pytest.raises(InputError, match="not a package with its hashes"):
        pins({"label": "a", "lock": line + "\n"})


@pytest.mark.parametrize("path", sorted(ROOT.glob("docker/locks/*")), ids=lambda path: path.name)
def test_our_own_locks_pass(path):
    text = path.read_text()
    assert len(pins({"label": "a", "lock": text})) == sum(x[:1].isalpha() for x in text.split("\n"))


def test_a_verdict_holds_or_not_and_the_differences_are_named():
    was = scripted({"a": [100, 200], "b": [100, 200], "c": [100, 200], "d": [100, "failed"]})
    cases = {"a": [50, 90], "b": [100, 100], "c": [100, 105], "d": [100, "failed"]}
    now = scripted(cases, host="other", definition="e")
    now["comparisons"][2]["verdict"] = "undecided"
    now["environments"][1]["image"] = {"tag": "t", "id": "i", "base_digest": "sha256:2"}
    was["environments"][1]["image"] = {"tag": "t", "id": "i", "base_digest": "sha256:1"}
    assert [each["held"] for each in checks(was, now)][:4] == [True, False, None, True]
    assert all(each["definition_changed"] for each in checks(was, now))
    assert [tuple(each.values())[1:] for each in changes(was, now)] == [
        ("cpu", "host's CPU", "other's CPU", ["old", "new"]),
        ("base image", "sha256:1", "sha256:2", ["new"]),
    ]


def test_a_damaged_definition_is_refused(here):
    result = json.loads((REFERENCE / "result.json").read_text())
    result["definitions"] = {key: {} for key in result["definitions"]}
    assert "does not define" in torchrig("reproduce", saved(result, here / "r.json"), code=2).err
