"""Which arms are neighbouring releases, and how they compare."""

import pytest

from results.scripted import checked, scripted
from torchrig.results.merging import merge
from torchrig.results.releases import lacking_comparisons, neighbours

A, B, C = "2.9.1", "2.10.0", "2.11.0"


def run(times, releases, name="run"):
    return scripted({"a": times}, releases, torch=releases, run=name)


def lacking(result, metric="time"):
    rows = lacking_comparisons(result, neighbours(result))
    return [
        (each["baseline"], each["candidate"], each["verdict"], each["ratio"])
        for each in rows
        if each["metric"] == metric
    ]


def test_releases_follow_their_versions_and_not_the_order_of_the_arms():
    result = run((100, 300, 200), (A, C, B))
    assert neighbours(result) == [(A, B), (B, C)]
    assert lacking(result) == [(B, C, "slower", pytest.approx(1.5, rel=1e-3))]


def test_a_baseline_that_is_the_newest_is_compared_the_other_way_round():
    assert [each[:3] for each in lacking(run((300, 100, 100), (C, A, B)))] == [
        (A, B, "same"),
        (B, C, "slower"),
    ]


def test_separate_runs_get_no_verdict():
    result = merge([run([time], [name], name) for time, name in ((100, A), (200, B), (100, C))])
    assert lacking(result) == [(B, C, "unpaired", pytest.approx(0.5, rel=1e-3))]


def test_a_chain_of_runs_uses_the_pairs_that_were_measured():
    result = merge([run((100, 200), (A, B), "1"), run((400, 400), (B, C), "2")])
    assert [new for _, new in neighbours(result)] == [B, C]
    assert lacking(result) == []


@pytest.mark.parametrize(
    ("second", "third", "verdict"),
    [("identical", "differs", "differs"), ("differs", "differs", "unchecked")],
)
def test_outputs_are_inferred_only_as_far_as_they_can_be(second, third, verdict):
    outputs = {("a", B): second, ("a", C): third}
    result = checked({"a": (1, 1, 1)}, A, B, C, torch=(A, B, C), outputs=outputs)
    assert lacking(result, "outputs") == [(B, C, verdict, None)]


def test_two_releases_or_other_devices_make_no_steps():
    assert neighbours(scripted({"a": (1, 1, 1)}, "xyz", torch=(A, B, B))) == []
    result = run((1, 1, 1), (A, B, C))
    result["environments"][2]["target"] = "cuda"
    assert neighbours(result) == []
