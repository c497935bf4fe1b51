from dataclasses import replace

import pytest

from torchrig.cli.clusters import cluster
from torchrig.errors import InputError
from torchrig.plan.estimate import case_seconds
from torchrig.plan.planning import Settings, make_plan
from torchrig.plan.selection import Selection
from torchrig.plan.shards import divide
from torchrig.plan.suites import load_suite


def plan_of(seed=1, **settings):
    suites = [load_suite("operators"), load_suite("models")]
    return make_plan(suites, Selection(), ["a", "b"], Settings(seed, **settings))


def ids(shards):
    return [sorted(case.id for case in shard.cases) for shard in shards]


@pytest.mark.parametrize("count", [1, 3, 16])
def test_each_case_is_in_one_shard_and_the_loads_are_even(count):
    plan = plan_of()
    shards = divide(plan, count)
    assert sorted(name for each in ids(shards) for name in each) == ids([plan])[0]
    assert {(shard.arms == plan.arms, shard.rule) for shard in shards} == {(True, plan.rule)}
    loads = [sum(case_seconds(plan, case) for case in shard.cases) for shard in shards]
    assert max(loads) < 1.05 * min(loads)


def test_the_seed_and_the_order_change_no_shard_but_the_rule_changes_the_hash():
    first, other = plan_of(), plan_of(seed=2)
    ours, theirs = divide(first, 5), divide(replace(other, cases=other.cases[::-1]), 5)
    assert ids(ours) == ids(theirs)
    assert [each.shard for each in ours] == [each.shard for each in theirs]
    assert divide(plan_of(margin=0.1), 5)[0].shard != ours[0].shard


def test_the_value_of_slurm():
    read = cluster("Partition=a,b, shards=8,time=1.5h,cpus_per_task=4")
    options = {"partition": "a,b", "time": 90, "cpus-per-task": "4", "exclusive": True}
    assert (read.shards, read.retries, read.sbatch) == (8, 2, options)
    assert cluster("time=1-02:00:00,exclusive=False").sbatch == {"time": "1-02:00:00"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("partion=a", "The nearest is 'partition'"),
        ("shards=0", "whole number from 1"),
        ("time=90", "needs a unit"),
        ("qos=a,qos=b", "twice"),
        ("partition=a\nrm x", "printable"),
    ],
)
def test_a_bad_value_of_slurm(text, cause):
    with pytest.raises(InputError, match=cause):
        cluster(text)
