import copy
import math
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_ind

from results.scripted import scripted
from rig import compared
from torchrig.errors import InputError
from torchrig.report.formats import FORMATS, render
from torchrig.results.baseline import rebased
from torchrig.results.files import as_result
from torchrig.results.merging import merge
from torchrig.results.parts import split
from torchrig.stats.unpaired import unpaired_spread


def merged(*results):
    return as_result([merge(results)])


def unpaired(result):
    return {each["case"]: each for each in result["comparisons"] if not each["paired"]}


def alone(cases, **more):
    return scripted({case: [script] for case, script in cases.items()}, ["cpu"], **more)


def test_different_runs_get_a_ratio_and_an_interval_but_no_verdict():
    [found] = merged(alone({"a": 100}), alone({"a": 200}, run="later", day=2))["comparisons"]
    assert (found["baseline"], found["candidate"]) == ("cpu", "cpu (2026-01-02)")
    assert (found["verdict"], found["paired"], found["status"]) == ("unpaired", False, "ok")
    assert found["ratio"] == pytest.approx(2, rel=1e-4)
    assert 1.99 < found["low"] < found["ratio"] < found["high"] < 2.01


def test_the_unpaired_interval_is_welchs():
    old, new = [10, 11, 12.5, 9], [14, 19, 13, 22, 17, 15]
    logs = [[math.log(value) for value in side] for side in (old, new)]
    low, high = ttest_ind(*logs, equal_var=False).confidence_interval()
    assert unpaired_spread(old, new) == pytest.approx(math.exp((high - low) / 2))
    assert unpaired_spread([10], new) is None


def test_what_cannot_be_compared_is_shown_without_a_ratio():
    old = alone({"changed": 100, "clock": 100, "gone": 100, "broken": 100})
    new = alone({"changed": 100, "clock": 100, "added": 100, "broken": "crashed"}, run="later")
    new["definitions"]["e"] = {}
    new["cases"][0]["measurements"][0]["definition"] = "e"
    new["cases"][1]["measurements"][0]["timing"] = "events"
    found = unpaired(merged(old, new))
    assert {case: (each["status"], each["reason"]) for case, each in found.items()} == {
        "changed": ("missing", "the case's definition changed"),
        "clock": ("missing", "the clocks differ: wall and events"),
        "broken": ("crashed", "as scripted"),
    }
    assert {(each["ratio"], each["verdict"]) for each in found.values()} == {(None, None)}


def test_equal_labels_share_an_environment_only_if_it_is_the_same():
    runs = [alone({"a": 1}, run=str(n), torch=[v]) for n, v in enumerate(["2.1", "2.2", "2.1"])]
    assert [(arm["label"], arm["environment"]) for arm in merged(*runs)["arms"]] == [
        ("cpu", "cpu"),
        ("cpu (2.2)", "cpu (2.2)"),
        ("cpu (2)", "cpu"),
    ]


def test_an_edited_copy_is_another_run_although_it_kept_the_id():
    old, new = alone({"a": 100}), alone({"a": 300})
    result = merged(old, new)
    assert unpaired(result)["a"]["ratio"] == pytest.approx(3, rel=1e-4)
    assert merged(result, new) == result


def test_hosts_that_share_an_id_keep_their_own_hardware():
    old, new = alone({"a": 1}), alone({"a": 1}, run="later")
    new["hosts"][0]["hardware"] = {"cpu": "another"}
    result = merged(old, new)
    hardware = {host["id"]: host["hardware"]["cpu"] for host in result["hosts"]}
    found = [hardware[each["host"]] for each in result["cases"][0]["measurements"]]
    assert found == ["host's CPU", "another"]


def across(run):
    labels = ["a eager", "a compile", "b eager", "b compile"]
    result = scripted({"x": [100, 50, 200, 100]}, labels, run=run, torch=["1", "1", "2", "2"])
    second = scripted({"x": [200, 100]}, labels[2:], run=run)
    for arm, baseline in zip(result["arms"], [None, "a eager", None, "b eager"], strict=True):
        arm |= {"baseline": baseline, "params": {"mode": arm["label"][2:]}}
    result["comparisons"][1:] = second["comparisons"]
    return as_result([result])


def test_each_baseline_of_an_across_run_meets_its_own_environment():
    baselines = {arm["label"]: arm["baseline"] for arm in merged(across("1"), across("2"))["arms"]}
    assert baselines["b eager"] is None
    assert baselines["a eager (2)"] == "a eager"
    assert baselines["b eager (2)"] == "b eager"
    assert baselines["b compile (2)"] == "b eager (2)"


def shard(index, count=3, **more):
    more = {"run": f"shard{index}", "host": f"node{index}"} | more
    return scripted({f"case{index}": [100, 150]}, shard=(index, count), **more)


