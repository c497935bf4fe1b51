"""Each arm runs its own revision, though the user's folder comes first on the path."""

import pytest

from made_projects import BACKEND, Index, commit, git, project, state_of, write
from rig import comparisons, saved_result, torchrig

pytestmark = pytest.mark.torch

ARMS = "-e", "project:.,rev=HEAD~", "-e", "project:.", "--runtime", "venv"
BENCH = """\
import torch, torchrig
from mine import VALUE

@torchrig.workload
def value():
    return lambda: torch.tensor(VALUE)
"""
TEST = "from mine import VALUE\ndef test_value():\n    assert VALUE == 1\n"
PROGRAM = "from mine import VALUE\nprint('value', VALUE)\n"
SDIST = """
def build_sdist(folder, *_, **__):
    import tarfile
    pathlib.Path("left-by-the-build").touch()
    with tarfile.open(f"{folder}/mine-1.tar.gz", "w:gz") as archive:
        archive.add(".", "mine-1")
    return "mine-1.tar.gz"
"""


@pytest.fixture(scope="module")
def cache(tmp_path_factory, cpu_python):
    folder = tmp_path_factory.mktemp("projects")
    Index(folder / "index").add_real_torch("2.0.1+x", cpu_python)
    return folder


@pytest.fixture
def work(cache, here, monkeypatch):
    monkeypatch.setenv("TORCHRIG_CACHE_DIR", str(cache / "cache"))
    write(
        here / "work",
        {"requirements.txt": f"--extra-index-url {(cache / 'index').as_uri()}\ntorch==2.0.1+x"},
    )
    monkeypatch.chdir(here / "work")
    return here / "work"


@pytest.mark.parametrize("layout", ["src", "no package"])
def test_the_users_folder_does_not_hide_a_revision(work, here, layout):
    home = "src/mine" if layout == "src" else "mine"
    settings = '[tool.pytest.ini_options]\npythonpath = ["src"]'
    project(work, "torch", more=settings, packaged=layout != "no package")
    if layout == "src":
        (work / "src").mkdir()
        (work / "mine").rename(work / home)
    # Only a build makes `built`, as it does a compiled extension.
    start = "from mine import built\n" * (layout != "no package")
    old = commit(work, {f"{home}/__init__.py": f"{start}VALUE = 1", "tests/test_a.py": "stale("})
    new = commit(work, {f"{home}/__init__.py": f"{start}VALUE = 2", "tests/test_a.py": TEST})
    before = state_of(write(work, {"bench.py": BENCH, "show.py": PROGRAM}))
    program = "--series", r"value=value (\d)", "--", "python", "show.py"
    out = here / "out"
    done = torchrig("check", "tests", "bench.py", *ARMS, "--out", out, *program, code=1)
    result = saved_result(out)
    rows = comparisons(result, "outputs")
    test = rows.pop("tests/test_a.py::test_value")
    assert (test["baseline_status"], test["candidate_status"]) == ("ok", "failed")
    assert [each["verdict"] for each in rows.values()] == ["differs", "differs"]
    records = [each["project"] for each in result["environments"]]
    assert [(each["commit"], each["modified"]) for each in records] == [(old, False), (new, True)]
    assert f"{old[:12]} → {new[:12]} with edits" in done.out
    assert state_of(work) == before


def test_a_flat_package_of_a_requirements_file_is_not_hidden_either(work, here):
    files = {"requirements/dev.txt": "-r ../requirements.txt\n-e .", "mine/tests/test_a.py": TEST}
    commit(project(work, "torch", code="VALUE = 1"), files | {"mine/tests/__init__.py": ""})
    write(work, {"mine/__init__.py": "VALUE = 2"})
    spec = "requirements:requirements/dev.txt"
    arms = "-e", f"{spec},rev=HEAD", "-e", spec, "--runtime", "venv"
    torchrig("check", "mine/tests", *arms, "--out", here / "out", code=1)
    (row,) = comparisons(saved_result(here / "out"), "outputs").values()
    assert (row["baseline_status"], row["candidate_status"]) == ("ok", "failed")


