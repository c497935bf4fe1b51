"""`upgrade`, on the example project with real releases, and on small ones."""

import shlex
import shutil
from pathlib import Path

import pytest

from made_projects import commit, project, state_of, write
from rig import ROOT, comparisons, saved_result, torchrig
from torchrig.environments.projects.pytest_settings import paths_of_pytest
from torchrig.errors import InputError
from torchrig.plan.upgrades import environment_in, parts_of

VENV = "--runtime", "venv"
BROKEN = "tests/test_tinynet.py::test_saturated_values_still_learn"
WORKLOAD = "import torchrig\n@torchrig.workload\ndef f(): return lambda: 1\n"


@pytest.mark.torch
def test_the_example_fails_and_its_command_explains_why(here, monkeypatch):
    work = shutil.copytree(ROOT / "examples/project", here / "work")
    commit(work)
    monkeypatch.chdir(work)
    before = state_of(work)
    done = torchrig("upgrade", "torch==2.14.1", *VENV, "--rounds", 1, "--out", here / "out", code=1)
    assert "torch 2.13.0 → 2.14.1\n  torchvision 0.28.0 → 0.29.1" in done.out
    ending = done.out.partition("Upgrading to torch==2.14.1: FAIL. ")[2]
    assert ending.startswith(f"{BROKEN} fails.")
    result = saved_result(here / "out")
    assert comparisons(result)["expand"]["status"] == "ok"
    found = torchrig("report", here / "out/result.json", "--format", "json").json["answers"]
    assert [each["outcome"] for each in found] == ["fail", "inconclusive"]
    assert state_of(work) == before
    commands = [shlex.split(e)[1:] for e in ending.splitlines() if e.strip().startswith("torchrig")]
    assert [each[0] for each in commands[:2]] == ["bisect", "reproduce"]
    assert "torch==2.13.0, torch==2.14.0, torch==2.14.1" in torchrig(*commands[0], "--dry-run").out
    torchrig(*commands[1], "--dry-run")


@pytest.mark.torch
def test_a_harmless_upgrade_passes_and_leaves_the_folder_alone(cpu_python, own_index, tmp_path):
    for version in ("2.0.1", "9.0.0"):
        own_index.add_real_torch(version, cpu_python)
    work = project(Path.cwd(), "torch<3", more='[tool.torchrig]\ncheck = ["f.py"]\nbenchmarks = []')
    before = state_of(write(work, {"f.py": WORKLOAD}))
    last = torchrig("upgrade", *VENV).out.splitlines()[-1]
    assert last.startswith("Upgrading to torch==9.0.0: PASS.")
    assert state_of(work) == before
    assert list(tmp_path.glob("cache/upgrades/*/report.html"))


@pytest.mark.torch
def test_conformance_is_for_the_operators_that_the_project_calls(cpu_python, own_index, here):
    for version in ("2.0.1", "9.0.0"):
        own_index.add_real_torch(version, cpu_python)
    work = project(Path.cwd(), "torch<3", more='[tool.torchrig]\ncheck = ["f.py"]\nbenchmarks = []')
    write(work, {"f.py": "import torch\n" + WORKLOAD.replace(": 1", ": torch.eye(2).signbit()")})
    torchrig("upgrade", *VENV, "--conformance", "--out", here / "out")
    found = comparisons(saved_result(here / "out" / "operators"), "outputs")
    assert found["conformance/signbit"]["called"] == ["float32"]
    assert len(found) < 10


@pytest.mark.installs
def test_it_says_when_there_is_nothing_to_do(own_index):
    own_index.add("torch", "1.0")
    assert "has none of uv.lock" in torchrig("upgrade", *VENV, code=2).err
    write(Path.cwd(), {"requirements.txt": "torch==1.0"})
    assert "no tests and no benchmarks" in torchrig("upgrade", *VENV, code=2).err
    write(Path.cwd(), {"test_it.py": ""})
    assert "has torch==1.0 already" in torchrig("upgrade", *VENV).out


@pytest.mark.installs
def test_what_moves_is_a_package_of_the_project_from_wherever_it_came(own_index, here):
    wheel = own_index.add("torch", "1.0")
    own_index.add("torch", "2.0")
    own_index.add("unused", "1.0")
    write(here, {"requirements.txt": f"torch @ {wheel.as_uri()}", "f.py": WORKLOAD})
    assert (
        "Unknown package of the project 'unused'"
        in torchrig("upgrade", "unused", *VENV, code=2).err
    )
    # This torch has too little to run a case, which comes after the list.
    assert "torch 1.0 (not from an index) → 2.0" in torchrig("upgrade", *VENV, code=3).err


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pytest.ini", "[pytest]\r\ntestpaths =\r\n  a\r\n  b\r\nlog_format = %(message)s"),
        ("setup.cfg", "[tool:pytest]\ntestpaths = a b"),
        ("tox.ini", "[pytest]\ntestpaths = a b"),
        ("pytest.toml", '[pytest]\ntestpaths = ["a", "b"]'),
        ("pyproject.toml", '[tool.pytest.ini_options]\ntestpaths = ["a", "b"]'),
    ],
)
def test_the_tests_are_where_any_of_pytests_files_says(here, name, text):
    write(here, {"setup.cfg": "[tool:pytest]\ntestpaths = last", name: text})
    assert paths_of_pytest() == ["a", "b"]


def test_what_it_runs_is_found_or_listed(here):
    files = {
        "tests/unit/test_a.py": "def test_a(benchmark_data): pass",
        "tests/test_b.py": "def test_b(\n    x, benchmark\n): pass",
        "bench.py": WORKLOAD,
        "benchmarks/suite.yaml": "cases: []",
        "configs/other.yaml": "cases: []",
        "train.py": "@workload\ndef f(): pass",
    }
    write(here, files)

    def subjects(settings, test_paths=()):
        parts = parts_of(settings, test_paths, list(map(Path, files)))
        return {part.timed: list(part.subjects) for part in parts}

    found = ["tests/test_b.py", "bench.py", "benchmarks/suite.yaml"]
    assert subjects({}) == {False: ["tests"], True: found}
    listed = {"check": "quick", "run": ["./bench.py", "models"]}
    assert subjects(listed, ["tests/unit"]) == {
        False: ["tests/unit", "quick"],
        True: [*found, "models"],
    }
    assert subjects({"tests": [], "benchmarks": ["configs"]}) == {True: ["configs/other.yaml"]}
    with pytest.raises(InputError, match="must be a list"):
        subjects({"run": [1]})
    with pytest.raises(InputError, match="'benchmarks'"):
        environment_in({"benchmark": []})
