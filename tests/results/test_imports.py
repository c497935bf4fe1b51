import gzip
import json
import shutil

import pytest

from results.scripted import FOREIGN, figures, refusal, reported, saved

TINY = "model=tiny_net, test=eval, device=cuda, bs=None, extra_args=['-a', '-b']"


def ns(value):
    return value, "ns", "lower"


EXPECTED = {
    "operators.csv": {
        ("mul_M8_N8_cpu", "time"): ns(2506.25),
        ("mul_M8_N8_cpu_bwdall_BACKWARD", "time"): ns(41_125),
        ("pool_kernel(3,3)_N4_cpu", "time"): ns(1_520_750),
        ("pool_kernel(3,3)_N4_cpu", "peak_memory"): (96.5, "KB", "lower"),
    },
    "operators.json": {
        ("mul_M8_N8_cpu", "time"): ns(2500),
        ("mul_M8_N8_cpu", "peak_memory"): (12, "KB", "lower"),
        ("mul_M8_N8_cpu", "memory_bandwidth"): (3.5, "GB/s", "higher"),
        ("mul_M8_N8_cpu_BACKWARD", "time"): ns(41_125),
    },
    "sweep.json": {
        ("tiny_net", "time"): ns(12.5e6),
        ("tiny_net", "correctness"): (0.9995, "", "higher"),
        "tiny_net[test=train]": "unsupported",
        "wide_net": "failed",
    },
    "userbenchmark.json": {
        (TINY, "time"): ns(3.25e6),
        (TINY, "gpu_peak_mem"): (1.5, "GB", "lower"),
        (TINY, "memleak"): (0, "", "lower"),
        "model=slow_net, test=eval, device=cuda, bs=None, extra_args=[]": "timeout",
        "test_train[wide_net-cuda-eager]": "failed",
        ("deep_net-eval", "time"): ns(80e6),
        ("deep_net-eval", "throughput"): (400, "", "higher"),
    },
    "database.jsonl": {
        ("tiny_net[dtype=float16]", "time"): ns(5e6),
        ("tiny_net[dtype=float32]", "time"): ns(9e6),
        ("wide_net", "tokens_per_second"): (250, "tokens per second", "higher"),
        ("wide_net", "compile_time_instruction_count"): (7e6, "", "lower"),
    },
    "pyperf.json": {("sort", "time"): ns(2.1e6), ("footprint", "memory"): (4096, "B", "lower")},
    "action.json": {
        ("parse", "time"): ns(1.5e6),
        ("serve", "throughput"): (1200, "ops/sec", "higher"),
        ("heap", "value"): (64, "Megabytes", "lower"),
    },
    "bencher.json": {
        ("parse", "time"): ns(1500),
        ("parse", "throughput"): (90, "ops/s", "higher"),
        ("build", "build_time"): ns(87e9),
        ("build", "file_size"): (42, "B", "lower"),
    },
    "pytest.json": {
        ("test_net.py::test_step[8-cpu]", "time"): ns(2e6),
        ("test_net.py::TestLoad::test_step", "time"): ns(1.5e9),
    },
    "google.json": {
        ("BM_copy/64", "time"): ns(2500),
        ("BM_copy/64", "cpu_time"): ns(2000),
        ("BM_copy/64", "bytes_per_second"): (3.2e7, "B/s", "higher"),
        ("BM_sort", "time"): ns(4e6),
        ("BM_sort", "cpu_time"): ns(3e6),
        "BM_flaky": "failed",
        "BM_gpu": "unsupported",
    },
    "hyperfine.json": {
        ("train[workers=1]", "time"): ns(2e9),
        ("train[workers=1]", "cpu_time"): ns(1.75e9),
        "train[workers=2]": "failed",
        "serve": "crashed",
    },
    "asv.json": {
        ("nets.Step.time_step(8, 'relu')", "time"): ns(2e6),
        "nets.Step.time_step(8, 'gelu')": "unsupported",
        "nets.Step.time_step(64, 'relu')": "failed",
        ("nets.Step.time_step(64, 'gelu')", "time"): ns(16e6),
        "nets.time_broken(1)": "failed",
        "nets.time_broken(2)": "failed",
        ("nets.peakmem_load", "peak_memory"): (4096, "bytes", "lower"),
    },
    "compiler_performance.csv": {
        ("tiny_net", "time"): ns(12.5e6),
        ("tiny_net", "speedup"): (1.25, "", "higher"),
        ("tiny_net", "compilation_latency"): ns(30.5e9),
        ("tiny_net", "compression_ratio"): (0.8, "", "higher"),
        ("tiny_net", "eager_peak_mem"): (2, "GB", "lower"),
        ("tiny_net", "dynamo_peak_mem"): (2.5, "GB", "lower"),
        ("tiny_net", "graph_breaks"): (0, "", "lower"),
        "wide_net": "failed",
        "slow_net": "timeout",
    },
}


