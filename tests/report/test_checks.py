"""Outputs and warnings in the reports. The golden files have a whole check."""

import csv
import io
import json
import shlex
from xml.etree import ElementTree

import pytest

from report import examples
from results.scripted import checked, row_of, saved, scripted
from rig import call as torchrig
from torchrig.report.commands import Commands
from torchrig.report.formats import FORMATS, render
from torchrig.results.files import read_result, write_result
from torchrig.results.foreign.formats import export


@pytest.mark.parametrize("format", ["terminal", "markdown", "compare"])
def test_a_check_that_finds_nothing_says_so_briefly(format):
    report = render(checked({f"op{n}": (1, 1) for n in range(900)}), format)
    assert "all agree (900 identical, 0 close)" in report
    assert len(report.splitlines()) < 12


@pytest.mark.parametrize("harm", ["failed", "unchecked", "differs", "eager"])
def test_all_agree_is_said_only_when_they_do(harm):
    cases = {"a": (1, 1), "b": (1, "failed" if harm == "failed" else 1)}
    result = checked(cases, outputs={"b": "identical" if harm == "eager" else harm})
    if harm == "eager":
        result["cases"][1]["measurements"][1]["against_eager"] = {"agree": False}
    assert "all agree" not in render(result, "terminal")


@pytest.mark.parametrize("make", [scripted, checked])
def test_a_failure_is_told_once(make):
    result = make({"a": (1, 1), "b": (1, "crashed")})
    assert "✗ 1 failed" in render(result, "terminal")
    below_the_answer = render(result, "terminal").partition("\n\n")[2]
    for report in below_the_answer, render(result, "csv"), export(result, "junit")[0]:
        assert report.count("as scripted") == 1


@pytest.mark.parametrize("labels", [("alone",), ("old", "new")])
def test_a_mismatch_with_eager_shows_in_an_arm_with_no_baseline(labels):
    result = scripted({"a": [100] * len(labels)}, labels)
    result["cases"][0]["measurements"][0]["against_eager"] = {"agree": False, "reason": "1 -> 2"}
    assert f"against eager in {labels[0]}: 1 -> 2" in render(result, "terminal")


def test_a_run_has_rows_of_checks_in_csv():
    report = render(scripted({"a": (100, 100)}, outputs={"a": "differs"}), "csv")
    rows = csv.DictReader(io.StringIO(report))
    assert [(row["metric"], row["verdict"], row["outputs_agree"]) for row in rows] == [
        ("time", "same", "false"),
        ("outputs", "differs", "false"),
        ("warnings", "same", ""),
    ]


def test_junit_has_the_evidence():
    root = ElementTree.fromstring(export(examples.check(), "junit")[0])
    failures = {t.get("name"): f.text for t in root.iter("testcase") for f in t.iter("failure")}
    assert failures == {
        "wrong: outputs": "output[3, 7]: 0.4 -> 0.9; 1 of 1,000 elements\n"
        "output.text in call 2: '<b>cat' -> 'dog'",
        "warns: warnings": "FutureWarning in setup: it will go",
        "warns_too: warnings": "FutureWarning in step: it will go",
        "compiled: outputs": None,
    }
    assert (root.get("errors"), root.get("skipped")) == ("1", "2")


@pytest.mark.parametrize("suites", [[], ["quick"]])
@pytest.mark.parametrize("statement", ["-x", "x", "x[0]"])
def test_the_command_of_a_checked_statement_is_accepted(statement, suites):
    result = checked({statement: (1, 1)})
    result["runs"][0]["plan"]["suites"] = suites
    result["definitions"]["d"] = {"kind": "statement", "setup": "", "stmt": statement}
    for each in result["environments"]:
        each["spec"] = "cpu"
    [command] = Commands(result).of(result["cases"][0])
    _, name, *words = shlex.split(command)
    assert (name, words[-1]) == ("check", statement)
    outcome = torchrig(name, "--dry-run", "--runtime", "venv", *words)
    assert outcome.code == 0, outcome.err


def styled(version):
    text = "\x1b[1mbold\x1b[38;5;196m red\x1b[m\x07"
    result = scripted({"\x1b[1mid": (1, "failed"), "b": (1, 1)})
    result["cases"][0]["measurements"][1].update(reason=text, traceback=text)
    result["cases"][0]["warnings"] = result["runs"][0]["warnings"] = [text]
    row_of(result, "\x1b[1mid", "time")["reason"] = text
    warning = {"category": "UserWarning", "text": text, "during": "step"}
    row_of(result, "b", "warnings").update(verdict="new", reason=text, warnings=[warning])
    if version == 1:
        result["format_version"] = 1
        result["comparisons"] = [e for e in result["comparisons"] if e["metric"] == "time"]
    return result


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("format", [*sorted(set(FORMATS) - {"json", "compare"}), "junit"])
def test_styles_vanish_from_messages_and_stay_in_ids(format, version, tmp_path):
    path = saved(styled(version), tmp_path / "result.json")
    command = ("export", path, "--to") if format == "junit" else ("report", path, "--format")
    report = torchrig(*command, format).out
    assert r"bold red\x07" in report.replace("\\\\", "\\")
    assert "[1mid" in report
    assert "[1mbold" not in report


def test_styles_are_neither_written_nor_shown_by_a_run(tmp_path):
    write_result(styled(2), path := tmp_path / "result.json")
    assert "[1mbold" not in path.read_text() + render(styled(2), "terminal")
    assert json.loads(path.read_text()) == read_result(path)


def warned(texts):
    result = checked({f"case{n}": (1, 1) for n in range(len(texts))})
    for n, found in enumerate(texts):
        warnings = [{"category": "FutureWarning", "text": t, "during": "step"} for t in found]
        row_of(result, f"case{n}", "warnings").update(verdict="new", warnings=warnings)
    return result


@pytest.mark.parametrize("format", ["terminal", "markdown"])
def test_one_warning_in_many_cases_is_one_finding(format):
    report = render(warned([[f"it will go, in /tmp/{n}.py"] for n in range(12)]), format)
    report = " ".join(report.split())
    assert "but 12 cases give a new warning." in report
    assert "There is a new warning in 12 cases." in report
    assert report.count("it will go") == 2  # in the answer, and in the list
    assert "and 9 more" in report
    assert "case3" not in report


def test_other_warnings_stay_apart_and_the_commonest_comes_first():
    [answer] = json.loads(render(warned([["rare", "often"], ["often"]]), "json"))["answers"]
    assert answer["sentence"].endswith("but there are 2 new warnings.")
    assert [each["cases"] for each in answer["findings"]] == [["case0", "case1"], ["case0"]]


@pytest.mark.parametrize("format", ["terminal", "markdown", "compare", "html"])
@pytest.mark.parametrize(
    ("compared", "line"),
    [("test", "tests: 2 passed in both arms"), ("exit status", "programs: 2 gave the same exit")],
)
def test_outputs_that_were_not_compared_do_not_agree(format, compared, line):
    result = checked({"a": (1, 1), "b": (1, 1)})
    for case in "ab":
        row_of(result, case)["details"] = {"compared": compared}
    report = render(result, format).lower()
    assert line in report
    assert "outputs: not compared" in report
    assert "all agree" not in report
    assert 'data-outcome="identical"' not in report


def test_tests_are_not_counted_among_the_outputs_that_agree():
    result = checked({"a": (1, 1), "b": (1, 1)})
    row_of(result, "a")["details"] = {"compared": "test"}
    lines = "tests: 1 passed in both arms\n  outputs: all agree (1 identical, 0 close)"
    assert lines in render(result, "terminal")
