"""Results of check, alone and with timed ones: merged, re-analysed, exported and edited."""

import pytest

from report.examples import check
from results.scripted import checked, refusal, reported, row_of, saved, scripted
from rig import call as torchrig
from torchrig.errors import InputError
from torchrig.report.formats import FORMATS, render
from torchrig.results.files import as_result
from torchrig.results.foreign.formats import WRITERS, export
from torchrig.results.gates import tripped
from torchrig.results.merging import merge
from torchrig.results.trend import trends


def timed(**options):
    return scripted({"wrong": (100, 200)}, **{"run": "timed", "day": 2} | options)


@pytest.mark.parametrize("order", [1, -1])
def test_a_check_is_compared_with_no_other_run(order, tmp_path):
    parts = [check(), timed(), checked({"wrong": (1, 1)}, run="again", day=3)][::order]
    result = reported(*(saved(each, tmp_path / f"{n}.json") for n, each in enumerate(parts)))
    assert len(result["comparisons"]) == sum(len(each["comparisons"]) for each in parts)
    assert all(render(result, format) for format in FORMATS)
    assert "compared only within a run" in render(result, "terminal")
    [row] = (each for each in result["comparisons"] if each.get("closer"))
    assert row["closer"] == row["baseline"]
    assert row["reason"].endswith(f"float64 agrees with {row['baseline']}")


def test_timed_runs_around_a_check_keep_their_ratios_and_trend():
    runs = [scripted({"a": [100 * day]}, ("cpu",), run=str(day), day=day) for day in (1, 2, 3)]
    result = merge([checked({"a": (1, 1)}, torch=("2.1.0", "2.2.0")), *runs])
    ratios = [each["ratio"] for each in result["comparisons"] if not each["paired"]]
    assert ratios == pytest.approx([2, 3], rel=1e-4)
    assert [(each.axis, len(each.points)) for each in trends(result)] == [("date", 3)]


def test_the_shards_of_a_check_join(tmp_path):
    for n in (1, 2):
        saved(checked({f"op{n}": (1, 1)}, run=str(n), shard=(n, 2)), tmp_path / f"{n}.json")
    outcome = torchrig("report", tmp_path, "--fail-on", "any")
    assert outcome.code == 0, outcome.err
    assert "all agree (2 identical" in outcome.out
    assert "within a run" not in outcome.out
    assert torchrig("report", tmp_path / "1.json", "--fail-on", "any").code == 1


def test_another_baseline_claims_only_what_follows(tmp_path):
    cases = dict.fromkeys(("equal", "one", "both"), (1, 1, 1))
    verdicts = {("one", "c"): "differs", "both": "differs"}
    path = saved(checked(cases, "a", "b", "c", outputs=verdicts), tmp_path / "r.json")
    result = reported(path, "--baseline", "b")
    rows = [each for each in result["comparisons"] if each["candidate"] == "c"]
    assert [each["verdict"] for each in rows] == ["identical", "differs", "unchecked"]
    assert "warnings: not compared in 3 cases" in render(result, "terminal")


def test_a_margin_leaves_a_check_alone(tmp_path):
    path = saved(check(), tmp_path / "check.json")
    assert "has no rounds" in refusal("report", path, "--margin", "10%")
    mixed = reported(path, saved(timed(), tmp_path / "timed.json"), "--margin", "10%")
    assert row_of(mixed, "wrong") == row_of(check(), "wrong")


@pytest.mark.parametrize("name", WRITERS)
def test_a_format_of_figures_says_that_it_has_no_place_for_checks(name):
    with pytest.raises(InputError, match=r"nothing to export.*no place for outputs"):
        export(check(), name)
    text, [note] = export(merge([check(), timed()]), name)
    assert "A check has no figures" in note
    assert "wrong" in text
    assert "broken" not in text
    [note] = export(timed(outputs={"wrong": "differs"}), name)[1]
    assert "mismatch in 1 of the cases" in note


@pytest.mark.parametrize("name", ["outputs", "warnings"])
def test_an_imported_metric_with_a_checks_name_is_a_figure(name, tmp_path):
    paths = [saved({"a": {name: {"value": n}}}, tmp_path / f"{n}.json") for n in (2, 6)]
    result = reported(*paths, "--better", "lower")
    assert [(each["metric"], each["ratio"]) for each in result["comparisons"]] == [(name, 3)]
    report = render(result, "terminal")
    assert "3.00×" in report
    assert "identical" not in report


def holders(result):
    case = result["cases"][0]
    return [result["runs"][0], result["environments"][0], case, case["measurements"][0]]


@pytest.mark.parametrize("flags", [(), ("--margin", "9%"), ("--baseline", "new")])
def test_details_stay(flags, tmp_path):
    result = timed()
    details = {"reason": "\x1b[1m", "curve": [1.0, 2]}
    for each in (*holders(result), *result["comparisons"]):
        each["details"] = details
    paths = [saved(result, tmp_path / "a.json")]
    assert reported(*paths) == result
    other = timed(run="other", day=3)
    other["cases"][0]["details"] = {"more": 1}
    made = reported(*paths, *flags or [saved(other, tmp_path / "b.json")])
    rows = [] if "--baseline" in flags else made["comparisons"][:3]
    assert all(each["details"].items() >= details.items() for each in (*holders(made), *rows))
    assert flags or made["cases"][0]["details"]["more"] == 1


DIFFERENCE = {"call": 1, "path": "output", "baseline": "1", "candidate": "2"}


@pytest.mark.parametrize(
    ("case", "metric", "change", "cause"),
    [
        ("unchecked", "outputs", {"reason": " "}, "needs a reason"),
        ("unchecked", "outputs", {"outputs": {"agree": True}}, "contradicts its 'outputs'"),
        ("differs", "outputs", {"reason": None}, "needs a reason"),
        ("differs", "outputs", {"verdict": "close"}, "contradicts its 'outputs'"),
        ("differs", "outputs", {"differences": [DIFFERENCE | {"elements": 3, "of": 2}]}, "more"),
        ("differs", "time", {"outputs": {"agree": True}}, "contradicts the comparison"),
        ("close", "time", {"outputs": {"agree": False}}, "contradicts the comparison"),
        ("close", "outputs", {"differences": [DIFFERENCE]}, "can't have differences"),
        ("close", "outputs", {"closer": "old"}, "can't have closer"),
        ("close", "time", {"notes": ["x"]}, "can't have notes"),
        ("close", "warnings", {"verdict": "new"}, "needs its warnings"),
        ("differs", "outputs", None, "no comparison of outputs"),
    ],
)
def test_a_result_cannot_contradict_itself_about_outputs(case, metric, change, cause):
    result = scripted({case: (100, 100)}, outputs={case: case})
    if change:
        row_of(result, case, metric).update(change)
    else:
        result["comparisons"].remove(row_of(result, case, metric))
    with pytest.raises(InputError, match=cause):
        as_result([result])


def test_the_gate_any_asks_no_time_of_a_check_beside_a_timed_run():
    result = merge([checked({"a": (1, 1)}), scripted({"b": (100, 100)}, run="timed", peak=1)])
    assert tripped(result, {"any"}) == []
    assert tripped(result, {"any", "slower"}) == ["a (new): it was not timed"]
