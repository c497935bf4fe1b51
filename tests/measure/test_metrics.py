"""A made-up metric, added in one place, is scheduled, judged, gated, shown and exported."""

import json

import pytest

from measure.scripted_workers import ScriptedPool, result_of
from results.scripted import reported, torchrig
from rig import comparisons
from torchrig import protocol
from torchrig.metrics.kinds import SampledMetric
from torchrig.metrics.registry import METRICS

OPEN_FILES = SampledMetric("open_files", "files", "files", "larger", "smaller", column="files")
# By case: the candidate's value in odd and in even rounds, where the baseline has 100.
FILES = {"x": (200, 201), "y": (60, 150), "z": (50, 50)}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setitem(METRICS, OPEN_FILES.name, OPEN_FILES)

    def samples(worker):
        values = FILES.get(pool.resident["b"], (100, 100)) if worker.label == "b" else (100, 100)
        return {"peak_host_memory": 0, "open_files": values[worker.number % 2]}

    pool = ScriptedPool({"a": 10**8, "b": 10**8})
    pool.samples = samples
    return result_of(tmp_path, pool)


def test_it_is_judged_and_keeps_an_undecided_case_in_the_run(path):
    found = comparisons(reported(path), "open_files")
    assert {case: (found[case]["verdict"], found[case]["rounds"]) for case in "wxyz"} == {
        "w": ("same", 8),
        "x": ("larger", 8),
        "y": ("undecided", 20),
        "z": ("smaller", 8),
    }
    assert comparisons(reported(path, "--baseline", "b"), "open_files")["x"]["verdict"] == "smaller"
    assert comparisons(reported(path, "--margin", "200%"), "open_files")["x"]["verdict"] == "same"


def test_it_has_a_gate_of_its_own(path):
    done = torchrig("report", path, "--fail-on", "files")
    assert (done.code, done.err.splitlines()[1:]) == (1, ["  x (b): open_files larger"])
    assert torchrig("report", path, "--fail-on", "slower,memory").code == 0


def test_it_is_shown_in_every_format(path):
    shown = {each: torchrig("report", path, "--format", each).out for each in FORMATS}
    assert "▲ larger: open files" in shown["terminal"]
    assert "geometric mean of open files" in shown["terminal"]
    assert "| memory | files |" in shown["markdown"]
    assert '"x","open_files","a","b","ok"' in shown["csv"]
    assert "open files: larger, 100 files to 200 files" in shown["html"]


FORMATS = ("terminal", "markdown", "csv", "html")


def test_it_is_exported(path):
    bencher = json.loads(torchrig("export", path, "--to", "bencher", "--arm", "b").out)
    assert bencher["z"]["open-files-files"] == {"value": 50}
    junit = torchrig("export", path, "--to", "junit").out
    assert junit.split('name="x: open_files">')[1].split()[0] == "<failure"


@pytest.mark.parametrize("failing", ["sample", "reopen"])
@pytest.mark.parametrize("number", [1, 3])
def test_a_failure_while_sampling_leaves_the_time_and_is_shown(tmp_path, failing, number):
    def fault(pool, worker, request):
        reopened = isinstance(request, protocol.Open) and request.build["imports"].count("slow") > (
            number > 1
        )
        now = reopened if failing == "reopen" else isinstance(request, protocol.Sample)
        if now and (worker.label, worker.number, pool.resident[worker.label]) == ("b", number, "x"):
            return {"status": "crashed", "reason": "ended by signal 11"}
        return None

    pool = ScriptedPool({"a": 10**8, "b": 2 * 10**8}, fault)
    pool.samples = lambda _: {"peak_host_memory": 2**30}
    pool.conditions = {"loaded": ["slow"]} if failing == "reopen" else {}
    path = result_of(tmp_path, pool)
    time, peak = (comparisons(reported(path), name)["x"] for name in ("time", "peak_host_memory"))
    assert (time["verdict"], time["rounds"]) == ("slower", 8)
    assert (peak["status"], peak["verdict"]) == ("crashed", None)
    done = torchrig("report", path, "--fail-on", "memory")
    assert "crashed in b: while reading peak_host_memory: ended by signal 11" in done.out
    assert (done.code, "x (b): its memory was not measured" in done.err) == (1, True)
