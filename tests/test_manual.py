"""The manual's examples and links. A command that would measure runs as far as its plan."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from made_projects import commit, git, project
from results.scripted import FOREIGN, saved, scripted, torchrig
from rig import ROOT, wheel

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MEASURING = (
    "run",
    "timeit",
    "check",
    "exec",
    "ops",
    "sweep",
    "overhead",
    "infer",
    "reproduce",
    "explain",
    "bisect",
)
USUAL_INDEX = os.environ.get("UV_DEFAULT_INDEX", "https://pypi.org/simple")
REFERENCE = ROOT / "results/reference/cpu-2.13.0-2.14.1/result.json"
SINH = ROOT / "results/reference/sinh/result.json"
ADD_TEST = """
import operator_benchmark as op_bench, torch

class Add(op_bench.TorchBenchmarkBase):
    def init(self, n):
        self.inputs = {"x": torch.rand(n)}
        self.set_module_name("add")

    def forward(self, x):
        return x + x

for tag in ("short", "long"):
    op_bench.generate_pt_test(op_bench.cross_product_configs(n=[len(tag)], tags=[tag]), Add)
"""


def blocks(language, *pages):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [block for page in pages or PAGES for block in pattern.findall(page.read_text())]


def commands(program):
    lines = (line for block in blocks("sh") for line in block.replace("\\\n", "").splitlines())
    split = (shlex.split(line.partition(">>")[0], comments=True) for line in lines)
    return [words[words.index(program) + 1 :] for words in split if program in words]


def needs_torch(words):
    """Python files and tests are listed inside an environment."""
    return words[0] in ("ops", "doctor") or bool(
        {"my_model.py", "tests/", "conformance"} & {*words}
    )


def needs_index(words):
    """These lock a project, or list a package's releases, before they have a plan."""
    return bool(re.search(r"^upgrade|project:|^bisect .*with=", " ".join(words)))


@pytest.fixture
def folder(here):
    """What the examples speak of."""
    (here / "mine.yaml").write_text(blocks("yaml", ROOT / "docs/suites.md")[0])
    (here / "environments.yaml").write_text(blocks("yaml", ROOT / "docs/environments.md")[0])
    (here / "my_model.py").write_text(blocks("python", ROOT / "README.md")[0])
    shutil.copy(ROOT / "examples/planted-slowdown/suite.yaml", here)
    for name in ("mild", "severe"):
        shutil.copytree(ROOT / "examples/planted-slowdown" / name, here / name)
    for name in ("my_package", "weights", "pt", "tests", "data", "examples"):
        (here / name).mkdir()
    shutil.copy(ROOT / "examples/known-changes.yaml", here / "examples")
    (here / "tests/test_it.py").write_text("def test_conv(benchmark): pass")
    (here / "programs.yaml").write_text(blocks("yaml", ROOT / "docs/programs.md")[0])
    for name in ("train.py", "evaluate.py", "prompts.txt"):
        (here / name).write_text("pass")
    (here / "pt/add_test.py").write_text(ADD_TEST)
    wheel(here / "dist", "torch", "0").rename("dist/torch-2.15.0a0-cp311-cp311-linux_x86_64.whl")
    for name in (".", "cpu", "cuda", "bench", "results/planted", "shards/1"):
        (here / name).mkdir(parents=True, exist_ok=True)
        shutil.copy(REFERENCE, here / name)
    for name in ("cpu.json", "cuda.json"):
        shutil.copy(REFERENCE, name)
    for name in ("before.csv", "after.csv"):
        shutil.copy(sorted(FOREIGN.glob("*.csv"))[0], name)
    for name in ("found", "why"):
        (here / name).mkdir()
        shutil.copy(SINH, here / name)


@pytest.mark.parametrize(
    "words",
    [
        pytest.param(words, marks=[pytest.mark.torch] * needs_torch(words))
        for words in commands("torchrig")
        if not needs_index(words)
    ],
    ids=" ".join,
)
def test_a_command_of_the_manual_works(folder, words):
    if needs_torch(words):  # in the environment that the tests share
        text = re.sub(r" (-e|--with) \S+", "", shlex.join(words))
        words = [*shlex.split(text), "--runtime", "venv"]
    done = torchrig(words[0], *["--dry-run"] * (words[0] in MEASURING), *words[1:])
    assert done.code == 0, done.err
    assert done.out or "-o" in words


@pytest.mark.torch
@pytest.mark.parametrize(
    "words", sorted({tuple(w) for w in commands("torchrig") if needs_index(w)}), ids=" ".join
)
def test_a_command_for_a_project_or_a_package_works(cpu_python, own_index, monkeypatch, words):
    monkeypatch.setenv("UV_INDEX", own_index.address)
    monkeypatch.setenv("UV_DEFAULT_INDEX", USUAL_INDEX)  # for pytest
    for version in ("2.13.0", "2.14.1"):
        own_index.add_real_torch(version, cpu_python)
    for name, version in (("torchvision", "0.29.1"), ("numpy", "1.26.0"), ("numpy", "2.2.0")):
        own_index.add(name, version)
    work = project(Path.cwd(), "torch==2.13.0")
    git(work, "tag", "v1.4", commit(work, {"tests/test_it.py": "def test_it(): pass"}))
    commit(work, {"bench.py": "import torchrig\n@torchrig.workload\ndef f(): return lambda: 1"})
    done = torchrig(*words, "--dry-run", "--runtime", "venv")
    assert done.code == 0, done.err
    assert done.out


def test_its_nox_sessions_and_make_targets_exist():
    sessions = (ROOT / "noxfile.py").read_text()
    for words in commands("nox"):
        assert f"def {words[1].replace('-', '_')}(" in sessions
    for words in commands("make"):
        assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()


def test_the_commands_of_the_ci_spec_work(folder):
    (spec,) = map(yaml.safe_load, blocks("yaml", ROOT / "docs/ci.md"))
    lines = [step.get("run", "") for step in spec["jobs"]["benchmark"]["steps"]]
    run, report = (shlex.split(x.partition(">>")[0])[1:] for x in lines if x.startswith("torchrig"))
    assert torchrig(*run, "--dry-run").code == 0
    assert "2.14.1" in torchrig(*report).out
    for lacking in (
        scripted({"a": (100, 104.9)}, peak=1),
        scripted({"a": (1, 1), "b": (1, 1)}, peak=1, outputs={"a": "unchecked"}),
        scripted({"a": (1, 1), "b": ("failed", 1)}, peak=1),
        scripted({"a": (1, 1)}),
    ):
        saved(lacking, Path("bench/result.json"))
        assert torchrig(*report).code == 1
    saved(scripted({"a": (1, 1)}, peak=1), Path("bench/result.json"))
    assert torchrig(*report).code == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
