"""The scheduler's order of events, against scripted workers and an injected clock."""

from itertools import groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from measure.scripted_workers import NO_GRAPHS, ScriptedPool, run
from torchrig import protocol
from torchrig.environments.workers import WorkerLost
from torchrig.plan.planning import FixedTiming


def blocks(pool, number, case):
    return [label for *key, label in pool.log if key == [number, case, "block"]]


def test_arms_take_turns_in_shuffled_order_and_cases_move_between_rounds(tmp_path):
    pool = ScriptedPool({"a": 1000, "b": 1000})
    run_state, state = run(tmp_path, pool)
    assert state == "complete"
    assert {record.done for record in run_state.cases.values()} == {8}
    order = blocks(pool, 1, "x")
    assert set(zip(order[::2], order[1::2], strict=True)) == {("a", "b"), ("b", "a")}
    visits = [key for key, _ in groupby(pool.log, key=lambda event: event[:2])]
    assert len(visits) == 8 * 6
    assert len({tuple(case for n, case in visits if n == number) for number in range(1, 9)}) > 4


def test_the_seed_fixes_every_order(tmp_path):
    pools = [ScriptedPool({"a": 1000, "b": 1000}) for _ in range(3)]
    for index, (pool, seed) in enumerate(zip(pools, (1, 1, 2), strict=True)):
        run(tmp_path / str(index), pool, seed=seed)
    assert pools[0].log == pools[1].log != pools[2].log


@pytest.mark.parametrize(
    ("step_ns", "steps", "count"),
    [
        ((800, 1250), [1000, 1000], 20),
        ((1000, 100_000), [1000, 10], 20),
        ((10**9, 10**9), [1, 1], 3),
    ],
)
def test_blocks_are_sized_by_the_step(tmp_path, step_ns, steps, count):
    run_state, _ = run(tmp_path, ScriptedPool(dict(zip("ab", step_ns, strict=True))), rounds=1)
    rounds = [arm.rounds[0] for arm in run_state.cases["x"].arms.values()]
    assert [each["steps"] for each in rounds] == steps
    assert [len(each["blocks_ns"]) for each in rounds] == [count, count]


@pytest.mark.parametrize(("other_ns", "longest"), [(90_000, 7), (10**7, 56), (10**9, 56)])
def test_an_arm_that_has_waited_long_gets_a_longer_lead_in(tmp_path, other_ns, longest):
    lead_ins = set()

    def note(pool, worker, request):
        if worker.label == "a" and isinstance(request, protocol.Block):
            lead_ins.add(request.lead_in)

    run(tmp_path, ScriptedPool({"a": 90_000, "b": other_ns}, note), rounds=1)
    assert (min(lead_ins), max(lead_ins)) == (7, longest)


def test_a_call_that_makes_many_steps_is_recorded_in_steps(tmp_path):
    pool = ScriptedPool({"a": 1000, "b": 1000})
    pool.repeats["b"] = 400
    a, b = run(tmp_path, pool)[0].cases["x"].arms.values()
    assert {each["steps"] for each in b.rounds} == {2 * 400}
    assert a.step_ns == b.step_ns == 1000


def test_single_steps_are_timed_one_by_one(tmp_path):
    run_state, _ = run(tmp_path, ScriptedPool({"a": 1000, "b": 9}), rounds=1, single_steps=50)
    rounds = [arm.rounds[0] for arm in run_state.cases["x"].arms.values()]
    assert [(each["steps"], len(each["blocks_ns"])) for each in rounds] == [(1, 50)] * 2


def test_an_exclusive_device_is_released_before_the_next_arm_opens(tmp_path):
    pool = ScriptedPool({"a": 1000, "b": 1000})
    pool.probes = {label: probe | {"exclusive": True} for label, probe in pool.probes.items()}
    run(tmp_path, pool, rounds=1)
    events = [operation for _, case, operation, _ in pool.log if case == "x"]
    assert [key for key, _ in groupby(events)] == [
        "open",
        "block",
        "sample",
        "release",
        "close",
    ] * 2


def events(pool, operation):
    """The rounds in which that happened to one case and arm."""
    return [number for number, *rest in pool.log if rest == ["x", operation, "a"]]


def test_memory_is_read_after_the_blocks_and_a_slight_case_only_once(tmp_path):
    slight, large = (ScriptedPool({"a": 1000, "b": 1000}) for _ in range(2))
    slight.samples = lambda _: {"peak_host_memory": 2**20}
    large.samples = lambda _: {"peak_host_memory": 2**30}
    run(tmp_path / "slight", slight)
    run(tmp_path / "large", large)
    assert (events(slight, "sample"), events(large, "sample")) == ([1], list(range(1, 9)))
    order = [operation for *key, operation, _ in large.log if key == [2, "x"]]
    assert [key for key, _ in groupby(order)] == ["open", "block", "sample", "close"]