@pytest.mark.parametrize("name", EXPECTED)
def test_units_directions_and_failures(name, tmp_path):
    assert figures(reported(FOREIGN / name)) == EXPECTED[name]
    (tmp_path / "nameless").write_bytes(gzip.compress((FOREIGN / name).read_bytes()))
    assert figures(reported(tmp_path / "nameless")) == EXPECTED[name]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_file_counts_once_and_a_renamed_copy_has_ratios_of_one(name, tmp_path):
    assert reported(FOREIGN / name, FOREIGN / name) == reported(FOREIGN / name)
    result = reported(FOREIGN / name, shutil.copy(FOREIGN / name, tmp_path / "copy"))
    ratios = [each["ratio"] for each in result["comparisons"] if each["status"] == "ok"]
    assert ratios == [1] * sum(isinstance(key, tuple) for key in EXPECTED[name])


def test_pyperf_gives_one_sample_a_process():
    time = reported(FOREIGN / "pyperf.json")["cases"][0]["measurements"][0]["metrics"]["time"]
    assert time["samples"] == pytest.approx([2.0e6, 2.2e6])


def test_pyperfs_version_5(tmp_path):
    benchmark = {"common_metadata": {"name": "x"}, "runs": [{"samples": [0.25, 0.75]}]}
    path = saved({"version": 5, "benchmarks": [benchmark]}, tmp_path / "old.json")
    assert figures(reported(path)) == {("x", "time"): ns(0.5e9)}


def test_the_dashboards_names_match_the_csvs(tmp_path):
    record = {
        "benchmark": {"mode": "training", "extra_info": {"operator_name": "mul"}},
        "model": {"name": "mul_M8_N8_cpu_bwdall"},
        "metric": {"name": "latency", "unit": "us", "benchmark_values": [82.25]},
    }
    result = reported(FOREIGN / "operators.csv", saved([record], tmp_path / "dashboard.json"))
    assert [each["ratio"] for each in result["comparisons"] if each["ratio"]] == [2]


def entry(tmp_path, unit, value=2, name="x.json"):
    return saved([{"name": "x", "unit": unit, "value": value}], tmp_path / name)


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("ns/iter", ns(2)),
        ("\u00b5s", ns(2e3)),
        ("Milliseconds", ns(2e6)),
        ("s/it", ns(2e9)),
        ("it/s", (2, "it/s", "higher")),
        ("images per second", (2, "images per second", "higher")),
    ],
)
def test_a_time_or_a_rate_has_its_direction_whatever_the_flag(tmp_path, unit, expected):
    for better in ("lower", "higher"):
        assert [*figures(reported(entry(tmp_path, unit), "--better", better)).values()] == [
            expected
        ]


def test_a_direction_is_never_guessed(tmp_path):
    assert "--better" in refusal("report", entry(tmp_path, "Percent"))
    expected = {("x", "value"): (2, "Percent", "higher")}
    assert figures(reported(entry(tmp_path, "Percent"), "--better", "higher")) == expected
    assert figures(reported(entry(tmp_path, "Percent", name="biggerIsBetter.json"))) == expected


def test_a_time_without_a_unit_is_not_taken_for_nanoseconds(tmp_path):
    record = {"model": {"name": "x"}, "metric": {"name": "time", "benchmark_values": [2]}}
    found = figures(reported(saved(record, tmp_path / "x.json")))
    assert found == {("x", "time (no unit)"): (2, "", "lower")}


