"""The manual's examples and links. A command that would measure runs as far as its plan."""

import os
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from made_projects import commit, git, project
from results.scripted import FOREIGN, saved, scripted, torchrig
from rig import ROOT, wheel

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
GUIDES = ROOT / "docs/guides"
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


def example(language, page):
    return blocks(language, ROOT / "docs/reference" / page)[0]


def ci_steps():
    (spec,) = map(yaml.safe_load, blocks("yaml", GUIDES / "pull-requests.md"))
    lines = [step.get("run", "") for step in spec["jobs"]["benchmark"]["steps"]]
    return [line for line in lines if line.startswith("torchrig")]


def words_of(line):
    return tuple(shlex.split(line.partition(">>")[0], comments=True))


def commands(program):
    """Each once, with the shell variables that the manual sets filled in."""
    measuring, _ = ci_steps()
    text = "\n".join([*blocks("sh"), measuring]).replace("\\\n", "")
    for name, value in re.findall(r"^([A-Z]+)=(\S+)$", text, re.MULTILINE):
        text = text.replace(f"${name}", value)
    split = map(words_of, text.splitlines())
    return sorted({words[words.index(program) + 1 :] for words in split if program in words})


def needs_torch(words):
    """Python files and tests are listed inside an environment."""
    subjects = ("my_model.py", "tests/", "conformance")
    return words[0] in ("ops", "doctor", "build") or any(w.startswith(subjects) for w in words)


def needs_index(words):
    """These lock a project, or list a package's releases, before they have a plan."""
    return bool(re.search(r"^upgrade|project:|^bisect .*with=", " ".join(words)))


@pytest.fixture
def folder(here):
    """What the examples speak of."""
    (here / "mine.yaml").write_text(example("yaml", "suites.md"))
    (here / "environments.yaml").write_text(example("yaml", "environments.md"))
    (here / "my_model.py").write_text(example("python", "models.md"))
    shutil.copy(ROOT / "examples/planted-slowdown/suite.yaml", here)
    for name in ("mild", "severe"):
        shutil.copytree(ROOT / "examples/planted-slowdown" / name, here / name)
    for name in ("my_package", "weights", "pt", "tests", "data", "examples"):
        (here / name).mkdir()
    shutil.copy(ROOT / "examples/known-changes.yaml", here / "examples")
    (here / "tests/test_it.py").write_text("def test_conv(benchmark): pass")
    (here / "programs.yaml").write_text(example("yaml", "programs.md"))
    for name in ("train.py", "evaluate.py", "prompts.txt"):
        (here / name).write_text("pass")
    (here / "pt/add_test.py").write_text(ADD_TEST)
    wheel(here / "dist", "torch", "0").rename("dist/torch-2.15.0a0-cp311-cp311-linux_x86_64.whl")
    results = ("results/planted", "results/speed", "results/values", "shards/1")
    for name in (".", "cpu", "cuda", "laptop", "server", "bench", *results):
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
        text = re.sub(r" -e \S+", " -e cpu", re.sub(r" --with \S+", "", shlex.join(words)))
        words = [*shlex.split(text), "--runtime", "venv"]
    done = torchrig(words[0], *["--dry-run"] * (words[0] in MEASURING), *words[1:])
    assert done.code == 0, done.err
    assert done.out or "-o" in words


@pytest.mark.torch
@pytest.mark.parametrize("words", list(filter(needs_index, commands("torchrig"))), ids=" ".join)
def test_a_command_for_a_project_or_a_package_works(cpu_python, own_index, monkeypatch, words):
    monkeypatch.setenv("UV_INDEX", own_index.address)
    monkeypatch.setenv("UV_DEFAULT_INDEX", USUAL_INDEX)  # for pytest
    for version in ("2.13.0", "2.14.1"):
        own_index.add_real_torch(version, cpu_python)
    for name, version in (("torchvision", "0.29.1"), ("numpy", "1.26.0"), ("numpy", "2.2.0")):
        own_index.add(name, version)
    work = project(Path.cwd(), "torch==2.13.0")
    git(work, "tag", "v1.4", commit(work, {"tests/test_it.py": "def test_it(): pass"}))
    files = {
        "bench.py": "import torchrig\n@torchrig.workload\ndef f(): return lambda: 1",
        "benchmarks/encoder.py": blocks("python", GUIDES / "upgrade.md")[0],
        "train.py": "pass",
    }
    commit(work, files)
    done = torchrig(words[0], "--dry-run", "--runtime", "venv", *words[1:])
    assert done.code == 0, done.err
    assert done.out


def test_its_nox_sessions_and_make_targets_exist():
    sessions = (ROOT / "noxfile.py").read_text()
    for words in commands("nox"):
        assert f"def {words[1].replace('-', '_')}(" in sessions
    for words in commands("make"):
        assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()


def test_the_gate_of_the_ci_job_passes_only_what_was_shown(folder):
    run, report = (words_of(line)[1:] for line in ci_steps())
    assert f"{run[run.index('--out') + 1]}/result.json" in report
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


def test_the_script_that_reads_a_result_prints_the_slower_cases(here, capsys):
    saved(scripted({"worse": (100, 150), "alike": (100, 100)}), here / "result.json")
    exec(example("python", "formats.md"), {})
    assert [line.split()[:2] for line in capsys.readouterr().out.splitlines()] == [
        ["worse", "time"]
    ]


def test_the_page_of_commands_is_current():
    generator = runpy.run_path(str(ROOT / "docs/write_commands.py"))
    assert generator["PAGE"].read_text() == generator["page"](), "run docs/write_commands.py"


def links(page):
    return re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text())


def test_the_index_has_every_page():
    index = ROOT / "docs/README.md"
    assert {index.parent / name for name, _ in links(index)} == {*PAGES[1:]} - {index}


def test_every_page_that_the_code_names_exists():
    folders = ("suite", "benchmarks", "examples")
    files = [path for each in folders for path in (ROOT / each).rglob("*") if path.is_file()]
    texts = (path.read_text() for path in files if path.suffix in (".py", ".yaml", ".html"))
    named = {name for text in texts for name in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named
    assert not [name for name in named if not (ROOT / name).exists()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for name, anchor in links(page):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            prose = re.sub(r"```.*?```", "", target.read_text().lower(), flags=re.DOTALL)
            headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
