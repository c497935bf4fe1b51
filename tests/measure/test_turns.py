"""The scheduler's order of events, against scripted workers and an injected clock."""

from itertools import count, groupby
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchrig.environments.workers import WorkerLost
from torchrig.measure.journal import Journal
from torchrig.measure.run_state import RunState
from torchrig.measure.scheduler import Scheduler
from torchrig.plan.planning import FixedTiming, Settings, make_plan
from torchrig.plan.selection import Selection
from torchrig.plan.suites import statement_suite


class ScriptedWorker:
    def __init__(self, pool, label, number):
        self.pool, self.label, self.number = pool, label, number

    def send(self, request):
        self.request = request

    def receive(self):
        return self.pool.answer(self, self.request)

    def ask(self, request):
        return self.pool.answer(self, request)


class ScriptedWorkerPool:
    cores = 2

    def __init__(self, step_ns, fault=lambda *_: None):
        self.step_ns, self.fault, self.log, self.resident, self.restarts = step_ns, fault, [], {}, 0
        self.repeats, self.peaks = {}, lambda worker: {}
        built = SimpleNamespace(
            spec=SimpleNamespace(target="cpu", options={}), runtime=SimpleNamespace(scratch="")
        )
        self.environments = dict.fromkeys(step_ns, built)
        self.probes = {label: {"exclusive": False} for label in step_ns}

    def workers(self, number, last):
        return {label: ScriptedWorker(self, label, number) for label in self.step_ns}

    def other_runs(self):
        return 0

    def dismiss(self, number):
        assert not self.resident

    def restart(self):
        self.restarts += 1
        self.resident.clear()

    def answer(self, worker, request):
        if request["op"] in ("usage", "preload"):
            return {"machine": None}
        if request["op"] == "open":
            self.resident[worker.label] = request["definition"]["stmt"]
        self.log.append((worker.number, self.resident[worker.label], request["op"], worker.label))
        if request["op"] == "close":
            del self.resident[worker.label]
        step = self.step_ns[worker.label]
        opened = {
            "step_ns": step,
            "repeats": self.repeats.get(worker.label, 1),
            "block_ns": 1e6,
            "threads": 1,
            "loaded": [],
            "allocator": request.get("allocator"),
            "peaks": self.peaks(worker),
        }
        steps = opened["repeats"] * request.get("calls", 0)
        timed = {"ns": step * steps, "page_faults": 0, "readings": []}
        return self.fault(self, worker, request) or {"status": "ok", **opened, **timed}


QUIET = SimpleNamespace(
    round=lambda *_: None, case=lambda _: None, measured=lambda _: None, note=lambda _: None
)


def run(folder, pool, resume=False, seed=1, **settings):
    suite = statement_suite("", tuple("uvwxyz"))
    run_state = RunState(
        make_plan([suite], Selection(), list(pool.step_ns), Settings(seed, **settings))
    )
    with Journal(folder / "journal", {}, run_state, resume) as journal:
        return run_state, Scheduler(run_state, pool, journal, QUIET, count().__next__).run()


def blocks(pool, number, case):
    return [label for *key, label in pool.log if key == [number, case, "block"]]


def test_arms_take_turns_in_shuffled_order_and_cases_move_between_rounds(tmp_path):
    pool = ScriptedWorkerPool({"a": 1000, "b": 1000})
    run_state, state = run(tmp_path, pool)
    assert state == "complete"
    assert {record.done for record in run_state.cases.values()} == {8}
    order = blocks(pool, 1, "x")
    assert set(zip(order[::2], order[1::2], strict=True)) == {("a", "b"), ("b", "a")}
    visits = [key for key, _ in groupby(pool.log, key=lambda event: event[:2])]
    assert len(visits) == 8 * 6
    assert len({tuple(case for n, case in visits if n == number) for number in range(1, 9)}) > 4


