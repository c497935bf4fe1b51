"""The formats that are only read. Each one's plain figures are in test_imports."""

import copy
import json
import shutil

import pytest
from scipy.stats import t

from results.scripted import FOREIGN, figures, refusal, reported, saved, torchrig
from torchrig.errors import InputError
from torchrig.results.inputs import read_any

PERFORMANCE = "dev,name,batch_size,speedup,abs_latency\n"
ACCURACY = """dev,name,batch_size,accuracy,calls_captured,graph_breaks
cuda,tiny_net,4,pass,120,3
cuda,wide_net,4,fail_accuracy,80,0
cuda,huge_net,4,eager_1st_run_OOM,0,0
cuda,odd_net,4,pass_due_to_skip,0,0
cuda,lost_net,0,model_fail_to_load,0,0
cuda,old_net,0,0.0000,0,0
"""


def fixture(name):
    return json.loads((FOREIGN / name).read_text())


def measurement(result, case):
    return next(each for each in result["cases"] if each["id"] == case)["measurements"][0]


def bounds(result, case):
    time = measurement(result, case)["metrics"]["time"]
    return time.get("low"), time.get("high")


def student(mean, deviation, count):
    return pytest.approx(t.interval(0.95, count - 1, mean, deviation / count**0.5), rel=1e-5)


@pytest.fixture
def read(tmp_path):
    return lambda document, *flags: reported(saved(document, tmp_path / "x.json"), *flags)


