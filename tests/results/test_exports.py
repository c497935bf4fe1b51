import csv
import io
import json
import subprocess
import sys

import pyperf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from junitparser import JUnitXml

from results.scripted import FOREIGN, figures, refusal, reported, saved, scripted, torchrig
from torchrig.cli.results import EXPORTS
from torchrig.results.foreign.formats import WRITERS, export
from torchrig.results.inputs import read_any

HOSTILE = ["<img src=x onerror=alert(1)>", "=1+1", "'=1", "-2;@x", 'a|"b",c', "\x1b[2J\n\uffff"]


@pytest.fixture
def exported(tmp_path):
    def call(result, format, *flags):
        outcome = torchrig("export", saved(result, tmp_path / "r.json"), "--to", format, *flags)
        assert outcome.code == 0, outcome.err
        return outcome

    return call


def test_the_command_offers_every_format():
    assert set(EXPORTS) == {"junit", *WRITERS}


_NAMES = st.text("ab=+'\",;|<&é[]_ ", min_size=1, max_size=8).map(str.strip).filter(bool)


@pytest.mark.parametrize("format", WRITERS)
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(times=st.dictionaries(_NAMES, st.floats(1, 1e11), min_size=1, max_size=4))
def test_names_and_times_come_back(tmp_path_factory, format, times):
    result = scripted({name: [time] for name, time in times.items()}, ["cpu"])
    path = tmp_path_factory.getbasetemp() / "exported"
    path.write_text(export(result, format)[0], encoding="utf-8")
    assert figures(read_any(path, "back")) == {
        (name, "time"): (pytest.approx(time, rel=1e-3), "ns", "lower")
        for name, time in times.items()
    }


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("source", sorted(FOREIGN.iterdir()), ids=lambda path: path.name)
def test_any_format_converts_to_any_other(tmp_path, source, format):
    assert torchrig("export", source, "--to", format, "-o", tmp_path / "out").code == 0
    result = reported(source, tmp_path / "out")
    timed = [key for key in figures(reported(source)) if key[1] == "time"]
    ratios = [c["ratio"] for c in result["comparisons"] if c["metric"] == "time" and c["ratio"]]
    assert ratios == pytest.approx([1] * len(timed))


@pytest.mark.parametrize("format", WRITERS)
def test_a_failure_is_kept_or_named(tmp_path, exported, format):
    statuses = ["failed", "crashed", "timeout", "out_of_memory", "unsupported", "missing"]
    result = scripted({"fine": [100]} | {status: [status] for status in statuses}, ["cpu"])
    outcome = exported(result, format, "-o", tmp_path / "out")
    failures = {k: v for k, v in figures(reported(tmp_path / "out")).items() if isinstance(v, str)}
    if WRITERS[format].failures:
        assert failures == {status: status for status in statuses}
    else:
        assert failures == {}
        assert "Left out: 6, such as failed" in outcome.err


def test_pyperf_itself_reads_and_compares_two_arms(tmp_path, exported):
    result = scripted({name: [1000, 2000] for name in ["add[n=1]", *HOSTILE]})
    paths = [tmp_path / "old.json", tmp_path / "new.json.gz"]
    for arm, path in zip(("old", "new"), paths, strict=True):
        exported(result, "pyperf", "--arm", arm, "-o", path)
    benchmark = pyperf.BenchmarkSuite.load(str(paths[1])).get_benchmark("add[n=1]")
    assert (benchmark.mean(), benchmark.get_nrun()) == (pytest.approx(2e-6, rel=1e-4), 8)
    shown = subprocess.check_output([sys.executable, "-m", "pyperf", "compare_to", *paths])
    assert b"2.00x slower" in shown
    assert b"\x1b" not in shown


def test_several_arms_are_told_apart_by_name(exported):
    names = json.loads(exported(scripted({"a": [1, 2]}), "bencher").out)
    assert list(names) == ["a (old)", "a (new)"]


def test_the_actions_file_has_one_direction(exported):
    def names(*flags):
        outcome = exported(reported(FOREIGN / "action.json"), "github-action-benchmark", *flags)
        assert "Left out" in outcome.err
        return [each["name"] for each in json.loads(outcome.out)]

    assert names() == ["parse", "heap"]
    assert names("--better", "higher") == ["serve"]


def test_nothing_to_export_is_refused(tmp_path):
    path = saved(scripted({"a": ["failed"]}, ["cpu"]), tmp_path / "r.json")
    assert "nothing to export" in refusal("export", path, "--to", "pyperf")
    assert "No arm is labelled 'x'" in refusal("export", path, "--to", "junit", "--arm", "x")


def test_a_junit_reader_sees_each_outcome(exported):
    result = scripted(
        {
            "odd": [100, 100],
            "same": [100, 100],
            "fast": [100, 50],
            "slow": [100, 200],
            "edge": [100, 104.9],
            "broken": [100, "crashed"],
            "dropped": [100, "unsupported"],
            "never": ["unsupported", "unsupported"],
        },
        outputs={"odd": "differs", "same": "unchecked"},
    )
    [suite] = JUnitXml.fromstring(exported(result, "junit").out.encode())
    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == (18, 2, 2, 3)
    assert {case.name: [type(each).__name__ for each in case.result] for case in suite} == {
        **{f"{case}: outputs": [] for case in ("fast", "slow", "edge")},
        **{f"{case}: warnings": [] for case in ("odd", "same", "fast", "slow", "edge")},
        "odd: outputs": ["Failure"],
        "same: outputs": ["Skipped"],
        "odd": [],
        "same": [],
        "fast": [],
        "slow": ["Failure"],
        "edge": ["Skipped"],
        "broken": ["Error"],
        "dropped": ["Error"],
        "never": ["Skipped"],
    }


def test_text_stays_text(exported):
    result = scripted({name: [100] for name in HOSTILE}, ["cpu"])
    spelt = "\\x1b[2J\\n\\uffff"
    [suite] = JUnitXml.fromstring(exported(result, "junit").out.encode())
    assert [case.name for case in suite] == [*HOSTILE[:-1], spelt]
    rows = csv.DictReader(io.StringIO(exported(result, "operator-benchmark-csv").out))
    expected = [HOSTILE[0], "'=1+1", "''=1", "'-2;@x", 'a|"b",c', spelt]
    assert [(row["Case Name"], row["Benchmarking Module Name"]) for row in rows] == [
        (name, name) for name in expected
    ]