def test_undecided_memory_keeps_a_case_in_the_run(tmp_path):
    pool = ScriptedPool({"a": 1000, "b": 1000})
    pool.samples = lambda w: {"peak_host_memory": 2**30 * (1 + (w.label == "ab"[w.number % 2]))}
    assert run(tmp_path, pool)[0].cases["x"].done == 20


@pytest.mark.parametrize("distortion", [{"allocator": "fixed"}, {"loaded": ["torchvision"]}])
def test_memory_is_read_in_another_child_if_the_timed_one_would_distort_it(tmp_path, distortion):
    openings = []

    def fault(pool, worker, request):
        if isinstance(request, protocol.Open) and request.build["case"] == "x":
            openings.append((request.allocator, request.build["imports"]))

    pool = ScriptedPool({"a": 1000}, fault)
    pool.conditions = distortion
    run(tmp_path, pool, rounds=1)
    order = [operation for _, case, operation, _ in pool.log if case == "x"]
    assert " ".join(key for key, _ in groupby(order)) == "open block close open sample close"
    assert openings[1] == ("stock", distortion.get("loaded", []))


def test_the_least_time_is_reached_even_if_steps_get_faster(tmp_path):
    def fault(pool, worker, request):
        fast = {"status": "ok", "ns": 10**5, "page_faults": 0, "readings": []}
        return fast | {"graphs": NO_GRAPHS} if isinstance(request, protocol.Block) else None

    pool = ScriptedPool({"a": 1000, "b": 1000}, fault)
    run_state, _ = run(tmp_path, pool, rounds=1, fixed_timing=FixedTiming(least_seconds=0.03))
    assert [sum(arm.rounds[0]["blocks_ns"]) for arm in run_state.cases["x"].arms.values()] == [
        3e7
    ] * 2


def test_one_arm_gets_three_rounds(tmp_path):
    assert len(run(tmp_path, ScriptedPool({"a": 1000}))[0].cases["x"].arms["a"].rounds) == 3


def test_a_failed_arm_leaves_and_the_others_go_on(tmp_path):
    def fault(pool, worker, request):
        if (worker.label, worker.number, type(request)) == ("b", 2, protocol.Block):
            return {"status": "crashed", "reason": "boom"}
        return None

    run_state, _ = run(tmp_path, ScriptedPool(dict.fromkeys("abc", 1000), fault))
    arms = run_state.cases["x"].arms
    assert [len(arm.rounds) for arm in arms.values()] == [8, 1, 8]
    assert arms["b"].failure["reason"] == "boom"


def test_arms_that_dont_fit_together_take_turns_by_round(tmp_path):
    def fault(pool, worker, request):
        if isinstance(request, protocol.Open) and len(pool.resident) > 1:
            return {"status": "out_of_memory", "reason": "full"}
        return None

    pool = ScriptedPool({"a": 1000, "b": 2000}, fault)
    record = run(tmp_path, pool)[0].cases["x"]
    assert (record.turns, record.arms["b"].settled) == ("round", True)
    assert len(list(groupby(blocks(pool, 2, "x")))) == 2


def test_the_budget_ends_a_run_and_resuming_repeats_nothing(tmp_path):
    first, second, whole = (ScriptedPool({"a": 1000, "b": 1000}) for _ in range(3))
    assert run(tmp_path, first, budget=25)[1] == "out_of_budget"
    with (tmp_path / "journal").open("ab") as journal:
        journal.write(b'{"entry":{"case":"x","rou')
    resumed, state = run(tmp_path, second, resume=True, budget=1000)
    assert state == "complete"
    assert resumed.cases == run(tmp_path / "whole", whole, budget=1000)[0].cases
    assert len(first.log) + len(second.log) == len(whole.log)
    assert run(tmp_path, first, resume=True, budget=1000)[0].cases == resumed.cases


@given(st.data())
@settings(max_examples=25)
def test_a_journal_cut_at_any_byte_resumes_to_the_same_end(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("cut")
    whole, _ = run(folder, ScriptedPool({"a": 1000, "b": 1100}), rounds=3)
    written = (folder / "journal").read_bytes()
    kept = written[: data.draw(st.integers(written.index(b"\n") + 1, len(written)))]
    (folder / "journal").write_bytes(kept)
    pool = ScriptedPool({"a": 1000, "b": 1100})
    assert run(folder, pool, resume=True, rounds=3)[0].cases == whole.cases
    lost = 3 * 6 - kept.rpartition(b"\n")[0].count(b'"entry"')
    assert len({event[:2] for event in pool.log}) == lost


def test_a_lost_worker_is_retried_a_bounded_number_of_times(tmp_path):
    def fault_until(restarts):
        def fault(pool, worker, request):
            if worker.number == 2 and pool.restarts < restarts:
                raise WorkerLost("gone")

        return fault

    assert run(tmp_path / "1", ScriptedPool({"a": 1000}, fault_until(2)))[1] == "complete"
    with pytest.raises(WorkerLost):
        run(tmp_path / "2", ScriptedPool({"a": 1000}, fault_until(3)))
