"""How a machine is divided, and what the scheduler does with its lanes."""

import math
import threading
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from measure.scripted_workers import DESCRIPTION, QUIET, ScriptedPool, processors, result_of, run
from rig import suite
from torchrig import protocol
from torchrig.commands.early_findings import early_findings
from torchrig.environments.workers import WorkerLost
from torchrig.errors import InputError
from torchrig.measure.lanes import layout_for
from torchrig.plan.planning import FixedTiming, Settings, make_plan
from torchrig.plan.selection import Selection
from torchrig.plan.suites import load_suite, statement_suite
from torchrig.results.files import read_result

TWINS = {"a": 1000, "b": 1000}
GIB = 1 << 30


def layout(arms="ab", other=None, settings=None, **machine):
    plan = make_plan([statement_suite("", ("0",))], Selection(), arms, settings or Settings(0))
    probes = dict.fromkeys(arms, DESCRIPTION | machine)
    probes[arms[-1]] = probes[arms[-1]] | (other or {})
    return layout_for(plan, probes)


def cores(threads=1, **arguments):
    return [lane["cores"] for lane in layout(**arguments).lanes(threads)]


@pytest.mark.parametrize(
    ("machine", "threads", "expected"),
    [
        ({"processors": processors(1, threads=2)}, 1, []),
        ({"processors": processors(2)}, 1, [[0], [1]]),
        ({"processors": processors(2, threads=2)}, 1, [[0], [1]]),
        ({"processors": processors(2)}, 2, []),
        ({"processors": processors(4)}, 2, [[0, 1], [2, 3]]),
        ({"processors": processors(4)}, math.inf, []),
        ({"processors": processors(6)}, 1, [[1], [2], [3], [4], [5]]),
        ({"processors": processors(8, nodes=2)}, 3, [[1, 2, 3], [4, 5, 6]]),
        ({"processors": processors(8, nodes=2)}, 5, []),
        ({"processors": processors(4), "available_memory": 5 * GIB}, 1, [[0], [2]]),
        ({"processors": processors(4), "available_memory": 3 * GIB}, 1, []),
        (
            {"processors": processors(4), "hardware": {"os": "Linux", "cpu_quota": 2.5}},
            1,
            [[0], [2]],
        ),
        ({"processors": processors(4), "hardware": {"os": "Linux", "cpu_quota": 2.5}}, 2, []),
        ({"processors": processors(4), "hardware": {"os": "Darwin"}}, 1, []),
    ],
)
def test_lanes_follow_the_machine(machine, threads, expected):
    assert cores(threads, **machine) == expected


@given(st.integers(1, 32), st.integers(1, 2), st.integers(1, 4), st.integers(1, 9))
def test_no_two_lanes_share_a_core_and_none_spans_two_nodes(per_node, siblings, nodes, threads):
    machine = processors(per_node * nodes, siblings, nodes)
    lanes = [[machine[cpu] for cpu in lane] for lane in cores(threads, processors=machine)]
    used = [each["core"] for lane in lanes for each in lane]
    assert len(set(used)) == len(used) == threads * len(lanes)
    assert len(lanes) <= 16
    assert all(len({each["node"] for each in lane}) == 1 for lane in lanes)


def test_a_large_machine_spreads_its_lanes():
    machine = processors(64, threads=2, nodes=2)
    chosen = [cpu for (cpu,) in cores(processors=machine)]
    assert Counter(machine[cpu]["node"] for cpu in chosen) == {0: 8, 1: 8}
    assert len({cpu // 8 for cpu in chosen}) == 8, "as caches are often shared by eight"


@pytest.mark.parametrize(
    "arguments",
    [
        {"arms": "a"},
        {"settings": Settings(0, lanes=1)},
        {"settings": Settings(0, single_steps=9)},
        {"settings": Settings(0, fixed_timing=FixedTiming())},
    ],
)
def test_one_lane_where_the_time_itself_is_the_point(arguments):
    assert cores(processors=processors(4), **arguments) == []


def test_lanes_that_are_asked_for_may_use_hardware_threads_but_no_more():
    machine = {"arms": "a", "processors": processors(2, threads=2)}
    assert cores(settings=Settings(0, lanes=2), **machine) == [[0], [1]]
    assert len(cores(settings=Settings(0, lanes=4), **machine)) == 4
    with pytest.raises(InputError, match="5 needs as many CPUs, and there are 4"):
        cores(settings=Settings(0, lanes=5), **machine)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"exclusive": True}, "to itself"),
        ({"target": "graphcore"}, "to itself"),
        ({"host": "remote"}, "different CPUs"),
        ({"processors": processors(3)}, "different CPUs"),
        ({"target": "cuda"}, "of one kind"),
    ],
)
def test_what_rules_lanes_out_is_named_only_if_they_were_asked_for(other, cause):
    assert cores(processors=processors(4), other=other) == []
    with pytest.raises(InputError, match=cause):
        cores(processors=processors(4), other=other, settings=Settings(0, lanes=2))