def test_the_seed_fixes_every_order(tmp_path):
    pools = [ScriptedWorkerPool({"a": 1000, "b": 1000}) for _ in range(3)]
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
    run_state, _ = run(
        tmp_path, ScriptedWorkerPool(dict(zip("ab", step_ns, strict=True))), rounds=1
    )
    rounds = [arm.rounds[0] for arm in run_state.cases["x"].arms.values()]
    assert [each["steps"] for each in rounds] == steps
    assert [len(each["blocks_ns"]) for each in rounds] == [count, count]


@pytest.mark.parametrize(("other_ns", "longest"), [(90_000, 7), (10**7, 56), (10**9, 56)])
def test_an_arm_that_has_waited_long_gets_a_longer_lead_in(tmp_path, other_ns, longest):
    lead_ins = set()

    def note(pool, worker, request):
        if (worker.label, request["op"]) == ("a", "block"):
            lead_ins.add(request["lead_in"])

    run(tmp_path, ScriptedWorkerPool({"a": 90_000, "b": other_ns}, note), rounds=1)
    assert (min(lead_ins), max(lead_ins)) == (7, longest)


def test_a_call_that_makes_many_steps_is_recorded_in_steps(tmp_path):
    pool = ScriptedWorkerPool({"a": 1000, "b": 1000})
    pool.repeats["b"] = 400
    a, b = run(tmp_path, pool)[0].cases["x"].arms.values()
    assert {each["steps"] for each in b.rounds} == {2 * 400}
    assert a.step_ns == b.step_ns == 1000


def test_single_steps_are_timed_one_by_one(tmp_path):
    run_state, _ = run(tmp_path, ScriptedWorkerPool({"a": 1000, "b": 9}), rounds=1, single_steps=50)
    rounds = [arm.rounds[0] for arm in run_state.cases["x"].arms.values()]
    assert [(each["steps"], len(each["blocks_ns"])) for each in rounds] == [(1, 50)] * 2


def test_an_exclusive_device_is_released_before_the_next_arm_opens(tmp_path):
    pool = ScriptedWorkerPool({"a": 1000, "b": 1000})
    pool.probes = {label: {"exclusive": True} for label in "ab"}
    run(tmp_path, pool, rounds=1)
    events = [operation for _, case, operation, _ in pool.log if case == "x"]
    assert [key for key, _ in groupby(events)] == ["open", "block", "weigh", "release", "close"] * 2


def events(pool, operation):
    """The rounds in which that happened to one case and arm."""
    return [number for number, *rest in pool.log if rest == ["x", operation, "a"]]


def test_memory_is_read_after_the_blocks_and_a_slight_case_only_once(tmp_path):
    slight, large = (ScriptedWorkerPool({"a": 1000, "b": 1000}) for _ in range(2))
    slight.peaks = lambda _: {"peak_host_memory": 2**20}
    large.peaks = lambda _: {"peak_host_memory": 2**30}
    run(tmp_path / "slight", slight)
    run(tmp_path / "large", large)
    assert (events(slight, "weigh"), events(large, "weigh")) == ([1], list(range(1, 9)))
    order = [operation for *key, operation, _ in large.log if key == [2, "x"]]
    assert [key for key, _ in groupby(order)] == ["open", "block", "weigh", "close"]


def test_undecided_memory_keeps_a_case_in_the_run(tmp_path):
    pool = ScriptedWorkerPool({"a": 1000, "b": 1000})
    pool.peaks = lambda w: {"peak_host_memory": 2**30 * (1 + (w.label == "ab"[w.number % 2]))}
    assert run(tmp_path, pool)[0].cases["x"].done == 20