@pytest.fixture
def table(tmp_path):
    def written(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return written


@pytest.mark.parametrize(
    ("name", "case", "expected"),
    [
        ("pytest.json", "test_net.py::test_step[8-cpu]", student(2e6, 264575, 3)),
        ("pytest.json", "test_net.py::TestLoad::test_step", (None, None)),
        ("google.json", "BM_copy/64", student(2500, 200**0.5, 2)),
        ("google.json", "BM_sort", student(4e6, 2e5, 4)),
        ("hyperfine.json", "train[workers=1]", student(2e9, 1e8, 3)),
        ("asv.json", "nets.Step.time_step(8, 'relu')", (1.9e6, 2.2e6)),
        ("asv.json", "nets.Step.time_step(64, 'gelu')", (None, None)),
    ],
)
def test_intervals_come_from_repetitions_or_their_summary(name, case, expected):
    assert bounds(reported(FOREIGN / name), case) == expected


def test_summaries_give_a_ratio_an_interval_no_narrower_than_welchs(tmp_path):
    result = reported(FOREIGN / "google.json", shutil.copy(FOREIGN / "google.json", tmp_path / "b"))
    [row] = [e for e in result["comparisons"] if (e["case"], e["metric"]) == ("BM_sort", "time")]
    assert 1 + t.ppf(0.975, 6) * 0.05 * 0.5**0.5 < row["high"] < 1.13


def test_the_rounds_of_one_pytest_loop_count_as_twenty(read):
    document, case = fixture("pytest.json"), "test_net.py::test_step[8-cpu]"
    stats = document["benchmarks"][0]["stats"]
    stats |= {"rounds": 1000, "stddev": 0.001, "data": [0.001] * 500 + [0.003] * 500}
    samples = measurement(read(document), case)["metrics"]["time"]["samples"]
    assert samples == pytest.approx([1e6] * 10 + [3e6] * 10)
    for data in (None, [0.001, "cut short"]):
        stats["data"] = data
        assert bounds(read(document), case) == student(2e6, 1e6, 20)


def test_pytests_machine_parameters_and_timer_are_kept():
    result = reported(FOREIGN / "pytest.json")
    assert result["hosts"][0]["hardware"] == {"cpu": "Example CPU", "cores": 4, "os": "Linux 6.1"}
    assert result["cases"][0]["params"] == {"batch": 8, "shape": "[1, 2]"}
    assert [c["measurements"][0]["timing"] for c in result["cases"]] == ["wall", "process_time"]


def test_a_counter_without_a_direction_is_named_and_left_out():
    [warning] = reported(FOREIGN / "google.json")["runs"][0]["warnings"]
    assert "misses" in warning
    found = figures(reported(FOREIGN / "google.json", "--better", "lower"))
    assert found["BM_copy/64", "misses"] == (8, "", "lower")
    assert found["BM_copy/64", "bytes_per_second"][2] == "higher"


def test_old_google_files_mark_aggregates_by_name_alone(read):
    times = [("a", 1), ("a", 3), ("a_mean", 2), ("a_stddev", 1.4), ("row_mean", 7)]
    records = [{"name": name, "real_time": time} for name, time in times]
    assert figures(read({"context": {}, "benchmarks": records})) == {
        ("a", "time"): (2, "ns", "lower"),
        ("row_mean", "time"): (7, "ns", "lower"),
    }


def test_a_name_that_google_registered_twice_is_not_averaged(read):
    records = [{"name": "a", "family_index": n, "real_time": n} for n in (1, 9)]
    found = figures(read({"context": {}, "benchmarks": records}))
    assert {case: each[0] for (case, _), each in found.items()} == {"a": 1, "a #2": 9}


def test_hyperfine_says_how_often_a_command_failed():
    found = measurement(reported(FOREIGN / "hyperfine.json"), "train[workers=2]")
    assert (found["reason"], found["metrics"]) == ("exit code 2 in 1 of 3 runs", {})


def test_a_run_as_brief_as_the_shell_leaves_hyperfines_mean(read):
    command = {"command": ":", "mean": 0.001, "stddev": 0.0014, "times": [0.0, 0.002]}
    result = read({"results": [command, command]})
    assert figures(result) == {(name, "time"): (1e6, "ns", "lower") for name in (":", ": #2")}
    assert "--shell=none" in result["runs"][0]["warnings"][1]


def test_asvs_index_gives_units_and_the_names_of_parameters(tmp_path):
    document = fixture("asv.json")
    document["results"] |= {"renamed": [[0.5], [], "v5"], "nets.track_old": [[3], [], "v6"]}
    document["results"]["nets.track_steps"] = [[0], [], "v4"]
    path = saved(document, tmp_path / "box" / "0123abcd.json")
    alone = reported(path)
    assert figures(alone)["renamed", "value"] == (0.5, "", "lower")
    assert "benchmarks.json" in alone["runs"][0]["warnings"][0]
    index = {
        "nets.Step.time_step": {"type": "time", "param_names": ["batch", "act"], "version": "v1"},
        "nets.track_steps": {"type": "track", "unit": "steps/s", "version": "v4"},
        "nets.track_old": {"type": "track", "unit": "seconds", "version": "since changed"},
        "renamed": {"type": "time", "unit": "seconds"},
        "version": 2,
    }
    saved(index, tmp_path / "benchmarks.json")
    saved({"machine": "box", "version": 1}, tmp_path / "box" / "machine.json")
    result = reported(tmp_path)
    assert result["cases"][0]["params"] == {"batch": 8, "act": "relu"}
    assert [case["id"] for case in result["cases"]] == [case["id"] for case in alone["cases"]]
    found = figures(result)
    assert found["renamed", "time"] == (0.5e9, "ns", "lower")
    assert found["nets.track_steps", "value"] == (0, "steps/s", "higher")
    assert found["nets.track_old", "value"] == (3, "", "lower")
    assert result["runs"][0]["started"] == "2026-01-02T03:04:05+00:00"
    assert result["environments"][0]["torch"] == "2.14.1"


def test_asvs_version_1_and_a_changed_benchmark(tmp_path):
    grid = {"result": [0.004, float("nan"), None, 0.016], "stats": [{"ci_99": [0.003, 0.005]}]}
    grid["params"] = [["8", "64"], ["'relu'", "'gelu'"]]
    results = {"nets.Step.time_step": grid, "nets.peakmem_load": 2048, "nets.time_gone": None}
    old = {"commit_hash": "ab", "version": 1, "results": results}
    path = saved(old | {"benchmark_version": {"nets.peakmem_load": "v0"}}, tmp_path / "old.json")
    assert bounds(reported(path), "nets.Step.time_step(8, 'relu')") == (3e6, 5e6)
    rows = reported(path, FOREIGN / "asv.json")["comparisons"]
    assert [each["ratio"] or each["status"] for each in rows] == [
        *(0.5, "unsupported", "failed", 1, "missing")
    ]
    assert rows[-1]["reason"] == "the case's definition changed"


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"machine_info": {}, "benchmarks": []}, "holds no measurements"),
        ({"machine_info": {}, "benchmarks": [{"name": "a"}]}, "benchmark 1 has no 'stats'"),
        ({"context": {}, "benchmarks": [{"name": "a", "time_unit": "x"}]}, "no unit of time"),
        ({"context": {}, "benchmarks": [{"name": "a", "run_type": "x"}]}, "the run_type 'x'"),
        ({"results": [{"command": "a", "times": [1]}]}, "result 1 has no 'mean'"),
        (fixture("asv.json") | {"version": 3}, "format version 3"),
        (fixture("asv.json") | {"results": {"time_a": [[1], [["1", "2"]]]}}, "1 results for 2"),
    ],
)
def test_a_malformed_file_is_refused_with_the_cause(tmp_path, document, cause):
    assert cause in refusal("report", saved(document, tmp_path / "x.json"))


