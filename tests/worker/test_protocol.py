"""One contract, which the real worker and the scripted one must both keep."""

import types
import typing
from dataclasses import replace

import pytest
from typeguard import CollectionCheckStrategy, TypeCheckError, check_type

from measure.scripted_workers import NO_GRAPHS, QUIET, ScriptedPool, run
from torchrig import protocol
from torchrig.environments.building import build_all
from torchrig.environments.context import BuildContext
from torchrig.environments.specs import resolve
from torchrig.measure.drivers.visit import RoundContext
from torchrig.measure.pool import Sitting, WorkerPool
from torchrig.measure.run_state import RunState
from torchrig.plan.planning import Settings, make_plan
from torchrig.plan.selection import Selection
from torchrig.plan.suites import statement_suite


def conforms(value, declared):
    """Keys that are missing, extra or of another type all raise."""
    check_type(value, declared, collection_check_strategy=CollectionCheckStrategy.ALL_ITEMS)


def asked(worker, request):
    """The reply, once it and the request have been held to their types."""
    for name, declared in typing.get_type_hints(type(request)).items():
        conforms(getattr(request, name), declared)
    reply = worker.ask(request)
    (declared,) = typing.get_args(type(request).__orig_bases__[0])
    conforms(reply, declared if reply["status"] == "ok" else protocol.Failure)
    return reply


@pytest.fixture(scope="module", params=["scripted", pytest.param("real", marks=pytest.mark.torch)])
def pool(request, tmp_path_factory):
    if request.param == "scripted":

        def fault(pool, worker, request):
            fails = isinstance(request, protocol.Open) and request.build["case"] == "1 / 0"
            return fails and {"status": "failed", "reason": "ZeroDivisionError: division by zero"}

        yield ScriptedPool({"it": 1000}, fault, pipes=True)
        return
    specs = resolve([f"python:{request.getfixturevalue('cpu_python')},label=it"], (), {})
    with WorkerPool(build_all(specs, BuildContext(tmp_path_factory.mktemp("cache"))), 0) as real:
        yield real


def opening(pool, statement):
    plan = make_plan([statement_suite("", (statement,))], Selection(), ["it"], Settings(0))
    context = RoundContext(pool, pool.workers(Sitting(1)), 1, plan, QUIET)
    build = context.build_of(RunState(plan).cases[statement], plan.arms[0])
    return context.workers["it"], protocol.Open("it", 60, build, "stock", True, 0, 0, 0)


def test_the_life_of_a_case(pool):
    worker, request = opening(pool, "torch.ones(4) + 1")
    options = request.build["options"]
    assert asked(worker, protocol.Probe(60, "cpu", options))["exclusive"] is False
    assert asked(worker, protocol.Usage())["own"] >= 0
    assert asked(worker, protocol.Preload(["json"])) == protocol.DONE
    for inspect in (True, False):
        opened = asked(worker, replace(request, inspect=inspect))
        assert (opened["first_call"] is not None) == inspect
        assert opened["conditions"]["allocator"] == "stock"
        assert asked(worker, protocol.Block("it", 3, 1, False))["ns"] > 0
        assert asked(worker, protocol.Sample("it"))["values"].keys() == {"peak_host_memory"}
        for collector in ("frozen", "thawed", "emptied"):
            assert len(asked(worker, protocol.Sustain("it", 5, 1e9, collector))["steps_ns"]) == 5
        assert ("trace" in asked(worker, protocol.Profile("it", 2, 1, inspect))) == inspect
        assert asked(worker, protocol.Release("it")) == protocol.DONE
        assert asked(worker, protocol.Close("it")) == protocol.DONE


def test_two_arms_of_one_worker_pass_the_turn_to_each_other(pool):
    worker, request = opening(pool, "torch.ones(4) + 1")
    ring = pool.pipes.ring(0, 2)
    series = {
        slot: {"lead_in": 1, "blocks": [2, 3], "turns": 4, "most_seconds": 60.0}
        | {"own": ring[place], "following": ring[1 - place], "leads": not place}
        for place, slot in enumerate(("it", "other"))
    }
    for slot in series:
        assert asked(worker, replace(request, slot=slot))["conditions"]["solitary"]
    replies = asked(worker, protocol.TakeTurns(series))["replies"]
    assert [len(replies[slot]["blocks_ns"]) for slot in series] == [8, 8]
    alone = protocol.TakeTurns({"it": series["it"] | {"most_seconds": 0.1}})
    assert asked(worker, alone)["replies"]["it"]["status"] == "ok", "it does not wait for ever"


def test_a_recording(pool):
    worker, request = opening(pool, "torch.ones(4) + 1")
    folder = f"{request.build['scratch']}/kept"
    recording = asked(worker, protocol.Record(60, request.build, 3, ["output"], folder))
    assert [list(call["outputs"]) for call in recording["calls"]] == [["output"]] * 3
    leaf = recording["calls"][0]["outputs"]["output"]
    assert len(worker.read_file(f"{folder}/{leaf['hash']}", 4, 8)) == 8
    assert asked(worker, protocol.Remove(folder)) == protocol.DONE


def test_a_case_that_raises(pool):
    worker, request = opening(pool, "1 / 0")
    reply = asked(worker, request)
    assert (reply["status"], reply["reason"]) == ("failed", "ZeroDivisionError: division by zero")
    assert asked(worker, protocol.Close("it")) == protocol.DONE


@pytest.mark.parametrize("drift", [{"extra": 1}, {"ns": "1"}, {"readings": None}])
def test_a_worker_that_drifts_is_noticed(drift):
    reply = {"status": "ok", "ns": 1, "page_faults": 0, "readings": [], "graphs": NO_GRAPHS}
    block = protocol.Block("it", 1, 0, False)
    assert asked(types.SimpleNamespace(ask=lambda _: reply), block) == reply
    with pytest.raises(TypeCheckError):
        asked(types.SimpleNamespace(ask=lambda _: reply | drift), block)


def test_the_scheduler_sends_only_what_the_types_allow(tmp_path):
    sent = set()

    def check(pool, worker, request):
        sent.add(type(request))
        for name, declared in typing.get_type_hints(type(request)).items():
            conforms(getattr(request, name), declared)

    run(tmp_path, ScriptedPool({"a": 10**8}, check), rounds=1, profiled=True)
    assert sent >= {protocol.Open, protocol.Block, protocol.Sample, protocol.Profile}
