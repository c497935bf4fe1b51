"""Inside a child: take each request to what answers it."""

from __future__ import annotations

import faulthandler
import os
from contextlib import nullcontext, suppress
from functools import partial
from importlib import import_module
from typing import Any, Callable, NoReturn

from torchrig import protocol
from torchrig.worker import calls, conditions, machine, probe, sharing
from torchrig.worker.building import Builder
from torchrig.worker.failures import Failed, failure_of
from torchrig.worker.instances import InstanceGroup
from torchrig.worker.recording.recorder import record
from torchrig.worker.session import Session
from torchrig.workloads import cnns
from torchrig.workloads.models.own import list_workloads
from torchrig.workloads.op_bench.cases import list_tests

# These load when they are first asked for, since most runs need none of them.
_LATE_HANDLERS = {
    protocol.Prepare: ("programs.running", "prepare"),
    protocol.RunProgram: ("programs.running", "run_program"),
    protocol.FindPytest: ("pytests.sessions", "find_pytest"),
    protocol.ListPytests: ("pytests.sessions", "list_pytests"),
    protocol.RunPytests: ("pytests.sessions", "run_pytests"),
    protocol.ListOperators: ("conformance.templates", "list_operators"),
    protocol.MakeTemplates: ("conformance.templates", "make_templates"),
    protocol.Evaluate: ("conformance.evaluating", "evaluate"),
    protocol.DescribeApi: ("conformance.api", "describe_api"),
}


def serve(requests_descriptor: int, replies_descriptor: int, instance: bool = False) -> None:
    """An `instance` is one of those that an InstanceGroup has launched."""
    requests, replies = os.fdopen(requests_descriptor, "rb"), os.fdopen(replies_descriptor, "wb")
    faulthandler.enable()
    conditions.become_expendable()
    machine.adopt_orphans()  # so that a daemon stays in the tree whose memory is read
    session: Session | InstanceGroup = Session()
    process: sharing.SharedProcess | None = None
    while (request := protocol.receive(requests)) is not None:
        if process is None and getattr(request, "shared", False):
            process = sharing.SharedProcess()
        opens = isinstance(request, protocol.Open)
        if opens and request.build["options"]["instances"] > 1 and not instance:
            session = InstanceGroup()
        if isinstance(request, protocol.Close):
            session = Session()
        if opens and _is_in_a_test(request.build) and isinstance(session, Session):
            serving = partial(_serve_in_a_test, request, requests, replies)
            protocol.send(replies, _caught(partial(_run_test, request.build, serving)))
        else:
            protocol.send(replies, _answer(session, process, request))


def _is_in_a_test(build: protocol.Build) -> bool:
    return bool(build["definition"]["kind"] == "benchmark")


def _run_test(build: protocol.Build, use: Callable[[Builder], None], fill: Any = None) -> None:
    import_module("torchrig.worker.pytests.benchmarks").run_test(build, use, fill)


def _serve_in_a_test(
    opening: protocol.Open, requests: Any, replies: Any, builder: Builder
) -> NoReturn:
    session = Session()
    protocol.send(replies, _caught(lambda: session.open(opening, builder)))
    while (request := protocol.receive(requests)) is not None:
        protocol.send(replies, _answer(session, None, request))
    os._exit(0)


def _answer(
    session: Session | InstanceGroup,
    process: sharing.SharedProcess | None,
    request: protocol.Request[Any],
) -> object:
    handlers: dict[type, Callable[[Any], object]] = {
        protocol.Open: session.open,
        protocol.Block: session.block,
        protocol.Sample: session.sample,
        protocol.Sustain: session.sustain,
        protocol.Profile: session.profile,
        protocol.Release: session.release,
        protocol.Record: _record,
        protocol.Probe: probe.describe,
        protocol.ListClassifiers: _list_classifiers,
        protocol.ListTests: _list_tests,
        protocol.ListWorkloads: _list_workloads,
        protocol.TakeCalls: _take_calls,
    }
    if process:
        handlers[protocol.Close] = process.clear
    if isinstance(session, Session):
        handlers[protocol.RunSeries] = session.series
        handlers[protocol.Decode], handlers[protocol.Spell] = session.decode, session.spell
    if type(request) in _LATE_HANDLERS:
        module, name = _LATE_HANDLERS[type(request)]
        handlers[type(request)] = getattr(import_module(f"torchrig.worker.{module}"), name)
    return _caught(lambda: handlers[type(request)](request))


def _caught(answer: Callable[[], object]) -> object:
    try:
        return answer()
    except (Exception, SystemExit) as error:
        return failure_of(error)


def _record(request: protocol.Record) -> protocol.Recording:
    if _is_in_a_test(request.build):
        made: list[protocol.Recording] = []
        # Only the first recording answers for the test's assertions. Later ones change its data.
        with suppress(*[Failed] * (request.paths is not None)):
            _run_test(request.build, lambda b: made.append(record(request, b)), request.fill)
        return made[0]
    with sharing.recording() if request.shared else nullcontext():
        return record(request)


def _take_calls(request: protocol.TakeCalls) -> protocol.Listing:
    return {"status": "ok", "found": calls.take(request.folder)}


def _list_classifiers(_request: protocol.ListClassifiers) -> protocol.Classifiers:
    return {"status": "ok", "addresses": cnns.weights_addresses()}


def _list_tests(request: protocol.ListTests) -> protocol.Listing:
    conditions.seed()
    tests = list_tests(request.definition, request.tag, request.target == "cuda")
    return {"status": "ok", "found": tests}


def _list_workloads(request: protocol.ListWorkloads) -> protocol.Listing:
    return {"status": "ok", "found": list_workloads(request.definition, request.paths)}
