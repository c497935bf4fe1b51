"""Beside the suite `conformance`, run each other case once more, to hear what it calls."""

from collections import defaultdict
from typing import Any

from torchrig.hashing import fingerprint
from torchrig.measure.drivers.program_checks import reply_seconds
from torchrig.measure.drivers.pytests import request_for
from torchrig.measure.drivers.visit import RoundContext
from torchrig.measure.run_state import CaseRecord
from torchrig.plan.planning import Arm
from torchrig.protocol import Build, Inquiry, Record, RunProgram, TakeCalls


def calls_of(context: RoundContext, record: CaseRecord, arm: Arm) -> dict[str, list[str]]:
    """By torch's name for each, its dtypes. A run that fails still tells what it called so far."""
    build, worker = context.build_of(record, arm), context.workers[arm.environment]
    build["calls"] = folder = f"{build['scratch']}/calls/{fingerprint(record.case.id)}"
    if not (request := _request(context, record, build)):
        return {}
    worker.ask(request)
    reply = worker.ask(TakeCalls(context.settings.timeout, folder))
    found: dict[str, list[str]] = defaultdict(list)
    for each in reply["found"] if reply["status"] == "ok" else ():
        found[each["name"]] += filter(None, [each["dtype"]])
    return dict(found)


def _request(context: RoundContext, record: CaseRecord, build: Build) -> Inquiry[Any] | None:
    timeout, case = context.settings.timeout, record.case
    if case.kind == "program":
        return RunProgram(reply_seconds(timeout), build, timeout, "time", {})
    if case.kind != "test":
        return Record(timeout, build, calls=1, paths=[])
    tests = [each for each in context.plan.cases if each.definition == case.definition]
    if tests[0].id != case.id:
        return None  # the first stands for all of its folder
    return request_for(tests, build, timeout)