def test_each_lane_gets_a_gpu_and_sees_the_others():
    machine = {"target": "cuda", "gpus": ["x", "y", "z"]}
    lanes = layout(processors=processors(16), **machine).lanes(0)
    assert ["".join(lane["gpus"]) for lane in lanes] == ["xyz", "yzx", "zxy"]
    assert len(layout(processors=processors(4), **machine).lanes(0)) == 2
    assert not layout(processors=processors(16), other={"gpus": ["y"]}, **machine).lanes(0)


def test_cases_really_overlap_and_end_as_in_one_lane(tmp_path):
    together = threading.Barrier(3, timeout=30)

    def meet(pool, worker, request):
        if isinstance(request, protocol.Record) and worker.label == "a":
            together.wait()

    speeds = {"a": 1000, "b": 1200}
    many, state = run(tmp_path / "3", ScriptedPool(speeds, meet, cpus=3))
    assert state == "complete"
    assert many.cases == run(tmp_path / "1", ScriptedPool(speeds))[0].cases


def test_the_result_records_the_lanes(tmp_path):
    for name, settings, lanes in ("two", {}, [[0], [1]]), ("one", {"lanes": 1}, [[]]):
        path = result_of(tmp_path / name, ScriptedPool(TWINS, cpus=2), rounds=1, **settings)
        recorded = read_result(path)["runs"][0]["details"]["lanes"]
        assert [lane["cores"] for lane in recorded] == lanes


def test_a_case_gets_as_many_cores_as_it_has_threads(tmp_path):
    widths = {}

    def note(pool, worker, request):
        if isinstance(request, protocol.Open):
            width = worker.lane and len(worker.lane["cores"])
            widths.setdefault(request.build["axes"]["threads"], set()).add(width)

    cases = [{"name": n, "stmt": n, "params": {"threads": [1, 2, 3, "all"]}} for n in "xy"]
    mixed = load_suite(str(suite(tmp_path, *cases)))
    run(tmp_path, ScriptedPool(TWINS, note, cpus=4), suite=mixed, rounds=1)
    assert widths == {1: {1}, 2: {2}, 3: {None}, "all": {None}}


@pytest.mark.parametrize("status", ["failed", "out_of_memory"])
@pytest.mark.parametrize("also_alone", [False, True])
def test_a_failure_beside_other_cases_counts_only_if_it_happens_alone(tmp_path, status, also_alone):
    in_lanes = []

    def fault(pool, worker, request):
        if isinstance(request, protocol.Open) and (request.build["case"], worker.label) == (
            "x",
            "b",
        ):
            in_lanes.append(bool(worker.lane))
            return (also_alone or worker.lane) and {"status": status, "reason": "port in use"}
        return None

    result = read_result(result_of(tmp_path, ScriptedPool(TWINS, fault, cpus=2)))
    (case,) = (each for each in result["cases"] if each["id"] == "x")
    assert case["measurements"][1]["status"] == (status if also_alone else "ok")
    assert in_lanes.count(True) == 1
    assert ("(port in use) in b while other cases ran" in str(case["warnings"])) != also_alone


@pytest.mark.parametrize("status", ["crashed", "timeout"])
def test_a_users_case_that_crashes_or_hangs_once_is_not_excused(tmp_path, status):
    def fault(pool, worker, request):
        opens = isinstance(request, protocol.Open) and worker.label == "b"
        return opens and worker.lane and {"status": status, "reason": "once"}

    run_state, _ = run(tmp_path, ScriptedPool(TWINS, fault, cpus=2))
    assert {each.arms["b"].failure["status"] for each in run_state.cases.values()} == {status}