def test_times_convert_and_other_units_are_not_compared(tmp_path):
    def compared(old, new):
        paths = entry(tmp_path, *old, "old/x.json"), entry(tmp_path, *new, "new/x.json")
        [found] = reported(*paths)["comparisons"]
        assert (found["baseline"], found["candidate"]) == ("old/x", "new/x")
        return found["status"], found["ratio"], found["reason"]

    assert compared(("ms", 2), ("us", 3000)) == ("ok", 1.5, None)
    assert compared(("MB", 2), ("KB", 2)) == ("missing", None, "the units differ: MB and KB")
    assert compared(("MB", 0), ("MB", 2)) == ("ok", None, "there is no ratio from 0 to 2")


def test_a_sweep_at_another_batch_size_is_not_compared(tmp_path):
    records = json.loads((FOREIGN / "sweep.json").read_text())
    records[0]["batch_size"] = 8
    result = reported(FOREIGN / "sweep.json", saved(records, tmp_path / "new.json"))
    assert result["comparisons"][0]["reason"] == "the case's definition changed"


@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf"), "err"])
def test_an_impossible_time_is_a_failure(tmp_path, value):
    assert figures(reported(entry(tmp_path, "ms", value))) == {"x": "failed"}


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([{"name": "x", "unit": "s", "value": 1}] * 2, "time of 'x' twice"),
        ([{"name": "x", "unit": "s", "value": 1}, {"name": "y"}], "record 2 has no 'unit'"),
        ([{"name": "x", "unit": "s", "value": "1,5"}], "plain number"),
        ([{"name": "x", "unit": "s", "value": True}], "must be a number"),
        ({"version": "2.0", "benchmarks": [{"runs": []}]}, "format version '2.0'"),
        ({"anything": "else"}, "no measurements in a format that torchrig reads"),
    ],
)
def test_a_malformed_file_is_refused_with_the_cause(tmp_path, document, cause):
    assert cause in refusal("report", saved(document, tmp_path / "x.json"))


def sheet(tmp_path, text):
    (tmp_path / "sheet.csv").write_bytes(text.encode())
    return tmp_path / "sheet.csv"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffCase Name;Execution Time\r\na;2,5\r\nb;1520,75\r\n",
        "sep=;\nNightly run;\n;\nCase Name;Execution Time;;\n\na;2,5;;\n;\nb;1.520,750;;\n",
        "tag;Case Name;Execution Time\n;a;2,5\n;b;1520,75\nSaved on Monday\n",
        'Case Name,Execution Time\na,"2,5"\nb,"1\u202f520,75"\n',
        'Execution Time,case name\n2.500,a\n"1,520.750",b\n',
        "Case Name\tExecution Time (ms)\na\t2,5E-03\nb\t1,52075\n",
        "Case Name,Execution Time\na,2.5\nCase Name,Execution Time\nb,1520.75\n",
    ],
)
def test_a_csv_that_went_through_a_spreadsheet_reads_the_same(tmp_path, text):
    expected = {("a", "time"): ns(2500), ("b", "time"): ns(1_520_750)}
    assert figures(reported(sheet(tmp_path, text))) == expected


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (";a;57.765", "line 2 has '57.765', and no number shows"),
        (',a,"57,765"', "line 2 has '57,765', and no number shows"),
        (";a;1.459.072\n;b;57.765", "line 2 has '1.459.072', and no number shows"),
        (";a;2,5\n;b;2.5", "decimal comma, but line 3 has '2.5'"),
        (",a,2,5", "line 2 has more cells"),
        (";a;03.Sep", "line 2 has '03.Sep'"),
        (",a,2.5\nTotal,,2.5", "line 3 has a time but no case name"),
        (",a", "line 2 ends before its time"),
    ],
)
def test_an_ambiguous_csv_is_refused_with_the_line(tmp_path, rows, cause):
    header = rows[0].join(["tag", "Case Name", "Execution Time"])
    assert cause in refusal("report", sheet(tmp_path, f"{header}\n{rows}\n"))


def test_a_csv_that_was_appended_to_loses_no_row(tmp_path):
    result = reported(sheet(tmp_path, "Case Name,Execution Time\na_cuda,1\na_cuda,2\n"))
    assert figures(result) == {("a_cuda", "time"): ns(1000), ("a_cuda #2", "time"): ns(2000)}
    cuda, repeats = result["runs"][0]["warnings"]
    assert "CUDA" in cuda
    assert "more than once" in repeats
