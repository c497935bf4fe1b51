"""Results of format 1. The exit codes here are those of the first release."""

import csv
import json
from pathlib import Path

import pytest

from results.scripted import FOREIGN, reported, row_of, saved, scripted
from rig import call as torchrig
from torchrig.results.checks import SAMPLED
from torchrig.results.files import as_result
from torchrig.results.merging import merge

OLD_GATES = ("slower", "memory", "mismatch", "undecided", "failed")


def first_format(result):
    rows = [
        each
        for each in result["comparisons"]
        if not each["paired"] or each["metric"] not in ("outputs", "warnings")
    ]
    return result | {"format_version": 1, "comparisons": rows}


def old(cases, **options):
    return first_format(scripted(cases, **{"peak": 2**30} | options))


# Each with the gates that it trips.
SAME = {"a": (100, 100), "b": (100, 100)}
RESULTS = {
    "agreeing": (old(SAME), ()),
    "slower": (old({"a": (100, 200)}), ("slower",)),
    "differing": (old(SAME, outputs={"a": "differs"}), ("mismatch",)),
    "one uncompared": (old(SAME, outputs={"a": "unchecked"}), ()),
    "none compared": (old(SAME, outputs=dict.fromkeys(SAME, "unchecked")), ("mismatch",)),
    "failed": (old(SAME | {"c": (100, "failed")}), OLD_GATES),
    "baseline failed": (old(SAME | {"c": ("failed", 100)}), ("undecided", "failed")),
    "unsupported": (old(SAME | {"c": ("unsupported",) * 2}), ()),
    "merged": (first_format(merge([scripted(SAME), scripted(SAME, run="2", day=2)])), OLD_GATES),
}


@pytest.mark.parametrize("name", RESULTS)
def test_old_gates_are_unchanged_and_new_ones_need_a_record(name, tmp_path):
    result, tripped = RESULTS[name]
    path = saved(result, tmp_path / "result.json")
    codes = {gate: torchrig("report", path, "--fail-on", gate).code for gate in OLD_GATES}
    assert codes == {gate: int(gate in tripped) for gate in OLD_GATES}
    for gate in ("warnings", "any", *["unchecked"] * ("compared" in name)):
        assert torchrig("report", path, "--fail-on", gate).code == 1
    read = reported(path)
    assert first_format(read) == result
    assert as_result([read]) == read


def test_the_verdicts_of_outputs():
    cases = dict.fromkeys(("close", "differs", "unchecked"), (1, 1)) | {"failed": (1, "failed")}
    result = as_result([old(cases, outputs={name: name for name in cases})])
    assert [(row_of(result, c)["verdict"], row_of(result, c).get("sampled")) for c in cases] == [
        ("close", True),
        ("differs", True),
        ("unchecked", None),
        (None, None),
    ]


@pytest.mark.parametrize("format", ["terminal", "markdown", "html", "compare", "junit"])
@pytest.mark.parametrize("arms", [1, 2])
def test_sampling_is_told_once(format, arms, tmp_path):
    result = old({name: [100] * arms for name in "ab"}, labels=("old", "new")[:arms])
    result["cases"][0]["measurements"][0]["against_eager"] = {"agree": True}
    path = saved(reported(saved(result, tmp_path / "1.json")), tmp_path / "2.json")
    command = ("export", path, "--to") if format == "junit" else ("report", path, "--format")
    report = " ".join(torchrig(*command, format).out.split())
    assert report.count(SAMPLED) == 1
    assert "all agree" not in report


def test_an_import_gains_nothing(tmp_path):
    result = reported(FOREIGN / "sweep.json", FOREIGN / "pyperf.json")
    assert reported(saved(first_format(result), tmp_path / "result.json")) == result


def test_the_first_releases_own_file_says_that_it_was_sampled():
    path = Path(__file__).parent / "versions" / "1.json"
    assert json.loads(path.read_text())["format_version"] == 1
    assert "only sampled" in torchrig("report", path).out
    rows = torchrig("report", path, "--format", "csv").out
    assert "true" in {row["sampled"] for row in csv.DictReader(rows.splitlines())}
