"""Screens and their samples, on scripted workers. Only case x is ever at fault."""

from itertools import count

import pytest

from measure.scripted_workers import ScriptedPool, result_of, run
from results.scripted import reported, torchrig
from rig import by_id, comparisons
from torchrig import protocol
from torchrig.investigate.reproduction import checks
from torchrig.metrics.registry import screened_metrics

MS, KB, MB = 10**6, 1 << 10, 1 << 20
SCREENED = [each.name for each in screened_metrics()]
START = {"import_time": 10**9, "setup_time": 0, "startup_memory": 0}


def pool_with(hook, usual, planted, fault=lambda *_: None):
    """The pool's `hook` is `planted` for the candidate of x, and `usual` elsewhere."""
    pool = ScriptedPool({"a": MS, "b": MS}, fault)

    def scripted(worker, *step):
        is_planted = (worker.label, pool.resident[worker.label]) == ("b", "x")
        return (planted if is_planted else usual)(*step)

    setattr(pool, hook, scripted)
    return pool


def stalling(planted, usual=lambda n: MS):
    return pool_with("sustained", usual, planted)


def holding(planted, usual=lambda n: 0):
    return pool_with("held", usual, planted)


def costs(path):
    """The verdicts, but for `same` on the import time, which is sampled in every round."""
    rows = reported(path)["comparisons"]
    rows = [r for r in rows if (r["metric"], r["verdict"]) != ("import_time", "same")]
    return {(r["case"], r["metric"]): r["verdict"] for r in rows if r["metric"] in SCREENED}


def sustains(pool):
    return {(number, case) for number, case, operation, _ in pool.log if operation == "sustain"}


@pytest.mark.parametrize(
    ("step_ns", "ratio"),
    [
        (lambda n: MS if n % 20 else 50 * MS, 3.45),
        (lambda n: MS if n % 200 else 50 * MS, 1.245),
        (lambda n: MS + 1000 * n, 1.5),
    ],
    ids=["stall", "rare stall", "growth"],
)
def test_a_cost_that_the_median_hides_is_slower(tmp_path, step_ns, ratio):
    path = result_of(tmp_path, stalling(step_ns))
    result = reported(path)
    assert costs(path) == {("x", "sustained_time"): "slower"}
    assert comparisons(result)["x"]["verdict"] == "same"
    assert comparisons(result, "sustained_time")["x"]["ratio"] == pytest.approx(ratio, rel=0.02)
    assert torchrig("report", path, "--fail-on", "slower").code == 1
    assert torchrig("report", path, "--fail-on", "memory,startup").code == 0


def test_a_stall_that_is_longer_than_the_run_does_not_cut_it_short(tmp_path):
    early = iter([40])  # only the screen's child meets it so soon

    def step_ns(n):
        return 5000 * MS if n % 400 == 0 or (n == 40 and next(early, None)) else MS

    assert costs(result_of(tmp_path, stalling(step_ns))) == {("x", "sustained_time"): "slower"}


def test_a_noisy_first_round_does_not_explain_a_stall_away(tmp_path):
    def first_round_is_slow(pool, worker, request):
        is_due = isinstance(request, protocol.Block) and (worker.number, worker.label) == (1, "b")
        if is_due and pool.resident[worker.label] == "x":
            reply = {"status": "ok", "ns": int(3.5 * MS * request.calls), "page_faults": 0}
            return reply | {"readings": [], "graphs": {"graphs": 0, "graph_breaks": 0}}
        return None

    def stalls(n):
        return MS if n % 20 else 50 * MS

    pool = pool_with("sustained", lambda n: MS, stalls, first_round_is_slow)
    assert costs(result_of(tmp_path, pool)) == {("x", "sustained_time"): "slower"}


def test_the_tail_and_the_course_of_a_run_are_stored(tmp_path):
    result = reported(result_of(tmp_path, stalling(lambda n: MS if n % 20 else 50 * MS)))
    candidate = by_id(result)["x"]["measurements"][1]
    tail = [candidate["metrics"][f"sustained_{each}"]["value"] for each in ("p50", "p99", "worst")]
    assert tail == [MS, 50 * MS, 50 * MS]
    assert max(candidate["sustained"]["worst_ns"]) == 50 * MS


def test_a_stall_in_both_arms_costs_one_screen_and_gets_no_verdict(tmp_path):
    def step_ns(n):
        return MS if n % 20 else 50 * MS

    pool = stalling(step_ns, step_ns)
    assert costs(result_of(tmp_path, pool)) == {}
    assert sustains(pool) == {(1, case) for case in "uvwxyz"}


def test_one_pause_of_the_machine_is_cleared_by_fresh_samples(tmp_path):
    calls = count(1)
    pool = stalling(lambda n: 900 * MS if next(calls) == 5 else MS)
    path = result_of(tmp_path, pool)
    assert costs(path) == {}
    assert {number for number, case in sustains(pool) if case == "x"} == {1, 2}
    assert torchrig("report", path, "--fail-on", "any").code == 0


