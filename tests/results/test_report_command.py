import gzip
import json
import shutil
import subprocess
import sys
from functools import partial

import pytest

from results.scripted import FOREIGN, refusal, reported, saved, scripted, torchrig
from rig import compared, comparisons
from torchrig.results.gates import gate_names


@pytest.fixture
def gate(tmp_path):
    def findings(gates, *results, flags=()):
        paths = [saved(each, tmp_path / f"{n}.json") for n, each in enumerate(results)]
        outcome = torchrig("report", *paths, "--fail-on", gates, *flags)
        found = [line.strip() for line in outcome.err.splitlines() if line.startswith("  ")]
        assert outcome.out, "the report comes whether or not a gate trips"
        assert outcome.code == (1 if found else 0)
        return found

    return findings


def test_each_gate_trips_on_its_own_finding_only(gate):
    times = {"slow": [100, 120], "fast": [100, 80], "edge": [100, 104.9], "odd": [9, 9]}
    result = scripted(times, outputs={"odd": "differs", "fast": "unchecked"}, peak=1)
    warning = {"category": "UserWarning", "text": "as scripted", "during": "step"}
    comparisons(result, "warnings")["edge"].update(verdict="new", warnings=[warning])
    assert gate("unchecked", result) == ["fast (new): unchecked"]
    assert gate("warnings", result) == ["edge (new): warnings"]
    assert [line.split()[-1] for line in gate("any", result)] == [
        *("slower", "undecided", "unchecked", "warnings", "mismatch")
    ]
    assert gate("slower", result) == ["slow (new): slower"]
    assert gate("undecided", result) == ["edge (new): undecided"]
    assert gate("mismatch", result) == ["odd (new): mismatch"]
    assert gate("failed", result) == []


@pytest.mark.parametrize("name", gate_names())
def test_no_gate_passes_by_measuring_nothing(gate, name):
    with_peak = partial(scripted, peak=2**30)
    for status in ("failed", "crashed", "timeout", "out_of_memory", "missing", "unsupported"):
        assert len(gate(name, with_peak({"fine": [9, 9], "a": [100, status]}))) == 1
    assert gate(name, with_peak({"a": [100, 100]}, rounds=7))
    assert gate(name, with_peak({}))
    assert gate(name, with_peak({"a": ["unsupported", "unsupported"]}))
    assert gate(name, with_peak({"a": ["failed", 100]}))
    assert gate(name, *(with_peak({"a": [100]}, ["cpu"], run=run) for run in "12"))
    assert gate(name, with_peak({"a": [100, 100]}, shard=(1, 2))) == [
        "Shards are missing: 2 of 2. Their cases are not here."
    ]
    assert gate(name, with_peak({"a": [100, 100], "b": ["unsupported", "unsupported"]})) == []
    unfinished = with_peak({"a": [100, 100]}, run="7")
    unfinished["runs"][0]["state"] = "interrupted"
    assert gate(name, unfinished) == ["run 7 did not finish: interrupted"]


def test_mismatch_needs_some_outputs_to_have_been_compared(gate):
    result = scripted({"a": [100, 100]}, outputs={"a": "unchecked"})
    assert gate("mismatch", result) == ["no outputs could be compared"]


def test_slower_lets_a_candidate_mend_a_baseline_that_never_worked(gate):
    result = scripted({"fine": [9, 9], "a": ["missing", 100]})
    assert gate("slower", result) == []
    assert gate("failed", result) == gate("undecided", result) == ["a (old): missing"]
    lost, measured = (case["measurements"][0] for case in reversed(result["cases"]))
    lost["rounds"] = measured["rounds"]
    assert gate("slower", result) == ["a (old): missing"]


def test_a_killed_run_in_a_folder_trips_any_gate(tmp_path):
    saved(scripted({"a": [9, 9]}), tmp_path / "result.json")
    assert torchrig("report", tmp_path, "--fail-on", "slower").code == 0
    (tmp_path / "killed").mkdir()
    (tmp_path / "killed" / "journal.jsonl").touch()
    outcome = torchrig("report", tmp_path, "--fail-on", "slower")
    assert outcome.code == 1
    assert "has a journal and no result" in outcome.err


def test_all_shards_pass_a_gate_together(gate):
    shards = [scripted({str(n): [9, 9]}, run=str(n), shard=(n, 2)) for n in (1, 2)]
    assert gate("slower", *shards, flags=["--margin", "2%"]) == []


def test_a_comparing_gate_with_one_arm_is_bad_usage(tmp_path, gate):
    result = scripted({"a": [100], "b": ["failed"]}, ["cpu"])
    path = saved(result, tmp_path / "one.json")
    assert "only one" in refusal("report", path, "--fail-on", "slower")
    assert "nearest is 'slower'" in refusal("report", path, "--fail-on", "slow")
    assert gate("failed", result) == ["b (cpu): failed"]