@pytest.mark.parametrize("distortion", [{"allocator": "fixed"}, {"loaded": ["torchvision"]}])
def test_memory_is_read_in_another_child_if_the_timed_one_would_distort_it(tmp_path, distortion):
    openings = []

    def fault(pool, worker, request):
        if request["op"] != "open" or request["definition"]["stmt"] != "x":
            return None
        openings.append((request["allocator"], request["imports"]))
        usual = {"step_ns": 1, "repeats": 1, "block_ns": 1e6, "threads": 1, "loaded": []}
        return {"status": "ok", "allocator": "stock", "rebuilds": True, **usual, **distortion}

    pool = ScriptedWorkerPool({"a": 1000}, fault)
    run(tmp_path, pool, rounds=1)
    order = [operation for _, case, operation, _ in pool.log if case == "x"]
    assert " ".join(key for key, _ in groupby(order)) == "open block close open weigh close"
    assert openings[1] == ("stock", distortion.get("loaded", []))


def test_the_least_time_is_reached_even_if_steps_get_faster(tmp_path):
    def fault(pool, worker, request):
        fast = {"status": "ok", "ns": 10**5, "page_faults": 0, "readings": []}
        return fast if request["op"] == "block" else None

    pool = ScriptedWorkerPool({"a": 1000, "b": 1000}, fault)
    run_state, _ = run(tmp_path, pool, rounds=1, fixed_timing=FixedTiming(least_seconds=0.03))
    assert [sum(arm.rounds[0]["blocks_ns"]) for arm in run_state.cases["x"].arms.values()] == [
        3e7
    ] * 2


def test_one_arm_gets_three_rounds(tmp_path):
    assert len(run(tmp_path, ScriptedWorkerPool({"a": 1000}))[0].cases["x"].arms["a"].rounds) == 3


def test_a_failed_arm_leaves_and_the_others_go_on(tmp_path):
    def fault(pool, worker, request):
        if (worker.label, worker.number, request["op"]) == ("b", 2, "block"):
            return {"status": "crashed", "reason": "boom"}
        return None

    run_state, _ = run(tmp_path, ScriptedWorkerPool(dict.fromkeys("abc", 1000), fault))
    arms = run_state.cases["x"].arms
    assert [len(arm.rounds) for arm in arms.values()] == [8, 1, 8]
    assert arms["b"].failure["reason"] == "boom"


def test_arms_that_dont_fit_together_take_turns_by_round(tmp_path):
    def fault(pool, worker, request):
        if request["op"] == "open" and len(pool.resident) > 1:
            return {"status": "out_of_memory", "reason": "full"}
        return None

    pool = ScriptedWorkerPool({"a": 1000, "b": 2000}, fault)
    record = run(tmp_path, pool)[0].cases["x"]
    assert (record.turns, record.arms["b"].settled) == ("round", True)
    assert len(list(groupby(blocks(pool, 2, "x")))) == 2


def test_the_budget_ends_a_run_and_resuming_repeats_nothing(tmp_path):
    first, second, whole = (ScriptedWorkerPool({"a": 1000, "b": 1000}) for _ in range(3))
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
    whole, _ = run(folder, ScriptedWorkerPool({"a": 1000, "b": 1100}), rounds=3)
    written = (folder / "journal").read_bytes()
    kept = written[: data.draw(st.integers(written.index(b"\n") + 1, len(written)))]
    (folder / "journal").write_bytes(kept)
    pool = ScriptedWorkerPool({"a": 1000, "b": 1100})
    assert run(folder, pool, resume=True, rounds=3)[0].cases == whole.cases
    lost = 3 * 6 - kept.rpartition(b"\n")[0].count(b'"entry"')
    assert len({event[:2] for event in pool.log}) == lost


def test_a_lost_worker_is_retried_a_bounded_number_of_times(tmp_path):
    def fault_until(restarts):
        def fault(pool, worker, request):
            if worker.number == 2 and pool.restarts < restarts:
                raise WorkerLost("gone")

        return fault

    assert run(tmp_path / "1", ScriptedWorkerPool({"a": 1000}, fault_until(2)))[1] == "complete"
    with pytest.raises(WorkerLost):
        run(tmp_path / "2", ScriptedWorkerPool({"a": 1000}, fault_until(3)))