def damaged(node):
    """Copies of `node`, each with one value of another type."""
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        inner = damaged(child) if isinstance(child, dict | list) else ()
        for wrong in (None, "x", -1, 1e300, [[]], {"a": {}}, *inner):
            changed = copy.copy(node)
            changed[key] = wrong
            yield changed


@pytest.mark.parametrize("name", ["pytest.json", "google.json", "hyperfine.json", "asv.json"])
def test_no_damage_gives_a_traceback(tmp_path, name):
    refused = 0
    for document in damaged(fixture(name)):
        try:
            read_any(saved(document, tmp_path / "x.json"), "x")
        except InputError:
            refused += 1
    assert refused


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffDev;Name;Batch Size;Speedup;Abs Latency\r\nCUDA;a;4;1,25;1520,75\r\ncuda;b;0;0;0",
        f"Nightly,,\n\n{PERFORMANCE}\ncuda,a,4.0,1.25,1520.75\n,,,,\n{PERFORMANCE}cuda,b,0,0,0\n",
        "name\tabs_latency (s)\tspeedup\na\t1.52075\t1.25\nb\t3.5\t0.0000\n",
    ],
)
def test_a_compiler_csv_that_went_through_a_spreadsheet_reads_the_same(table, text):
    assert figures(reported(table(text))) == {
        ("a", "time"): (1520.75e6, "ns", "lower"),
        ("a", "speedup"): (1.25, "", "higher"),
        "b": "failed",
    }


def test_only_a_pass_has_figures(table):
    assert figures(reported(table(ACCURACY))) == {
        ("tiny_net", "accuracy"): (1, "", "higher"),
        ("tiny_net", "graph_breaks"): (3, "", "lower"),
        "wide_net": "failed",
        "huge_net": "out_of_memory",
        "odd_net": "unsupported",
        "lost_net": "failed",
        "old_net": "failed",
    }


def test_the_expected_accuracies_of_ci_are_compared_with_a_run(table):
    path = table("name,accuracy,graph_breaks\n\n\n\ntiny_net,PASS,1\n\n\n\nwide_net,pass,0\n")
    rows = reported(path, table(ACCURACY, "run.csv"))["comparisons"]
    found = {(each["case"], each["metric"]): each["ratio"] or each["reason"] for each in rows}
    assert found["tiny_net", "graph_breaks"] == 3
    assert found["wide_net", "accuracy"] == "fail_accuracy"


def test_a_failure_has_no_cell_for_its_tag(table):
    rows = "dev,name,batch_size,tag,accuracy,graph_breaks\ncpu,a,4,main,pass,0\ncpu,b,0,timeout,0,0"
    assert figures(reported(table(rows)))["b"] == "timeout"
    rows = "dev,name,batch_size,tag,speedup,abs_latency\ncpu,b,0,0.000000,0.000000,0"
    assert figures(reported(table(rows))) == {"b": "failed"}


def test_a_models_name_does_not_depend_on_whether_it_failed(table):
    rows = "cpu,a,1,2,2\ncuda,a,8,2,2\ncpu,b,1,2,2\ncuda,b,0,0,0\ncpu,c,1,2,2\ncpu,c,2,2,2\n"
    result = reported(table(f"{PERFORMANCE}{rows}cpu,d,1,2,2\ncpu,d,1,3,3\n"))
    assert [case["id"] for case in result["cases"]] == [
        *("a[device=cpu]", "a[device=cuda]", "b[device=cpu]", "b[device=cuda]"),
        *("c[batch_size=1]", "c[batch_size=2]", "d", "d #2"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,accuracy\nresnet,0.76\n", "no measurements in a format"),
        ("dev;name;speedup\ncpu;a;1.250\n", "line 2 has '1.250', and no number shows"),
        (f"{PERFORMANCE}cpu,a,4,1,25,3,5\n", "line 2 has more cells"),
        (f"{PERFORMANCE}cpu,a,4\n", "line 2 ends before its figure"),
        ("dev,name,accuracy\ncpu,,fail_accuracy\n", "line 2 has a status but no case name"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(table, text, cause):
    assert cause in refusal("report", table(text))


def test_the_compiler_benchmarks_json_copy_is_skipped_in_a_folder(tmp_path, table):
    table(f"{PERFORMANCE}cpu,a,4,2,2\n")
    record = {"model": {"name": "a"}, "metric": {"name": "calls", "benchmark_values": [2]}}
    saved(record, tmp_path / "table.json")
    assert [arm["label"] for arm in reported(tmp_path)["arms"]] == ["table"]
    assert "table.json" in torchrig("report", tmp_path).err