def test_margin_and_baseline_reach_the_gate(gate):
    result = scripted({"a": [100, 108]})
    assert gate("slower", result, flags=["--margin", "10%"]) == []
    assert gate("slower", result, flags=["--baseline", "new"]) == []
    assert gate("slower", scripted({"a": [108, 100]}), flags=["--baseline", "new"])


def test_a_new_margin_is_labelled_and_leaves_unpaired_ratios_alone(tmp_path):
    paths = [saved(scripted({"a": [100, 108]}, run=run), tmp_path / f"{run}.json") for run in "12"]
    result = reported(*paths, "--margin", "10%")
    assert [each["verdict"] for each in compared(result)] == ["same", "same", "unpaired"]
    analysis = result["runs"][0]["analysis"]
    assert (analysis["margin"], analysis["original_margin"]) == (0.1, 0.05)
    assert "no rounds" in refusal("report", FOREIGN / "sweep.json", "--margin", "10%")
    assert "There are: 'old', 'new'" in refusal("report", paths[0], "--baseline", "x")


def test_findings_are_printed_without_their_terminal_escapes(gate):
    assert gate("slower", scripted({"\x1b[2J": [1, 2]})) == ["\\x1b[2J (new): slower"]


def test_a_folder_gives_its_results_and_says_what_it_skipped(tmp_path):
    first = saved(scripted({"a": [100]}, ["cpu"]), tmp_path / "1" / "result.json")
    saved(scripted({"a": [50]}, ["cuda"], run="gpu"), tmp_path / "2" / "deep" / "result.json")
    (tmp_path / "1" / "journal.jsonl").write_text('{"torn')
    shutil.copy(FOREIGN / "operators.csv", tmp_path / "1")
    shutil.copy(FOREIGN / "sweep.json", tmp_path)
    for name in ("report.html", "report.csv", "copy.json"):
        assert torchrig("report", first, "-o", tmp_path / name).code == 0
    assert [arm["label"] for arm in reported(tmp_path)["arms"]] == ["cpu", "cuda", "sweep"]
    notes = torchrig("report", tmp_path).err
    for name in ("operators.csv", "report.html", "report.csv"):
        assert name in notes


def test_nothing_is_said_of_what_a_run_put_in_its_own_folder(tmp_path):
    out = saved(scripted({"a": [9, 9]}), tmp_path / "probe-0-1" / "result.json").parent
    for name in (
        *("journal.jsonl", "report.html", "result.json.partial", "trace-baseline.json"),
        *("slurm/7_1_0_log.out", "slurm/7_1_submitted.pkl", "slurm/7_submission.sh"),
        *("profile/a/framework.json", "../bisection.json", "../built.json"),
    ):
        saved({}, out / name)
    assert torchrig("report", out).err == torchrig("report", tmp_path).err == ""
    (out / "notes.txt").touch()
    assert "notes.txt" in torchrig("report", out).err


@pytest.mark.parametrize("content", ["", "\0" * 9, "{}", '{"format": "torchrig-result"'])
def test_a_damaged_result_in_a_folder_is_not_skipped(tmp_path, content):
    saved(scripted({"a": [1, 1]}), tmp_path / "good" / "result.json")
    (tmp_path / "result.json").write_text(content)
    assert str(tmp_path / "result.json") in refusal("report", tmp_path)


def test_a_folder_without_results_is_refused(tmp_path):
    assert "no result in the folder" in refusal("report", tmp_path)


def test_output_never_overwrites_a_result_or_an_input(tmp_path):
    path = saved(scripted({"a": [1, 1]}), tmp_path / "a.json")
    other = tmp_path / "other.gz"
    other.write_bytes(gzip.compress(json.dumps(scripted({}), sort_keys=True).encode()))
    theirs = shutil.copy(FOREIGN / "sweep.json", tmp_path)
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    for target in (path, other, theirs):
        assert "never overwrites" in refusal("report", path, theirs, "-o", target)
        assert "never overwrites" in refusal("export", path, theirs, "--to", "junit", "-o", target)
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before


def test_output_takes_its_format_from_its_name_and_replaces_an_old_report(tmp_path):
    path, page = saved(scripted({"a": [1, 1]}), tmp_path / "a.json"), tmp_path / "new" / "r.html"
    assert [torchrig("report", path, "-o", page).code for _ in "12"] == [0, 0]
    assert page.read_text().lower().startswith("<!doctype html>")
    assert "Can't write" in refusal("report", path, "-o", tmp_path)


def test_help_loads_nothing_heavy():
    code = "import sys, torchrig.cli.results; print({'scipy', 'jsonschema_rs'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
