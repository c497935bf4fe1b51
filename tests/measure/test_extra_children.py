"""Cases whose processes differ are timed in several of them in a round."""

from collections import Counter
from random import Random

import pytest

from measure.scripted_workers import ScriptedPool, result_of, run, side
from rig import compared, suite
from torchrig import protocol
from torchrig.errors import InputError
from torchrig.measure.extra_children import extra_children
from torchrig.measure.run_state import Noise, RunState
from torchrig.plan.planning import FixedTiming, Settings, make_plan
from torchrig.plan.selection import Selection
from torchrig.plan.suites import load_suite, statement_suite
from torchrig.results.analysis import compare
from torchrig.results.files import read_result

STEP, MIB = 50_000, 1 << 20


class ProcessPool(ScriptedPool):
    """`draw` gives a child the factor on all its times."""

    def __init__(self, draw, arms="ab", fault=lambda *_: None):
        super().__init__(dict.fromkeys(arms, STEP), fault, pipes=True)
        self.draw, self.factors, self.opened, self.shared = draw, {}, Counter(), []
        self.block = lambda worker, _, calls: STEP * calls * self.factors[worker.key]

    def answer(self, worker, request):
        if isinstance(request, protocol.Open):
            case = request.build["case"]
            self.opened[worker.number, case, worker.label] += 1
            self.factors[worker.key] = self.draw(case, worker.label)
            self.shared.append((worker.number, request.shared))
        return super().answer(worker, request)


def noisy(deviation, cases="x", seed=0):
    random = Random(seed)
    return lambda case, _: random.lognormvariate(0, deviation * (case[0] in cases))


def processes(record, label="b"):
    return [each.get("processes", 1) for each in record.arms[label].rounds]


def statements(count):
    return statement_suite("", tuple(f"x{number}" for number in range(count)))


def test_only_a_case_that_would_not_settle_gets_them(tmp_path):
    run_state, _ = run(tmp_path, ProcessPool(noisy(0.2)), sustain=0)
    assert processes(run_state.cases["y"]) == [1] * 8
    assert processes(run_state.cases["x"])[:2] == [1, 1]
    assert processes(run_state.cases["x"])[-1] == 4
    assert processes(run_state.cases["x"]) == processes(run_state.cases["x"], "a")


def test_they_decide_cases_that_one_child_a_round_leaves_undecided(tmp_path, monkeypatch):
    def decided(folder):
        runs = (
            result_of(
                folder / str(n), ProcessPool(noisy(0.08, seed=n)), suite=statements(1), sustain=0
            )
            for n in range(20)
        )
        folder.mkdir()
        return sum(compared(read_result(each))[0]["verdict"] == "same" for each in runs)

    with_them = decided(tmp_path / "with")
    monkeypatch.setattr("torchrig.measure.extra_children._MOST", 0)
    assert with_them >= decided(tmp_path / "without") + 5


def rows_of(folder, draw, count):
    """From so many runs of one case, whose pool has no other to spend its spare time on."""
    for number in range(count):
        run_state, _ = run(folder / str(number), ProcessPool(draw), suite=statements(1), sustain=0)
        sides = (side(run_state.cases["x0"], label) for label in "ab")
        yield compare("x0", *sides, run_state.plan.rule)[0]


@pytest.mark.slow
def test_an_arm_that_is_slow_in_some_of_its_processes_is_rarely_called_same(tmp_path):
    """Its mean change is past the margin, while the median of its processes has not changed."""
    random = Random(0)
    rows = list(
        rows_of(tmp_path, lambda _, arm: 1.25 ** (arm == "b" and random.random() < 0.35), 200)
    )
    verdicts = Counter(each["verdict"] for each in rows)
    assert verdicts["same"] <= 0.05 * len(rows)
    assert verdicts["slower"] >= 0.9 * len(rows)


@pytest.mark.slow
@pytest.mark.parametrize("ratio", [1, 1.05])
def test_choosing_them_by_earlier_rounds_keeps_the_error_rates(tmp_path, ratio):
    random = Random(1)
    rows = list(
        rows_of(
            tmp_path, lambda _, arm: random.lognormvariate(0, 0.04) * ratio ** (arm == "b"), 300
        )
    )
    wrong = ("slower", "faster") if ratio == 1 else ("same",)
    assert sum(each["verdict"] in wrong for each in rows) <= 0.05 * len(rows)
    assert sum(each["low"] <= ratio <= each["high"] for each in rows) >= 0.93 * len(rows)


