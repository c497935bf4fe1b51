"""What a command, its flags and its folder are taken for, before anything runs."""

import os
import tarfile

import pytest

from measure.scripted_workers import ScriptedPool, result_of
from rig import suite, torchrig
from torchrig.environments.context import BuildContext
from torchrig.errors import InputError
from torchrig.measure import snapshots
from torchrig.plan.pytests import is_pytest, target_of
from torchrig.plan.suites import entry_suite
from torchrig.protocol import RunProgram
from torchrig.results.files import read_result

ARMS = ("-e", "2.13.0", "-e", "2.14.1")


@pytest.fixture
def project(here, monkeypatch):
    (here / "project").mkdir()
    monkeypatch.chdir(here / "project")
    monkeypatch.setenv("TORCHRIG_CACHE_DIR", str(here / "cache"))
    (here / "project/train.py").write_text("print('loss: 1')")
    return here / "project"


@pytest.mark.parametrize(
    ("words", "case"),
    [
        (["--", "python", "train.py", "-e", "1", "--", "x"], "python train.py -e 1 -- x"),
        (["--", "python train.py | tee log"], "python train.py | tee log"),
        (["--", "A=1", "torchrun", "train.py"], "A=1 torchrun train.py"),
        (["-s", "x = 1", "--", "-x"], "-x"),
        (["--", "torch.ones(2) + 1"], "torch.ones(2) + 1"),
        (["-k", "sinh or gelu", "--", "quick"], "gelu"),
    ],
)
def test_after_two_dashes_come_a_command_or_what_always_could(project, words, case):
    plan = torchrig("check", *ARMS, "--dry-run", "--format", "json", *words).json
    assert plan["cases"][0]["workload"] == case