@pytest.mark.parametrize("order", list(permutations([1, 2, 3])))
def test_shards_join_in_the_same_arms_in_any_order_and_in_steps(order):
    first, second, third = map(shard, order)
    partial = merged(first, second)
    assert partial["runs"][0]["warnings"] == [
        f"Shards are missing: {order[2]} of 3. Their cases are not here."
    ]
    result = merged(partial, third, first)
    assert [(arm["label"], arm["run"]) for arm in result["arms"]] == [
        ("old", "shard1"),
        ("new", "shard1"),
    ]
    assert [each["verdict"] for each in compared(result)] == ["slower"] * 3
    assert [run["warnings"] for run in result["runs"]] == [[], [], []]
    hosts = {case["id"]: case["measurements"][1]["host"] for case in result["cases"]}
    assert hosts == {f"case{n}": f"node{n}" for n in order}


def test_a_late_shard_finds_arms_that_a_merge_renamed():
    other = scripted({"case1": [10, 10], "case2": [10, 10]})
    result = merged(merged(other, shard(1, 2)), shard(2, 2))
    assert result == merged(other, shard(1, 2), shard(2, 2))
    assert [each["status"] for each in unpaired(result).values()] == ["ok", "ok"]


def test_two_runs_of_one_shard_are_refused():
    with pytest.raises(InputError, match="both shard 1"):
        merge([shard(1), shard(1, run="retry")])


def test_a_shard_with_other_packages_is_named():
    warnings = merged(shard(1, 2), shard(2, 2, torch=["2.0.0", "2.1.0"]))["runs"][1]["warnings"]
    assert warnings == ["Shard 2 ran new with other packages than those shown."]


def test_another_baseline_in_the_same_run_is_paired_and_labelled_a_new_analysis():
    result = scripted({"x": [100, 200, 202]}, ["a", "b", "c"], outputs={("x", "c"): "differs"})
    result = as_result([rebased(result, "b")])
    found = [(c["candidate"], c["verdict"], c["outputs"]["agree"]) for c in compared(result)]
    assert found == [("a", "faster", True), ("c", "same", False)]
    assert [each["verdict"] for each in compared(result, "outputs")] == ["identical", "differs"]
    assert result["comparisons"][0]["ratio"] == pytest.approx(0.5, rel=1e-4)
    assert result["runs"][0]["analysis"]["original_margin"] == 0.05


_NAMES = st.sampled_from(["cpu", "cpu (2)", "cuda", "2.1"])
_SCRIPTS = st.one_of(st.integers(1, 10**6), st.sampled_from(["failed", "unsupported"]))


@st.composite
def results(draw):
    labels = draw(st.lists(_NAMES, min_size=1, max_size=3, unique=True))
    sized = {"min_size": len(labels), "max_size": len(labels)}
    return scripted(
        draw(st.dictionaries(st.sampled_from("abc"), st.lists(_SCRIPTS, **sized), min_size=1)),
        labels,
        run=draw(st.sampled_from(["r", "s", "r (2)"])),
        day=draw(st.integers(1, 3)),
        torch=draw(st.lists(st.sampled_from(["2.1", "2.2", "2.10"]), **sized)),
        definition=draw(st.sampled_from("dde")),
        rounds=draw(st.sampled_from([1, 8])),
    )


def paired(*results):
    return [
        {**each, "baseline": None, "candidate": None}
        for result in results
        for each in result["comparisons"]
        if each["paired"]
    ]


def roots(result):
    return [arm["label"] for arm in result["arms"] if arm["baseline"] is None]


def first_with_their_cases(result):
    """The baseline of each run that shares no case with an earlier one."""
    found, seen = [], set()
    for part in split(result):
        cases = {case["id"] for case in part["cases"]}
        found += roots(part) * seen.isdisjoint(cases)
        seen |= cases
    return found


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(results(), min_size=1, max_size=4))
def test_laws_of_merging(inputs):
    before = copy.deepcopy(inputs)
    result = merged(*inputs)
    assert merged(inputs[0]) == merged(inputs[0], inputs[0]) == inputs[0]
    assert merged(result, result) == merged(result, *inputs) == result
    assert merged(merged(*inputs[:2]), *inputs[2:]) == result
    assert all(each in paired(result) for each in paired(*inputs))
    assert all(each in paired(*inputs) for each in paired(result))
    assert roots(result) == first_with_their_cases(result)
    assert inputs == before


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(st.lists(results(), min_size=1, max_size=3), st.data())
def test_any_arm_of_any_merge_can_be_the_baseline(inputs, data):
    result = merged(*inputs)
    labels = [arm["label"] for arm in result["arms"]]
    label = data.draw(st.sampled_from(labels))
    result = as_result([rebased(result, label)])
    assert roots(result) == first_with_their_cases(result)
    assert roots(result)[0] == label
    assert sorted(arm["label"] for arm in result["arms"]) == sorted(labels)
    assert all(render(result, format) for format in FORMATS if format != "html")
