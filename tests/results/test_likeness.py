"""What a merge compares, and what it leaves apart."""

import re
import shutil

import pytest

from results.scripted import FOREIGN, reported, saved, scripted, torchrig
from torchrig.errors import InputError
from torchrig.report.differences import differences, hardware_by_environment
from torchrig.report.formats import render
from torchrig.results.files import as_result
from torchrig.results.foreign.formats import export
from torchrig.results.gates import tripped
from torchrig.results.merging import merge


def merged(*results):
    return as_result([merge(results)])


def baselines(result):
    return {arm["label"]: arm["baseline"] for arm in result["arms"] if arm["baseline"]}


def title(result):
    return re.search("<title>(.*?)</title>", render(result, "html"))[1]


def pair(cases, run, **more):
    return scripted({case: [100, 100] for case in cases}, run=run, **more)


def single(cases, label, **more):
    return scripted({case: [100] for case in cases}, [label], run=label, **more)


def test_each_arm_shows_the_hardware_of_its_own_machine():
    runs = [pair("a", str(n), host=host) for n, host in enumerate(["desk", "desk", "rack"])]
    result = merged(*runs)
    hardware = hardware_by_environment(result)
    assert [hardware[arm["environment"]]["cpu"] for arm in result["arms"]] == [
        *["desk's CPU"] * 4,
        *["rack's CPU"] * 2,
    ]
    assert list(hardware) == ["old", "new", "old (3)", "new (3)"]
    assert [each.name for each in differences(result)] == ["cpu"]
    assert merged(merged(*runs[:2]), runs[2]) == result


def test_runs_are_compared_where_they_overlap():
    result = merged(pair("abc", "1"), pair("cd", "2"))
    assert [each["case"] for each in result["comparisons"] if not each["paired"]] == ["c"]
    assert {each["status"] for each in result["comparisons"]} == {"ok"}
    left_out = "2 cases that only the baseline has and 1 case that only the candidate has"
    assert left_out in render(result, "summary")
    assert "new against old; new (2) against old (2)" in title(result)


def test_a_case_on_one_side_is_still_shown_and_its_failure_still_counts():
    result = merged(single("a", "x"), scripted({"a": [100], "lone": ["failed"]}, ["y"]))
    assert "lone" in render(result, "terminal")
    assert 'name="lone"' in export(result, "junit")[0]
    assert "lone (y): failed" in tripped(result, {"failed"})


def test_a_comparison_where_runs_overlap_may_not_be_left_out():
    result = merged(single("ab", "x"), single("bc", "y"))
    with pytest.raises(InputError, match="'b' has none"):
        as_result([result | {"comparisons": []}])


def test_runs_with_no_case_in_common_keep_their_own_verdicts():
    result = merged(pair("a", "1"), pair("b", "2"))
    assert baselines(result) == {"new": "old", "new (2)": "old (2)"}
    assert "stand alone" in render(result, "markdown")
    assert tripped(result, {"slower"}) == []


def test_an_arm_that_meets_no_other_passes_no_comparing_gate():
    result = merged(pair("a", "1"), single("b", "stray"))
    assert tripped(result, {"slower"}) == ["stray is compared with no other arm"]
    assert tripped(merged(single("a", "x"), single("b", "y")), {"slower"})


def test_a_run_meets_the_first_that_shares_a_case():
    result = merged(single("a", "w"), single("b", "x"), single("b", "y"), single("ab", "z"))
    assert baselines(result) == {"y": "x", "z": "w"}


def test_another_tools_file_meets_its_like_and_not_an_unrelated_run(tmp_path):
    ours = saved(pair("a", "1"), tmp_path / "ours.json")
    after = shutil.copy(FOREIGN / "hyperfine.json", tmp_path / "after.json")
    paths = ours, FOREIGN / "hyperfine.json", FOREIGN / "google.json", after
    assert baselines(reported(*paths)) == {"new": "old", "after": "hyperfine"}
    assert "missing" not in torchrig("report", *paths).out
    assert "host's CPU" not in torchrig("report", *paths[:2]).out


def test_its_own_tool_comes_first_unless_a_baseline_is_chosen(tmp_path):
    ours = saved(single(["mul_M8_N8_cpu"], "ours"), tmp_path / "ours.json")
    paths = ours, FOREIGN / "operators.csv", shutil.copy(FOREIGN / "operators.csv", tmp_path / "b")
    assert baselines(reported(*paths)) == {"operators": "ours", "b": "operators"}
    assert baselines(reported(*paths, "--baseline", "ours")) == {"operators": "ours", "b": "ours"}


def test_another_tools_file_meets_the_arm_with_its_torch(tmp_path):
    ours = pair(["nets.Step.time_step(8, 'relu')"], "1", torch=["2.13.0+cpu", "2.14.1+cpu"])
    result = reported(saved(ours, tmp_path / "ours.json"), FOREIGN / "asv.json")
    assert baselines(result)["asv"] == "new"


def test_another_tools_file_meets_no_arm_on_another_device(tmp_path):
    record = {"name": "net", "test": "eval", "device": "cuda", "status": "OK"}
    theirs = saved([record | {"results": {"latency_ms": 1}}], tmp_path / "theirs.json")
    ours = pair(["net"], "1")
    assert "theirs" not in baselines(reported(saved(ours, tmp_path / "ours.json"), theirs))
    ours["environments"][1]["target"] = "cuda"
    assert baselines(reported(saved(ours, tmp_path / "ours.json"), theirs))["theirs"] == "new"


def test_the_compiler_benchmarks_share_only_names_with_our_runs_and_each_other(tmp_path):
    ours = single(["tiny_net"], "ours")
    ours["environments"][0]["target"] = "cuda"
    accuracy = tmp_path / "accuracy.csv"
    accuracy.write_text("name,accuracy,graph_breaks\ntiny_net,pass,0\nwide_net,timeout,0\n")
    paths = saved(ours, tmp_path / "ours.json"), FOREIGN / "compiler_performance.csv", accuracy
    assert baselines(reported(*paths)) == {}
    assert baselines(reported(FOREIGN / "sweep.json", accuracy)) == {}
