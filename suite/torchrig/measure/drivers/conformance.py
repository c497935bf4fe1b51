"""A case of the suite `conformance`: one operator on awkward inputs, or one module's API."""

from collections.abc import Iterator, Sequence
from typing import cast

from torchrig.catalog.conformance import CALLS
from torchrig.conformance import arms as evaluating
from torchrig.conformance.api import Names, compare_api
from torchrig.conformance.checks import output_check
from torchrig.conformance.judging import Judge
from torchrig.conformance.samples import Sample, from_template
from torchrig.conformance.search import Found, samples_for, search
from torchrig.conformance.unspecified import Rules
from torchrig.measure.drivers.visit import RoundContext
from torchrig.measure.run_state import CaseRecord, Entry, Outcome
from torchrig.plan.planning import Arm
from torchrig.protocol import DescribeApi, Failure, FailureStatus, MakeTemplates


def visit_conformance(context: RoundContext, record: CaseRecord, arms: Sequence[Arm]) -> Entry:
    outcomes = {arm.label: Outcome(status="ok") for arm in arms}
    visit = _api if "module" in record.case.workload.entry else _operator
    for baseline in (arm for arm in arms if arm.baseline is None):
        candidates = [arm for arm in arms if arm.baseline == baseline.label]
        for label, found in visit(context, record, baseline, candidates):
            if isinstance(found, Found):
                outcomes[label]["outputs"] = output_check(found)
                outcomes[label]["new_warnings"] = found.warnings
            else:
                outcomes[label] = cast(Outcome, found)
    return {"case": record.case.id, "round": context.number, "turns": "block", "arms": outcomes}


def _everywhere(failure: Failure, *arms: Arm) -> Iterator[tuple[str, Failure]]:
    """With no samples, nothing is known of a candidate either."""
    yield arms[0].label, failure
    status: FailureStatus = "unsupported" if failure["status"] == "unsupported" else "missing"
    yield from ((arm.label, Failure(status=status, reason=failure["reason"])) for arm in arms[1:])


def _operator(
    context: RoundContext, record: CaseRecord, baseline: Arm, candidates: Sequence[Arm]
) -> Iterator[tuple[str, Found | Failure]]:
    entry, timeout = record.case.workload.entry, context.settings.timeout
    old, *news = (
        evaluating.Arm(
            *(arm.label, context.build_of(record, arm), context.workers[arm.environment].ask),
            timeout=timeout,
            exclusive=any(map(context.is_exclusive, context.plan.arms)),
        )
        for arm in (baseline, *candidates)
    )
    name, rules = entry["operator"], Rules(entry["operator"])
    request = MakeTemplates(timeout, old.device, name, entry["timed_as"])
    made = context.workers[baseline.environment].ask(request)
    if made["status"] != "ok":
        yield from _everywhere(made, baseline, *candidates)
        return
    templates = [each for each in map(from_template, made["found"]) if each]
    fixed = [Sample(e.call, setup=e.setup, dtypes=e.dtypes) for e in CALLS.get(name, ())]
    try:
        compiled = any(each.compiles for each in (old, *news))
        samples = samples_for(templates, fixed, old, rules, compiled)
        olds = old.evaluate(samples)
    except evaluating.ArmFailed as error:
        yield from _everywhere(error.failure, baseline, *candidates)
        return
    if not samples:
        reason = "it has no sample to compile" if compiled else f"{old.label} can't run it"
        yield from _everywhere({"status": "unsupported", "reason": reason}, baseline, *candidates)
    for new in news if samples else ():
        try:
            yield new.label, search(samples, olds, Judge(old, new, rules))
        except evaluating.ArmFailed as error:
            yield error.label, error.failure


def _api(
    context: RoundContext, record: CaseRecord, baseline: Arm, candidates: Sequence[Arm]
) -> Iterator[tuple[str, Found | Failure]]:
    entry = record.case.workload.entry

    def described(arm: Arm, names: list[str] | None) -> tuple[Names, Failure | None]:
        request = DescribeApi(context.settings.timeout, entry["module"], names)
        reply = context.workers[arm.environment].ask(request)
        if reply["status"] != "ok":
            return {}, reply
        return {each["name"]: each for each in reply["found"]}, None

    old, failure = described(baseline, None)
    if not old:
        reason = failure["reason"] if failure else f"{baseline.label} has no {entry['module']}"
        yield from _everywhere({"status": "unsupported", "reason": reason}, baseline, *candidates)
    for arm in candidates if old else ():
        new, failure = described(arm, list(old))
        labels = [baseline.label, arm.label]
        yield arm.label, failure or compare_api(entry["module"], old, new, labels, entry["called"])