def test_a_slower_steady_step_is_not_measured_twice(tmp_path):
    path = result_of(tmp_path, ScriptedPool({"a": MS, "b": 2 * MS}))
    assert costs(path) == {}
    assert comparisons(reported(path))["x"]["verdict"] == "slower"


def test_a_longer_run_finds_a_rarer_stall(tmp_path):
    def step_ns(n):
        return MS if n % 1500 else 900 * MS

    assert costs(result_of(tmp_path / "usual", stalling(step_ns))) == {}
    longer = result_of(tmp_path / "longer", stalling(step_ns), sustain=4)
    assert costs(longer) == {("x", "sustained_time"): "slower"}


@pytest.mark.parametrize("rate", [KB, 100 * KB])
def test_a_leak_is_larger_and_has_its_rate(tmp_path, rate):
    path = result_of(tmp_path, holding(lambda n: rate * n))
    assert costs(path) == {("x", "leak"): "larger"}
    assert by_id(reported(path))["x"]["measurements"][1]["metrics"]["leak"]["value"] == rate
    assert torchrig("report", path, "--fail-on", "memory").code == 1


@pytest.mark.parametrize(
    "held",
    [lambda n: MB * ((n + 250) // 600), lambda n: 4 * KB * n + 8 * KB * (n % 200)],
    ids=["in bursts", "under a buffer that is emptied"],
)
def test_a_leak_that_a_short_run_hides(tmp_path, held):
    assert costs(result_of(tmp_path, holding(held))) == {("x", "leak"): "larger"}


def test_a_large_cache_that_fills_late_is_larger_and_is_no_leak(tmp_path):
    def held(n):
        return 200 * MB * (n > 800)

    path = result_of(tmp_path / "new", holding(held))
    assert costs(path) == {("x", "sustained_memory"): "larger"}
    done = torchrig("report", path, "--fail-on", "memory", "--format", "summary")
    assert done.code == 1
    assert "x needs 200 MiB of further memory over a long run" in " ".join(done.out.split())
    assert costs(result_of(tmp_path / "both", holding(held, held))) == {}


@pytest.mark.parametrize(
    "held",
    [
        lambda n: 100 * KB * min(n, 200),
        lambda n: 40 * KB * min(n, 1500),
        lambda n: 50 * MB * (n > 800),
        lambda n: 100 * KB * (n % 300),
        lambda n: 100 * n,
    ],
    ids=["cache", "slow cache", "one allocation", "emptied buffer", "under the floor"],
)
def test_growth_that_is_no_leak(tmp_path, held):
    assert costs(result_of(tmp_path, holding(held))) == {}


def test_a_large_cache_that_fills_slowly_is_no_leak(tmp_path):
    path = result_of(tmp_path, holding(lambda n: 100 * KB * min(n, 1500)))
    assert costs(path) == {("x", "sustained_memory"): "larger"}


def test_the_same_leak_in_both_arms_is_stored_and_is_no_finding(tmp_path):
    path = result_of(tmp_path, holding(lambda n: 4 * KB * n, lambda n: 4 * KB * n))
    assert costs(path) == {}
    sides = by_id(reported(path))["x"]["measurements"]
    assert [each["metrics"]["leak"]["value"] for each in sides] == [4 * KB] * 2


@pytest.mark.parametrize(
    ("metric", "value", "verdict", "gate"),
    [
        ("import_time", 2 * 10**9, "slower", "startup"),
        ("setup_time", 2 * 10**9, "slower", "startup"),
        ("startup_memory", 400 * MB, "larger", "memory"),
    ],
)
def test_a_cost_of_starting_has_a_verdict_and_a_gate(tmp_path, metric, value, verdict, gate):
    path = result_of(tmp_path, pool_with("start", lambda: START, lambda: START | {metric: value}))
    assert costs(path) == {("x", metric): verdict}
    assert torchrig("report", path, "--fail-on", gate).code == 1
    assert torchrig("report", path, "--fail-on", "slower").code == 0


@pytest.mark.parametrize(
    ("ratios", "found"),
    [
        ([1.18, 1.13, 1.38, 1.15, 0.89, 0.7, 1.12, 1.01], {}),
        ([1.18, 1.13, 1.2, 1.15, 1.16, 1.17, 1.14, 1.19], {("x", "import_time"): "slower"}),
    ],
    ids=["noise", "a small change"],
)
def test_a_noisy_import_time_holds_no_case_open(tmp_path, ratios, found):
    pool = ScriptedPool({"a": MS, "b": MS})

    def start(worker):
        is_planted = (worker.label, pool.resident[worker.label]) == ("b", "x")
        return START | {"import_time": round(1e9 * ratios[worker.number % 8] ** is_planted)}

    pool.start = start
    path = result_of(tmp_path, pool)
    assert costs(path) == found
    assert comparisons(reported(path))["x"]["rounds"] == 8


def test_a_start_that_nobody_would_notice_is_no_finding(tmp_path):
    slight = START | {"setup_time": 40 * MS, "startup_memory": 5 * MB}
    assert costs(result_of(tmp_path, pool_with("start", lambda: START, lambda: slight))) == {}


@pytest.mark.parametrize(("failing", "gates"), [("b", "slower"), ("ab", "undecided,slower")])
def test_a_case_that_cannot_run_for_long_keeps_its_time_and_does_not_pass(tmp_path, failing, gates):
    def fault(pool, worker, request):
        is_due = isinstance(request, protocol.Sustain) and worker.label in failing
        if is_due and pool.resident[worker.label] == "x":
            return {"status": "failed", "reason": "StopIteration"}
        return None

    path = result_of(tmp_path, ScriptedPool({"a": MS, "b": MS}, fault))
    result = reported(path)
    assert comparisons(result)["x"]["verdict"] == "same"
    assert "StopIteration" in comparisons(result, "sustained_time")["x"]["reason"]
    assert torchrig("report", path, "--fail-on", gates).code == 1


@pytest.mark.parametrize("settings", [{"sustain": 0}, {"rounds": 3}])
def test_with_no_screens_the_startup_gate_does_not_pass(tmp_path, settings):
    pool = ScriptedPool({"a": MS, "b": MS})
    done = torchrig("report", result_of(tmp_path, pool, **settings), "--fail-on", "startup")
    assert sustains(pool) == set()
    assert done.code == 1
    assert "the start-up of no case was measured" in done.err


def test_several_instances_are_said_to_have_no_sustained_run(tmp_path):
    pool = ScriptedPool({"a": MS, "b": MS})
    pool.conditions = {"instances": 2}
    warnings = by_id(reported(result_of(tmp_path, pool)))["x"]["warnings"]
    assert any("no sustained run" in each for each in warnings)


def test_a_resumed_run_goes_on_with_its_samples(tmp_path):
    def interrupt(pool, worker, request):
        if worker.number == 4:
            raise KeyboardInterrupt

    def leaking(fault=lambda *_: None):
        return pool_with("held", lambda n: 0, lambda n: 4 * KB * n, fault)

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, leaking(interrupt))
    path = result_of(tmp_path, leaking(), resume=True)
    row = comparisons(reported(path), "leak")["x"]
    assert (row["verdict"], row["rounds"]) == ("larger", 8)


def test_a_leak_that_a_second_run_does_not_see_did_not_hold(tmp_path):
    first, again, mended = (
        reported(result_of(tmp_path / str(at), holding(lambda n, rate=rate: rate * n)))
        for at, rate in enumerate((4 * KB, 4 * KB, 0))
    )
    for second, held in ((again, True), (mended, False)):
        assert [c["held"] for c in checks(first, second) if c["metric"] == "leak"] == [held]


def opened_with(slow_imports, pool, worker, request):
    reply = pool._usual(worker, request)
    reply["start"]["slow_imports"] = slow_imports
    return {"status": "ok", **reply}


@pytest.mark.parametrize(
    ("planted", "new_interpreter"), [("startup_memory", False), ("setup_time", True)]
)
def test_only_the_time_of_a_start_needs_a_new_interpreter(tmp_path, planted, new_interpreter):
    asked = set()

    def import_slowly(pool, worker, request):
        if isinstance(request, protocol.Open):
            if request.inspect and worker.number > 1:
                asked.add(request.new_interpreter)
            return opened_with([protocol.DYNAMO], pool, worker, request)
        return None

    pool = pool_with("start", lambda: START, lambda: START | {planted: 10**9}, import_slowly)
    assert list(costs(result_of(tmp_path, pool))) == [("x", planted)]
    assert asked == {new_interpreter}


@pytest.mark.parametrize(
    ("candidates", "sampled"),
    [([protocol.DYNAMO, protocol.SYMBOLIC_SHAPES], True), ([protocol.SYMBOLIC_SHAPES], False)],
)
def test_starts_are_sampled_if_the_arms_ask_for_other_parts_of_torch(tmp_path, candidates, sampled):
    def import_slowly(pool, worker, request):
        wanted = candidates if worker.label == "b" else [protocol.SYMBOLIC_SHAPES]
        return isinstance(request, protocol.Open) and opened_with(wanted, pool, worker, request)

    record = run(tmp_path, ScriptedPool({"a": MS, "b": MS}, import_slowly))[0].cases["x"]
    assert ("setup_time" in record.arms["b"].samples) == sampled