def test_a_noisy_peak_gets_them_too_and_is_their_mean(tmp_path):
    pool = ProcessPool(noisy(0))

    def peak(worker):
        child = pool.opened[worker.number, "x0", worker.label]
        is_large = worker.label == "b" and (child + worker.number) % 2
        return {"peak_host_memory": (120 if is_large else 80 if worker.label == "b" else 100) * MIB}

    pool.samples = peak
    record = run(tmp_path, pool, suite=statements(1), sustain=0)[0].cases["x0"]
    peaks = record.arms["b"].samples["peak_host_memory"]
    assert {peak for peak, n in zip(peaks, processes(record), strict=True) if n == 4} == {100 * MIB}


def test_those_of_a_built_in_operator_are_new_ones(tmp_path):
    pool, built_in = (
        ProcessPool(noisy(0.2, "a")),
        load_suite(str(suite(tmp_path, {"workload": "add"}))),
    )
    run(tmp_path, pool, suite=built_in)
    assert [shared for number, shared in pool.shared if number == 20] == [True] * 2 + [False] * 6


def test_an_arm_that_fails_in_one_has_failed_and_the_others_go_on(tmp_path):
    def fault(pool, worker, request):
        is_second = worker.label == "c" and pool.opened[worker.number, "x", "c"] == 2
        return is_second and isinstance(request, protocol.RunSeries) and crash

    crash, pool = {"status": "crashed", "reason": "boom"}, ProcessPool(noisy(0.2), "abc", fault)
    rows = compared(read_result(result_of(tmp_path, pool, sustain=0)))
    ends = {
        each["candidate"]: (each["status"], each["rounds"]) for each in rows if each["case"] == "x"
    }
    assert ends["b"] == ("ok", 20)
    assert ends["c"][0] == "crashed"


def test_one_whose_blocks_are_of_another_length_is_left_out(tmp_path):
    def fault(pool, worker, request):
        pool.conditions = {"solitary": pool.opened[worker.number, "x", worker.label] < 2}

    pool = ProcessPool(noisy(0.2), fault=fault)
    assert set(processes(run(tmp_path, pool, sustain=0)[0].cases["x"])) == {1}
    assert pool.opened[20, "x", "a"] == 2


@pytest.mark.parametrize("settings", [{"rounds": 7}, {"fixed_timing": FixedTiming(calls=7)}])
def test_runs_without_verdicts_or_with_fixed_timing_have_none(tmp_path, settings):
    pool = ProcessPool(noisy(0.2))
    pool.pipes = None
    pool.fault = lambda _, worker, request: pool.step_ns.update(b=STEP * (1 + worker.number % 2))
    run(tmp_path, pool, sustain=0, **settings)
    assert set(pool.opened.values()) == {1}


def test_they_take_only_spare_time_and_go_first_to_cases_in_doubt():
    plan = make_plan([statements(12)], Selection(), ["a", "b"], Settings(0))
    records = list(RunState(plan).cases.values())
    for number, record in enumerate(records):
        noise = 0.2 if number < 3 else 0.045
        record.arms["b"].noise = [Noise(noise * sign, 0) for sign in (1, -1, 1, -1)]
        record.seconds = 2 if number == 0 else 0.25
    assert extra_children(plan, records, lanes=1) == {"x1": 3, "x2": 3}
    wider = extra_children(plan, records, lanes=2)
    assert (wider["x0"], wider["x1"], wider["x2"], wider.total()) == (0, 3, 3, 12)


def test_a_result_whose_blocks_dont_divide_among_its_processes_is_refused(tmp_path):
    path = result_of(tmp_path, ProcessPool(noisy(0)), sustain=0)
    text = path.read_text().replace('"round":2,"steps"', '"round":2,"processes":7,"steps"')
    path.write_text(text)
    with pytest.raises(InputError, match="round 2 don't divide among its processes"):
        read_result(path)