def test_a_script_and_its_settings_are_those_of_the_revision(work, here):
    script = "print('value', open('settings.yaml').read())"
    commit(work, {"train.py": script, "settings.yaml": "1"})
    commit(work, {"settings.yaml": "2"})
    program = "--series", r"value=value (\d)", "--", "python", "train.py"
    torchrig("check", *ARMS, "--out", here / "changed", *program, code=1)
    commit(work, {"train.py": f"{script}  # harmless"})
    torchrig("check", *ARMS, "--out", here / "same", *program)


def test_other_folders_and_names_like_a_requirements_files_hide_nothing(work, here):
    script = "import steps.setup as s\nprint('a', s.A, 'b', open('svc/word_freq.txt').read())"
    files = {"svc/requirements.txt": (work / "requirements.txt").read_text(), "svc/t.py": script}
    commit(work, files | {"svc/steps/setup.py": "A = 1", "svc/word_freq.txt": "1"})
    commit(work, {"svc/steps/setup.py": "A = 2", "svc/word_freq.txt": "2"})
    arms = [each.replace("project:.", "project:svc") for each in ARMS]
    series = "--series", r"a=a (\d)", "--series", r"b=b (\d)"
    torchrig("check", *arms, "--out", here / "out", *series, "--", "python", "svc/t.py", code=1)
    (row,) = comparisons(saved_result(here / "out"), "outputs").values()
    assert len(row["differences"]) == 2


def test_a_module_that_has_moved_does_not_hide_its_old_self(work, here):
    commit(work, {"src/mine/__init__.py": "VALUE = 1", "model.py": "VALUE = 1"})
    git(work, "rm", "--quiet", "-r", "src", "model.py")
    tests = {"tests/test_mine.py": TEST, "tests/test_model.py": TEST.replace("mine", "model")}
    commit(work, tests | {f"{name}/__init__.py": "VALUE = 2" for name in ("mine", "model")})
    torchrig("check", "tests", *ARMS, "--out", here / "out", code=1)
    rows = comparisons(saved_result(here / "out"), "outputs").values()
    assert [(e["baseline_status"], e["candidate_status"]) for e in rows] == [("ok", "failed")] * 2


@pytest.mark.parametrize("old", ["../old", "mine==0.9"])
def test_a_package_of_with_is_neither_hidden_nor_built_in_place(work, here, old):
    project(here / "old", code="VALUE = 1")
    index = Index(here / "index")
    index.add("mine", "0.9", code="VALUE = 1")
    listed = f"--extra-index-url {index.address}\n{(work / 'requirements.txt').read_text()}"
    files = {"bench.py": BENCH, "tests/test_a.py": TEST, "requirements.txt": listed}
    commit(project(work, code="from mine.made import VALUE"), files | {".gitignore": "made.py"})
    write(work, {"mine/made.py": "VALUE = 2"})
    for folder in (work, here / "old"):
        write(folder, {"backend.py": BACKEND + SDIST})
    before = state_of(work), state_of(here / "old")
    arms = (f"-erequirements:requirements.txt,with={each}" for each in (old, "."))
    torchrig("check", "tests", "bench.py", *arms, *ARMS[-2:], "--out", here / "out", code=1)
    rows = comparisons(saved_result(here / "out"), "outputs")
    test = rows["tests/test_a.py::test_value"]
    assert (test["baseline_status"], test["candidate_status"]) == ("ok", "failed")
    assert rows["value"]["verdict"] == "differs"
    assert (state_of(work), state_of(here / "old")) == before


def test_reproduce_builds_the_commit_again_or_says_what_it_needs(work, here, monkeypatch):
    old = commit(project(work, "torch", code="VALUE = 1"), {"bench.py": BENCH})
    commit(work, {"mine/__init__.py": "VALUE = 2"})
    torchrig("check", "bench.py", *ARMS, "--out", here / "out", code=1)
    commit(work, {"mine/__init__.py": "VALUE = 1", "more.py": ""})
    monkeypatch.chdir(here)
    again = "reproduce", "out/result.json", "--yes", "--cache-dir", here / "empty"
    message = torchrig(*again, code=2).err
    assert old in message
    assert "--supply" in message
    findings = torchrig(*again, "--supply", work, "--format", "json").json["findings"]
    assert [each["held"] for each in findings if each["metric"] == "outputs"] == [True]
