"""The answer, and the costs that it names. No figure here was measured."""

import csv
import io
import json
import re
from html import unescape
from xml.etree import ElementTree

import pyperf
import pytest

from measure.scripted_workers import ScriptedPool, result_of
from report import examples
from results.scripted import FOREIGN, RULE, checked, row_of, saved, scripted, time_metric
from rig import ROOT
from rig import call as torchrig
from torchrig.cli.results import EXPORTS
from torchrig.protocol import Sustain
from torchrig.report.formats import FORMATS, render
from torchrig.results.analysis import compare
from torchrig.results.files import as_result, read_result
from torchrig.results.gates import tripped
from torchrig.results.merging import merge

PEAK = 2**25


def answer(result):
    [only] = json.loads(render(result, "json"))["answers"]
    return only


def named(result):
    return [each["text"] for each in answer(result)["findings"]]


def run(cases, **options):
    return scripted({"fine": (100, 100), **cases}, peak=PEAK, **options)


def edited(result, edit):
    edit(result)
    return as_result([result])


def against_eager(result):
    result["cases"][0]["measurements"][1]["against_eager"] = {"agree": False}


def interrupted(result):
    result["runs"][0]["state"] = "interrupted"


def noisy_peak(result):
    sides = result["cases"][0]["measurements"]
    sides[1]["metrics"]["peak_host_memory"]["samples"] = [PEAK * 2, PEAK // 2] * 4
    row_of(result, "fine", "peak_host_memory").update(compare("fine", *sides, RULE)[1])


def untimed_case(result):
    result["comparisons"].remove(row_of(result, "fine", "time"))


def costly(**figures):
    return examples.with_costs({"a": figures})


SITUATIONS = {
    "pass": {
        "All 2 cases have the same outputs, and none is slower or larger by more than 5%.": (
            lambda: run({"a": (100, 50)})
        ),
        "The one case has the same outputs, and is not slower": (
            lambda: run({"a": ("unsupported", "unsupported")})
        ),
        "All 2 cases have the same outputs (1 up to rounding).": (
            lambda: checked({"a": (1, 1), "b": (1, 1)}, outputs={"b": "close"})
        ),
        "is not slower or larger": lambda: costly(),
    },
    "fail": {
        "a gives other outputs.": lambda: run({"a": (1, 1)}, outputs={"a": "differs"}),
        "fine gives other outputs than in eager mode.": lambda: edited(run({}), against_eager),
        "a crashes.": lambda: run({"a": (1, "crashed")}),
        "a is no longer supported.": lambda: run({"a": (1, "unsupported")}),
        "a is 9.8 times slower.": lambda: run({"a": (100, 980)}),
        "a is 3.5 times slower over a long run.": lambda: costly(sustained_time=(1e6, 3.5e6)),
        "a leaks 100 KB a step.": lambda: costly(leak=(0, 1e5)),
        "a needs 2.0 times more start-up memory.": lambda: costly(startup_memory=(2e7, 4e7)),
        "a takes 400 ms instead of 2.00 ms on its first call.": (
            lambda: costly(first_call=(2e6, 4e8))
        ),
    },
    "inconclusive": {
        "a could be up to 5.2% slower.": lambda: run({"a": (100, 104.9)}),
        "up to 1.9 times larger in peak host memory.": lambda: edited(run({}), noisy_peak),
        "a could be up to 48% slower to set up.": lambda: costly(setup_time=(1e8, 1.2e8, 0.5)),
        "a could leak up to 1.": lambda: costly(leak=(0, 700, 1.5)),
        "fine could be worse by any amount.": lambda: run({}, rounds=1),
        "the outputs of a could not be checked.": (
            lambda: run({"a": (1, 1)}, outputs={"a": "unchecked"})
        ),
        "a fails in the baseline.": lambda: run({"a": ("failed", 1)}),
        "a is not supported in the baseline.": lambda: run({"a": ("unsupported", 1)}),
        "a fails in both arms.": lambda: checked({"a": ("failed", "failed")}),
        "a was not compared.": lambda: run({"a": ("missing", "missing")}),
        "fine has no comparison of time.": lambda: edited(run({}), untimed_case),
        "The run was interrupted.": lambda: edited(run({}), interrupted),
        "Nothing was measured in both arms.": lambda: scripted({"a": ("unsupported",) * 2}),
        "no verdict; at worst, a reads 3.0 times slower.": lambda: merge(
            [scripted({"a": [n], "b": [900 / n]}, ["cpu"], run=str(n)) for n in (1, 3)]
        ),
    },
}


@pytest.mark.parametrize(
    ("outcome", "words"), [(outcome, w) for outcome, each in SITUATIONS.items() for w in each]
)
def test_the_answer_is_a_pass_only_where_every_gate_passes(outcome, words):
    result = SITUATIONS[outcome][words]()
    found = answer(result)
    assert found["outcome"] == outcome
    assert f": {outcome.upper()}. " in found["sentence"]
    assert words in found["sentence"]
    assert bool(found["settle"]) == (outcome == "inconclusive")
    assert bool(tripped(result, {"any"})) == (outcome != "pass")


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_begins_with_a_sentence_for_each_candidate(format):
    result = scripted({"a": (100, 200, 100)}, ("x", "y", "z"))
    first, second = "y against x: FAIL. a is 2.0 times slower.", "z against x: PASS. The one case"
    report = render(result, format)
    if format == "csv":
        said = [row["answer_sentence"] for row in csv.DictReader(io.StringIO(report))]
        assert said[0].startswith(first)
        report = f"{first} {next(filter(None, said[1:]))}"
    elif format == "json":
        assert report.startswith('{"answers":')
        report = " ".join(each["sentence"] for each in json.loads(report)["answers"])
    elif format == "html":
        report = unescape(re.sub("<.*?>", "", report.partition("<body>")[2][:2000]))
    assert " ".join(re.sub("[*`]", "", report).split()).startswith(f"{first} {second}")


def test_the_summary_is_the_answer_alone_and_the_exit_code_follows_the_gates(tmp_path):
    cases = {"sinh": (100, 980), "decoder": (9, 9), "gain": (100, 10), "edge": (100, 104.9)}
    result = run(cases, outputs={"decoder": "differs", "edge": "unchecked"})
    path = saved(result | {"answers": [{"outcome": "pass"}]}, tmp_path / "result.json")
    done = torchrig("report", path, "--format", "summary")
    assert done.code == 0
    assert done.out.splitlines() == [
        "new against old: FAIL. decoder gives other outputs, and sinh is 9.8 times slower.",
        "3 of 5 cases have the same outputs; 1 differs and 1 could not be checked. "
        "1 is slower, 1 undecided, 1 faster, and 1 as fast as before.",
        "  ≠ decoder gives other outputs (as scripted)",
        "  ▲ sinh is 9.8 times slower (100 ns → 980 ns)",
        "  ? the outputs of edge could not be checked (as scripted)",
        "  ? edge could be up to 5.2% slower (undecided after 8 rounds)",
        "  ▼ gain is 10 times faster (100 ns → 10.0 ns)",
        "To settle the rest: remove what keeps an output from being compared, or have the case "
        "ignore that part; run the undecided cases again with about --rounds 49.",
        "The screens of 5 cases for stalls, leaks and start-up costs saw nothing, "
        "which is no verdict.",
    ]
    assert torchrig("report", path, "--format", "summary", "--fail-on", "slower").code == 1
    assert torchrig("report", path, "--format", "json").json["answers"][0]["outcome"] == "fail"


def test_a_new_margin_or_baseline_gets_a_new_answer(tmp_path):
    path = saved(run({"a": (100, 120)}), tmp_path / "result.json")
    assert ": PASS. " in torchrig("report", path, "--margin", "30%", "--format", "summary").out
    assert torchrig("report", path, "--baseline", "new").out.startswith("old against new: PASS.")


def test_many_findings_of_one_kind_leave_room_for_the_others():
    wrong = {f"wrong{n}": (1, 1) for n in range(20)}
    cases = wrong | {f"gain{n}": (100, 1) for n in range(8)} | {"loss": (100, 110)}
    found = answer(run(cases, outputs=dict.fromkeys(wrong, "differs")))
    assert found["sentence"].endswith("loss is 10% slower, and 19 more cases are worse.")
    outcomes = [each["outcome"] for each in found["findings"]]
    assert (outcomes, found["more_findings"]) == ([*["mismatched"] * 5, "slower", "faster"], 15)


def test_a_new_warning_is_named_in_a_pass():
    result = run({})
    warning = {"category": "FutureWarning", "text": "it will go", "during": "step"}
    row_of(result, "fine", "warnings").update(verdict="new", warnings=[warning])
    assert re.search("PASS.*, but fine gives a new warning.$", answer(result)["sentence"])


def test_missing_shards_are_no_pass():
    shards = [scripted({str(n): (1, 1)}, shard=(n, 2), run=str(n)) for n in (1, 2)]
    assert answer(shards[0])["sentence"].endswith("INCONCLUSIVE. Some shards are missing.")
    assert answer(merge(shards))["outcome"] == "pass"
    shards[1]["runs"][0]["state"] = "interrupted"
    assert answer(merge(shards))["outcome"] == "inconclusive"


def test_a_result_of_the_first_release_says_what_it_lacks():
    found = answer(read_result(ROOT / "results/reference/cpu-2.13.0-2.14.1/result.json"))
    assert "the same outputs as far as a sample shows" in render(examples.paired(), "summary")
    assert found["limits"].endswith("warnings; stalls, leaks and start-up costs.")


@pytest.mark.parametrize("source", sorted(FOREIGN.iterdir()), ids=lambda path: path.name)
def test_the_files_of_other_tools_never_pass(source, tmp_path):
    alone = torchrig("report", source, "--format", "summary").out
    assert alone.endswith("With no baseline, there is no verdict.\n")
    assert torchrig("report", source, "--format", "json").json["answers"] == []
    assert torchrig("export", source, "--to", "pytorch-v3", "-o", tmp_path / "b.json").code == 0
    [found] = torchrig("report", source, tmp_path / "b.json", "--format", "json").json["answers"]
    assert found["outcome"] == "inconclusive"
    assert found["tally"].startswith("No outputs were compared.")


@pytest.mark.parametrize("format", EXPORTS)
def test_an_export_gives_the_answer(format, tmp_path):
    sentence = "new against old: FAIL. a is 2.0 times slower."
    done = torchrig("export", saved(run({"a": (100, 200)}), tmp_path / "r.json"), "--to", format)
    assert done.err.splitlines()[0] == sentence
    if format == "junit":
        first = ElementTree.fromstring(done.out)[0][0][0]
        assert first.attrib == {"name": "answer", "value": sentence}
    elif format == "pyperf":
        assert pyperf.BenchmarkSuite.loads(done.out).get_metadata()["torchrig_answer"] == sentence
    elif format == "torchbench-userbenchmark":
        assert done.json["environ"]["torchrig_answer"] == sentence


def parted():
    """The machine's speed changed, so that the arms' own times and their ratio disagree."""
    result = scripted({"a": (1, 1)})
    sides = result["cases"][0]["measurements"]
    for side, blocks in zip(sides, ([100, 145, 194], [96, 186, 186]), strict=True):
        for each in side["rounds"]:
            each["blocks_ns"] = [ns * 10**6 for ns in blocks]
        side["metrics"]["time"] = time_metric(side["rounds"])
    row_of(result, "a", "time").update(compare("a", *sides, RULE)[0], outputs={"agree": True})
    return as_result([result])


def test_a_row_agrees_with_itself():
    result = parted()
    assert re.search(r"  a +139 µs +0\.96×", render(result, "terminal"))
    assert "| 139 µs | 0.96× |" in render(result, "markdown")
    assert '"139 \\u00b5s"' in render(result, "html")
    row = next(csv.DictReader(io.StringIO(render(result, "csv"))))
    columns = ("baseline_value", "candidate_value", "ratio", "candidate_own_value")
    assert [float(row[each]) for each in columns] == pytest.approx([145e3, 139.2e3, 0.96, 186e3])
    assert float(row["candidate_low"]) <= 139.3e3
    assert float(row["candidate_high"]) >= 139.1e3


@pytest.mark.parametrize("format", ["terminal", "markdown"])
def test_a_ratio_against_a_floor_is_not_shown(format):
    report = render(costly(leak=(0, 1e5), startup_memory=(2**20, 80 * 2**20)), format)
    assert not re.search(r"195×|10\.0×", report)
    assert re.search(r"none\W+100 KB", report)
    assert re.search(r"1\.00 MiB\W+80\.0 MiB", report)


def test_screens_that_saw_nothing_are_told_once_and_start_up_still_shows():
    compiled = {"compile": (2e9, 2e9), "graphs": (2, 2)}
    result = examples.with_costs({"a": compiled, "b": {}, "c": {}})
    assert answer(result)["outcome"] == "pass"
    for format in ("terminal", "markdown", "html"):
        report = " ".join(render(result, format).split())
        assert report.count("The screens of 3 cases") == report.count("saw nothing,") == 1
        for figures in ("time: 1.00 s → 1.00 s", "2.00 ms → 2.00 ms", "2.00 s → 2.00 s", "2 → 2"):
            assert figures in report
    assert "\n  = 3 same\n" in render(result, "terminal")


def test_a_sustained_time_that_is_told_with_the_steady_one_was_seen_by_the_screen():
    summary = render(costly(time=(1e6, 5e6), sustained_time=(1e6, 3e6)), "summary")
    assert "saw nothing else," in " ".join(summary.split())


def test_import_time_is_one_finding_unless_cases_differ():
    cases = {name: {} for name in "abc"}
    result = examples.with_costs(cases, imports=(1e9, 2e9))
    assert named(result) == ["importing, for 3 cases, is 2.0 times slower (1.00 s → 2.00 s)"]
    assert "▲ 1 slower" in render(result, "terminal")
    result = examples.with_costs(cases | {"d": {"import_time": (1e9, 9e9)}}, imports=(1e9, 2e9))
    assert [each["cases"] for each in answer(result)["findings"]] == [["d"], ["b", "a", "c"]]


@pytest.mark.parametrize(
    ("figures", "findings"),
    [
        ({"first_call": (2e9, 6e9), "compile": (1e9, 5e9)}, ["slower first_call"]),
        ({"first_call": (6e9, 3e9), "compile": (1e9, 2e9)}, ["slower compile"]),
        ({"first_call": (9e9, 9e9), "compile": (1e8, 2e8)}, ["slower compile"]),
        ({"time": (1e6, 2e6), "sustained_time": (1e6, 9e6)}, ["slower time"]),
        ({"time": (1e6, 5e5), "sustained_time": (1e6, 3e6)}, ["slower sustained_time"]),
    ],
)
def test_rows_of_one_cause_are_one_finding_and_harm_leads(figures, findings):
    found = answer(costly(**figures))
    assert [f"{each['outcome']} {each['metric']}" for each in found["findings"]] == findings
    assert "faster" not in found["tally"]
    assert "▲ 1 slower" in render(costly(**figures), "terminal")


def test_the_costs_of_a_scheduled_run(tmp_path):
    pool = ScriptedPool({"a": 10**6, "b": 10**6})

    def harmed(worker, statement):
        return worker.label == "b" and pool.resident["b"] == statement

    pool.sustained = lambda worker, n: 10**6 * (51 if harmed(worker, "u") and n % 20 == 0 else 1)
    pool.held = lambda worker, n: 100_000 * n * harmed(worker, "v")
    result = read_result(result_of(tmp_path, pool))
    stall, leak = named(result)
    assert stall.startswith("u is 3.5 times slower over a long run (1.00 ms → 3.")
    assert "p99 1.00 ms → 51.0 ms" in stall
    assert leak == "v leaks 100 KB a step"
    assert "measured" not in render(result, "terminal")


@pytest.mark.parametrize(
    ("arm", "outcome", "words"),
    [
        ("b", "fail", "u runs out of memory while its sustained time is measured"),
        ("a", "inconclusive", "u has no verdict on its sustained time"),
    ],
)
def test_a_sustained_run_that_breaks_off(arm, outcome, words, tmp_path):
    def fault(pool, worker, request):
        hit = isinstance(request, Sustain) and worker.label == arm and pool.resident[arm] == "u"
        return {"status": "out_of_memory", "reason": "no room", "traceback": ""} if hit else None

    result = read_result(result_of(tmp_path, ScriptedPool({"a": 10**6, "b": 10**6}, fault)))
    assert answer(result)["outcome"] == outcome
    assert words in answer(result)["sentence"]
    assert tripped(result, {"any"})


def test_one_arm_shows_its_costs(tmp_path):
    report = render(read_result(result_of(tmp_path, ScriptedPool({"a": 10**6}))), "terminal")
    assert "• 6 measured" in report
    assert "import time: 1.00 s" in report
    assert re.search(r"sustained run\* +mean +p50 +p99 +worst +leak a step\n  u +1\.00 ms", report)


def test_a_case_that_the_baseline_fails_is_not_settled_by_resuming():
    result = run({"a": ("failed", "missing")})
    assert answer(result)["settle"].startswith("To settle it: repair or leave out")
    assert named(result) == ["a fails in the baseline, so it was not compared (as scripted)"]


def test_the_counts_of_outputs_account_for_those_that_could_not_be_checked():
    report = render(run({"a": (1, "failed"), "b": ("unsupported",) * 2}), "markdown")
    assert "1 could not be checked" in report
    assert "0 unchecked, 1 with none to compare" in report


def test_what_the_candidate_broke_is_listed_before_what_the_baseline_fails():
    result = run({f"old{n}": ("failed", 1) for n in range(9)} | {"broke": (1, "failed")})
    page = render(result, "html").partition('id="broken"')[2].partition("</tr>")[0]
    assert "broke<" in page
    assert "✗ failed\n  broke\n" in render(result, "terminal")


def test_the_candidates_error_is_not_said_to_be_the_baselines_too():
    def other_error(result):
        result["cases"][1]["measurements"][0]["reason"] = "KeyError"

    result = run({"a": ("failed", "failed")})
    assert named(result) == ["a fails in both arms (as scripted)"]
    assert named(edited(result, other_error)) == [
        "a fails in both arms (KeyError in the baseline, and as scripted in the candidate)"
    ]
