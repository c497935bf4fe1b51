"""Turns that the arms pass to each other: their lead-ins and their number."""

from collections import Counter
from random import Random

import pytest

from measure.scripted_workers import NO_GRAPHS, ScriptedPool, result_of, run
from rig import compared, suite
from torchrig import protocol
from torchrig.plan.planning import FixedTiming
from torchrig.plan.suites import load_suite
from torchrig.results.files import read_result

STEP = 50_000


def pool_of(arms="ab", fault=lambda *_: None, step_ns=STEP):
    return ScriptedPool(dict.fromkeys(arms, step_ns), fault, pipes=True)


def operations(pool):
    return {operation for *_, operation, _ in pool.log}


def turns(run_state, case="x"):
    return [len(each["blocks_ns"]) for each in run_state.cases[case].arms["b"].rounds]


@pytest.mark.parametrize("slow_calls", [1, 2, 5, 15])
def test_the_lead_in_lasts_until_the_step_has_regained_its_speed(tmp_path, slow_calls):
    pool = pool_of()
    pool.block = lambda _, before, calls: sum(
        STEP * (2 if call < slow_calls else 1) for call in range(before, before + calls)
    )
    for arm in run(tmp_path, pool)[0].cases["x"].arms.values():
        assert slow_calls <= arm.lead_in <= 1.5 * slow_calls
        assert {ns / each["steps"] for each in arm.rounds for ns in each["blocks_ns"]} == {STEP}
    assert "block" not in operations(pool)


def test_equal_arms_get_equal_lead_ins_even_if_their_first_round_took_them_for_unlike(tmp_path):
    lead_ins = set()

    def misjudge(pool, worker, request):
        is_first = isinstance(request, protocol.Open) and request.inspect
        pool.conditions = {"step_ns": 20 * STEP} if is_first and worker.label == "b" else {}
        if isinstance(request, protocol.RunSeries) and worker.number > 1:
            lead_ins.add(request.series["lead_in"])

    pool = pool_of(fault=misjudge)
    pool.block = lambda _, before, calls: STEP * calls * (2 if before < 4 else 1)
    run(tmp_path, pool, sustain=0)
    assert lead_ins == {4}


@pytest.mark.parametrize(("extra", "verdict"), [(0, "same"), (30, "slower")])
def test_short_blocks_dont_hide_a_call_that_is_slow_now_and_then(tmp_path, extra, verdict):
    pool, made = pool_of(), {"a": 0, "b": 0}

    def block(worker, _before, calls):
        begun = made[worker.label]
        made[worker.label] += calls
        slow = (begun + calls) // 30 - begun // 30
        return STEP * (calls + extra * slow * (worker.label == "b"))

    pool.block = block
    result = read_result(result_of(tmp_path, pool, sustain=0))
    assert {each["verdict"] for each in compared(result)} == {verdict}


def test_turns_go_to_the_cases_that_need_them(tmp_path):
    pool, random = pool_of(), Random(0)
    noise, ratio = {"x": 0.1, "y": 0.01, "z": 0.1}, {("z", "b"): 2}

    def block(worker, _before, calls):
        case = pool.resident[worker.key]
        level = STEP * calls * ratio.get((case, worker.label), 1)
        return level * random.lognormvariate(0, noise.get(case, 0))

    pool.block = block
    run_state, _ = run(tmp_path, pool, sustain=0)
    noisy, quiet, plain = (turns(run_state, case)[-1] for case in "xyz")
    assert noisy > 40
    assert quiet == plain == 24, "a doubling is plain to see through the same noise"


def test_a_disturbance_of_a_few_turns_does_not_spoil_a_quiet_cases_round(tmp_path):
    pool, made = pool_of(), Counter()

    def block(worker, _before, calls):
        key = worker.number, pool.resident[worker.key], worker.label
        made[key] += 1
        return STEP * calls * (1.3 if key == (3, "x", "b") and made[key] <= 8 else 1)

    pool.block = block
    result = read_result(result_of(tmp_path, pool, sustain=0))
    assert {(each["ratio"], each["rounds"]) for each in compared(result)} == {(1, 8)}


@pytest.mark.parametrize(
    ("conditions", "step_ns", "settings"),
    [
        ({"solitary": False}, STEP, {}),
        ({"waits": "computing"}, STEP, {}),
        ({}, 10**7, {}),
        ({}, STEP, {"single_steps": 3}),
        ({}, STEP, {"fixed_timing": FixedTiming(calls=7)}),
    ],
)
def test_the_host_passes_the_turn_where_the_arms_cant(tmp_path, conditions, step_ns, settings):
    pool = pool_of(step_ns=step_ns)
    pool.conditions = conditions
    run(tmp_path, pool, rounds=1, **settings)
    assert operations(pool) & {"block", "runseries"} == {"block"}


def test_the_host_finishes_a_series_that_an_arm_has_broken_off(tmp_path):
    def fault(pool, worker, request):
        if worker.number != 2 or not isinstance(request, protocol.RunSeries):
            return None
        if worker.label == "c":
            return {"status": "crashed", "reason": "boom"}
        done = [STEP * request.series["blocks"][0]] * (2 + (worker.label == "a"))
        return {
            "status": "ok",
            "blocks_ns": done,
            "page_faults": 0,
            "own_ns": 1,
            "graphs": NO_GRAPHS,
        }

    arms = run(tmp_path, pool_of("abc", fault))[0].cases["x"].arms
    assert arms["c"].failure["reason"] == "boom"
    assert arms["a"].rounds[1] == arms["b"].rounds[1]
    assert len(arms["a"].rounds[1]["blocks_ns"]) == 24


@pytest.mark.parametrize("also_alone", [False, True])
def test_a_case_that_crashes_a_shared_child_is_tried_again_in_its_own(tmp_path, also_alone):
    openings = []

    def fault(pool, worker, request):
        if (
            worker.label == "b"
            and isinstance(request, protocol.Open)
            and request.allocator == "fixed"
        ):
            openings.append(request.shared)
        if worker.label == "b" and isinstance(request, protocol.RunSeries):
            return (also_alone or openings[-1]) and crash
        return None

    crash = {"status": "crashed", "reason": "boom", "after_others": True}
    built_in = load_suite(str(suite(tmp_path, {"workload": "add"})))
    (record,) = run(tmp_path, pool_of(fault=fault), suite=built_in)[0].cases.values()
    assert openings[:2] == [True, False]
    assert not any(openings[2:])
    assert bool(record.arms["b"].failure) == also_alone
    assert bool(record.alone) != also_alone


@pytest.mark.parametrize(("mebibytes", "children"), [(1, [True]), (5, [True, False])])
def test_only_a_slight_peak_is_taken_from_a_shared_child(tmp_path, mebibytes, children):
    openings = []

    def note(pool, worker, request):
        if worker.label == "a" and isinstance(request, protocol.Open):
            openings.append(request.shared)

    pool = pool_of(fault=note)
    pool.samples = lambda it: {"peak_host_memory": (mebibytes if it.label == "b" else 1) << 20}
    built_in = load_suite(str(suite(tmp_path, {"workload": "add"})))
    (record,) = run(tmp_path, pool, suite=built_in, rounds=1)[0].cases.values()
    assert openings == children
    assert record.arms["b"].samples == {"peak_host_memory": [mebibytes << 20]}