def test_a_dry_run_does_not_guess_a_programs_time(project):
    out = torchrig("exec", *ARMS, "--dry-run", "python", "train.py", "--dry-run").out
    assert "python train.py --dry-run" in out
    assert "leaves out the time of the programs and tests themselves: 9 to 21 runs" in out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--series", "loss=(", "--", "true"], "regular expression of 'loss' is not valid"),
        (["--series", r"loss: (\S+)", "--", "true"], "is not NAME=REGEX"),
        (["--series", "a=1", "--rate", "a=2", "--", "true"], "Two series have the name 'a'"),
        (["--compare", "/tmp/x.pt", "--", "true"], "outside it"),
        (["--tolerance", "much", "--", "true"], "tolerance must be a number"),
        (["--", "python", "nothing.py"], "There is no nothing.py"),
        (["--across", "record_function=stock,off", "--", "true"], "runs as it is"),
        (["--", "echo 'a"], "no closing quotation"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(project, words, cause):
    assert cause in torchrig("exec", *ARMS, *words, code=2).err


def test_a_flag_of_programs_needs_one(project):
    assert "after --" in torchrig("check", "quick", *ARMS, "--series", "a=b", code=2).err
    path = suite(project, {"name": "a", "stmt": "1", "series": {"a": "b"}})
    assert "needs 'command' too" in torchrig("run", path, "--dry-run", code=2).err
    path = suite(project, {"command": "true", "params": {"batch": [1, 2]}})
    assert "does not use 'batch'" in torchrig("run", path, "--dry-run", code=2).err


def members(root, files=None):
    folder = snapshots.snapshot(root, BuildContext(root.parent / "cache", files=files))
    with tarfile.open(folder.archive) as tar:
        return {each.name: each.linkname or each.type for each in tar}


def test_a_copy_has_the_users_files_and_links_to_their_data(project):
    for name in (".git/HEAD", "env/pyvenv.cfg", "data/x", ".env", "pkg/__init__.py"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).touch()
    (project / "logs").mkdir()
    (project / "pkg/loop").symlink_to(project)
    (project / "broken").symlink_to("nowhere")
    os.mkfifo(project / "pipe")
    found = members(project, files=project / "data")
    assert found.keys() == {".env", "data", "logs", "pkg", "pkg/__init__.py", "train.py"}
    assert found["data"] == str(project / "data")


def test_a_folder_past_the_limit_is_refused_unless_its_data_is_linked(project):
    with (project / "weights.bin").open("wb") as file:
        file.truncate(snapshots.MOST_BYTES + 1)
    with pytest.raises(InputError, match=r"Much of it is weights\.bin.*add --files \."):
        members(project)
    found = members(project, files=project)
    assert found == {"train.py": tarfile.REGTYPE, "weights.bin": str(project / "weights.bin")}


def test_tests_are_told_from_workloads_and_run_from_their_project(project, here):
    (project / "tests").mkdir()
    (project / "tests/bench.py").write_text("def test_a(benchmark): pass")
    (project / "test_own.py").write_text("@torchrig.workload\ndef test_a(): pass")
    names = "tests", "tests/bench.py", "tests/bench.py::test_a", "test_own.py", "train.py", "quick"
    assert list(map(is_pytest, names)) == [True] * 3 + [False] * 3
    assert target_of("tests/bench.py::test_a") == (project, "tests/bench.py", "test_a")
    (here / "elsewhere").mkdir()
    os.chdir(here / "elsewhere")
    assert target_of(str(project / "tests")) == (project, "tests", "")


def scripted_program(folder, rates, cpu=(1, 1)):
    """Each arm prints its rate, and uses so many seconds of CPU."""

    def answer(pool, worker, request):
        if not isinstance(request, RunProgram):
            return None
        place, wobble = "ab".index(worker.label), 1 + (worker.number + ord(worker.label)) % 3 / 1000
        values = [rates[place] * wobble] * 3 + [1e-3]  # the first batch is slow
        left = {"leaves": {}, "checkpoints": [], "written": [], "warnings": [], "dtypes": []}
        return {
            "status": "ok",
            "ns": round(1e9 * wobble),
            "peak": 1 << 28,
            "cpu_ns": round(1e9 * cpu[place] * wobble),
            "series": {"rate:images": {"main": {"values": values, "resolutions": [], "text": ""}}},
            "left": {**left, "used_torch": True, "jittered": False},
        }

    entry = {"command": "train", "rates": {"images": "(.*)"}}
    return result_of(folder, ScriptedPool({"a": 1, "b": 1}, answer), suite=entry_suite(None, entry))


@pytest.mark.parametrize(
    ("rates", "verdict", "told"),
    [
        ((200, 100), "slower", "train is 2.0 times slower in images (200 → 100)"),
        ((100, 200), "faster", "train is 2.0 times faster in images (100 → 200)"),
        ((0.2, 0.2), "same", "is not slower or larger"),
    ],
)
def test_a_printed_rate_is_judged_as_a_speed(tmp_path, rates, verdict, told):
    path = scripted_program(tmp_path, rates)
    (row,) = (each for each in read_result(path)["comparisons"] if each["metric"] == "rate:images")
    assert (row["verdict"], row["ratio"]) == (verdict, pytest.approx(rates[1] / rates[0], rel=0.01))
    done = torchrig("report", path, "--fail-on", "slower", code=int(verdict == "slower"))
    assert told in " ".join(done.out.split())
    again = torchrig("report", path, "--margin", "300%", "--format", "json").json
    assert {each["verdict"] for each in again["comparisons"]} == {"same", "identical"}


def test_cpu_time_has_its_own_verdict_and_an_exit_status_is_not_called_outputs(tmp_path):
    path = scripted_program(tmp_path, (1, 1), cpu=(1, 1.3))
    out = " ".join(torchrig("report", path, "--fail-on", "slower", code=1).out.split())
    assert "train is 30% slower in CPU time" in out
    assert "The one case has the same exit status" in out
    assert "Not compared: what the program prints and writes" in out
