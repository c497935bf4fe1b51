"""What a bisection searches between two commits, two sets of packages or two nightlies."""

from pathlib import Path

import pytest

from made_projects import commit, git, project, state_of, uv, write
from rig import torchrig
from torchrig.environments.context import BuildContext
from torchrig.environments.moves import packages_in
from torchrig.investigate.search_range import first_line

pytestmark = pytest.mark.installs

VENV = "--runtime", "venv", "--format", "json"


@pytest.fixture
def context(own_index, tmp_path):
    return BuildContext(tmp_path / "cache", "venv")


@pytest.fixture
def line(context):
    return lambda good, bad: first_line(good, bad, (), (), {}, context)


def names(line):
    return [place.name for place in line.places]


def test_commits_follow_the_branch_and_then_enter_a_merge(line):
    work = Path.cwd()
    base = commit(work)
    git(work, "switch", "--quiet", "--create", "side")
    side = [commit(work, {"side": str(n)}) for n in range(2)]
    git(work, "switch", "--quiet", "main")
    before = commit(work, {"main": "1"})
    assert names(line("project:.,rev=main", "project:.,rev=side")) == [before, base, *side]
    git(work, "merge", "--quiet", "--no-edit", "side")
    merge, last = git(work, "rev-parse", "HEAD"), commit(work, {"main": "2"})
    whole = line(f"project:.,rev={base},extra=a,env.X=1", "project:.")
    assert names(whole) == [base, before, merge, last]
    assert {(s.project.extras, s.variables["X"]) for s in whole.specs} == {(("a",), "1")}
    assert whole.finer(1) is None
    assert names(whole.finer(2)) == [before, base, *side, merge]
    assert names(line("project:.,rev=HEAD", "project:.,rev=side")) == [last, merge, side[1]]
    write(work, {"main": "edited"})
    assert names(line("project:.,rev=HEAD~", "project:.")) == [merge, last, "uncommitted"]


def test_packages_move_one_at_a_time_and_then_release_by_release(line, own_index, context):
    for n in (1, 2, 3):
        own_index.add("torch", f"{n}.0", f"nvidia-lib=={n}.0")
        own_index.add("torchvision", f"{n}.0", f"torch=={n}.0")
        own_index.add("nvidia-lib", f"{n}.0")
        own_index.add("above", f"{n}.0", f"below>={n}")
        own_index.add("below", f"{n}.0")
    every = "torch", "torchvision", "above", "below"
    write(Path.cwd(), {f"{n}.txt": "".join(f"{e}=={n}.0\n" for e in every) for n in (1, 3)})
    whole = line("requirements:1.txt", "requirements:3.txt")
    assert whole.labels == ["1.txt", "torch==3.0", "below==3.0", "above==3.0"]
    releases = whole.finer(1)
    assert names(releases) == ["1.0", "2.0", "3.0"]
    versions = {k: p.version[0] for k, p in packages_in(releases.specs[1], context).pins.items()}
    assert versions == {
        "torch": "2",
        "torchvision": "2",
        "nvidia-lib": "2",
        "above": "1",
        "below": "1",
    }
    other = line("requirements:1.txt", "requirements:1.txt,bump=below==3.0,env.X=1")
    assert "No package's release accounts for it" in other.remark(2)


def test_nightlies_are_found_by_date(line, own_index):
    days = "2.9.0.dev20270101", "2.9.0.dev20270103", "2.10.0.dev20270104", "2.10.0.dev20270108"
    for version in (*days, "2.9.0rc1", "2.9.0", "2.10.0.dev20270109"):
        own_index.add("torch", f"{version}+cpu")
    assert names(line("2027-01-02", "nightly:2027-01-08")) == list(days)
    message = torchrig("bisect", "0", "--good", "2026-01-01", "--bad", "2027-01-08", code=2).err
    assert "no nightly of torch from 2026-01-01" in message


@pytest.mark.torch
def test_the_commit_at_fault_is_found_past_one_that_does_not_build(cpu_python, own_index, tmp_path):
    own_index.add_real_torch("2.0.1", cpu_python)
    work = project(Path.cwd(), "torch", code="VALUE = 1")
    uv(work, "lock")
    settings = (work / "pyproject.toml").read_text()
    changes = [
        {},
        {"pyproject.toml": "["},
        {"pyproject.toml": settings, "mine/__init__.py": "VALUE = 2"},
        {},
    ]
    commits = [commit(work, each) for each in changes]
    before = state_of(work)
    ends = "--good", "project:.,rev=HEAD~3", "--bad", "project:.,rev=HEAD", "--metric", "output"
    found = torchrig(
        "bisect", "-s", "import mine", "mine.VALUE", *ends, *VENV, "--out", tmp_path / "out"
    ).json
    assert [found["last_good"], *found["between"], found["first_bad"]] == commits[:3]
    assert "not valid TOML" in found["skipped"][0]["reason"]
    assert state_of(work) == before


@pytest.mark.torch
def test_the_package_at_fault_is_found_and_then_its_release(cpu_python, own_index):
    own_index.add_real_torch("2.13.0", cpu_python)
    own_index.add("torchvision", "0.28.0")
    for n in (1, 2, 3):
        own_index.add("bystander", f"{n}.0")
        own_index.add("culprit", f"{n}.0", code=f"def f(): assert {n} < 2")
    good, bad = (f"2.13.0,with=bystander=={n}.0,with=culprit=={n}.0" for n in (1, 3))
    case = "-s", "import culprit", "culprit.f()", "--metric", "failure"
    found = torchrig("bisect", *case, "--good", good, "--bad", bad, *VENV).json
    assert (found["package"], found["last_good"], found["first_bad"]) == ("culprit", "1.0", "2.0")


@pytest.mark.torch
def test_the_nightly_that_began_to_warn_is_found(cpu_python, own_index, monkeypatch, tmp_path):
    own_index.add("torchvision", "0.30.0.dev0")
    for day in (1, 2, 5):
        code = f"import warnings\ntorch.f = lambda: {day} > 1 and warnings.warn('f is going')"
        own_index.add_real_torch(f"2.17.0.dev2027010{day}", cpu_python, code)
    monkeypatch.setenv("UV_DEFAULT_INDEX", (tmp_path / "my work").as_uri())
    ends = "--good", f"2027-01-01,index={own_index.address}", "--bad", "2027-01-06"
    found = torchrig("bisect", "torch.f()", "--metric", "warning", *ends, *VENV).json
    assert found["first_bad"] == "2.17.0.dev20270102"