def test_the_budget_ends_a_run_in_lanes_and_resuming_repeats_nothing(tmp_path):
    first, second, whole = (ScriptedPool(TWINS, cpus=cpus) for cpus in (2, 3, 1))
    assert run(tmp_path, first, budget=40)[1] == "out_of_budget"
    resumed, state = run(tmp_path, second, resume=True, budget=10_000)
    assert state == "complete"
    assert resumed.cases == run(tmp_path / "whole", whole, budget=10_000)[0].cases
    assert len(first.log) + len(second.log) == len(whole.log)


def test_a_failure_that_a_lane_has_seen_outlasts_the_budget(tmp_path):
    def fault(pool, worker, request):
        opens = isinstance(request, protocol.Open) and worker.label == "b"
        return opens and {"status": "failed", "reason": "broken"}

    pool = ScriptedPool(TWINS, fault, cpus=2)
    run_state, state = run(tmp_path, pool, budget=8)
    failed = {name for name, record in run_state.cases.items() if record.arms["b"].failure}
    assert state == "out_of_budget"
    assert failed == {case for _, case, *_ in pool.log} != set()


def test_a_lane_that_is_lost_costs_no_case(tmp_path):
    def fault(pool, worker, request):
        if worker.number == 2 and worker.lane == {"cores": [1], "gpus": []} and not pool.restarts:
            raise WorkerLost("gone")

    pool = ScriptedPool(TWINS, fault, cpus=2)
    run_state, state = run(tmp_path, pool)
    assert (state, pool.restarts) == ("complete", 1)
    assert {len(arm.rounds) for r in run_state.cases.values() for arm in r.arms.values()} == {8}


def test_each_allocator_has_interpreters_of_its_own(tmp_path):
    pool = ScriptedPool(TWINS)
    mixed = load_suite(str(suite(tmp_path, {"name": "x", "stmt": "0"}, {"workload": "add"})))
    run(tmp_path, pool, suite=mixed, rounds=2)
    assert pool.sittings == [(1, "stock"), (1, "fixed"), (2, "stock"), (2, "fixed")]


def test_a_new_warning_is_shown_for_its_first_case_alone(tmp_path):
    run_state, _ = run(tmp_path, ScriptedPool(dict(TWINS)), sustain=0)
    told, shown = set(), []
    for case, text in (("x", "it goes in 1.0"), ("y", "it goes in 2.0"), ("y", "it went")):
        warning = {"category": "FutureWarning", "text": text, "during": "step"}
        entry = {"case": case, "arms": {"b": {"status": "ok", "new_warnings": [warning]}}}
        shown += early_findings(entry, run_state, told)
    assert shown == [
        "  x in b: a new FutureWarning: it goes in 1.0",
        "  y in b: a new FutureWarning: it went",
    ]


def test_a_finding_is_shown_once_as_soon_as_it_is_decided_and_the_time_left_falls(tmp_path):
    shown, left = [], []

    def fault(pool, worker, request):
        if isinstance(request, protocol.Block) and worker.label == "b":
            case, noise = pool.resident["b"], 1 + 0.5 * (worker.number % 2)
            pool.step_ns["b"] = {"x": 2000, "y": round(800 * noise)}.get(case, 1000)

    def measured(entry, run_state):
        shown.extend((entry["round"], line) for line in early_findings(entry, run_state, set()))

    watching = {"measured": measured, "round": lambda _number, _cases, it: left.append(it)}
    progress = SimpleNamespace(**vars(QUIET) | watching)
    run_state, _ = run(tmp_path, ScriptedPool(dict(TWINS), fault), progress=progress, sustain=0)
    assert run_state.cases["y"].done == 20
    assert shown == [(8, "  x in b: 2.0 times slower (2.00–2.00)")]
    assert left[4:] == sorted(left[4:], reverse=True)
    assert left[-1] > 0


def test_a_ratio_against_a_floor_is_not_shown_early(tmp_path):
    run_state, _ = run(tmp_path, ScriptedPool(dict(TWINS)), sustain=0)
    record = run_state.cases["x"]
    for label, leaked in (("a", 0), ("b", 50_000)):
        record.arms[label].samples["leak"] = [leaked] * record.done
    entry = {"case": "x", "arms": {"b": {"status": "ok"}}}
    assert list(early_findings(entry, run_state, set())) == ["  x in b: leak larger"]
