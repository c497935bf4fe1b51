"""The state of a run as a result document."""

from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, cast

from torchrig import __version__
from torchrig.conformance.uses import Uses
from torchrig.hashing import fingerprint
from torchrig.measure.comparisons import comparisons_of
from torchrig.measure.journal import Header
from torchrig.measure.readings import cost_metrics, reading_metrics
from torchrig.measure.run_state import ArmRecord, CaseRecord, Inspection, RunState
from torchrig.measure.warnings import arm_warnings, case_warnings, pair_warnings, run_warnings
from torchrig.metrics.registry import metrics_of
from torchrig.metrics.startup import IMPORT_TIME
from torchrig.plan.planning import Arm, Plan
from torchrig.protocol import Description
from torchrig.results import document
from torchrig.results.analysis import describe_rule
from torchrig.results.document import (
    FIRST_CALL,
    FORMAT,
    FORMAT_VERSION,
    Comparison,
    Measurement,
    Result,
)

Probes = Mapping[str, Description]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def assemble(
    run_state: RunState,
    header: Header,
    state: document.State,
    environments: list[document.Environment],
    probes: Probes,
) -> Result:
    plan = run_state.plan
    cases, firsts, others = [], [], []
    uses = Uses(run_state.calls)
    for record in run_state.cases.values():
        case = _case(record, plan, probes)
        cases.append(case)
        for arm in plan.arms:
            if arm.baseline:
                first, *rest = _compare(record, case, arm.baseline, arm.label, plan)
                if record.case.kind == document.CONFORMANCE:
                    called = uses.of(record.case.workload.entry)
                    first.update({} if called is None else {"called": called})
                firsts.append(first)
                others += rest
    hardware: dict[str, dict[str, Any]] = {}
    for probe in probes.values():
        hardware.setdefault(probe["host"], {}).update(probe["hardware"])
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "runs": [_run(run_state, header, state, probes)],
        "hosts": [{"id": host, "hardware": found} for host, found in hardware.items()],
        "environments": environments,
        "arms": [
            {
                "label": arm.label,
                "run": header["run"],
                "environment": arm.environment,
                "params": dict(arm.params),
                "baseline": arm.baseline,
            }
            for arm in plan.arms
        ],
        "definitions": {fingerprint(case.definition): case.definition for case in plan.cases},
        "cases": cases,
        "comparisons": firsts + others,
    }


def _run(
    run_state: RunState, header: Header, state: document.State, probes: Probes
) -> document.Run:
    plan, settings = run_state.plan, run_state.plan.settings
    arms = [arm for record in run_state.cases.values() for arm in record.arms.values()]
    known = [arm.inspection for arm in arms if arm.inspection]
    threads = max((each["threads"] * each["instances"] for each in known), default=1)
    run: document.Run = {
        "id": header["run"],
        "tool": {"name": "torchrig", "version": __version__},
        "started": header["started"],
        "finished": now(),
        "state": state,
        "plan": {
            "seed": settings.seed,
            "suites": [suite.name for suite in plan.suites if suite.name],
            "rounds": settings.rounds,
            "budget_s": settings.budget,
            "timeout_s": settings.timeout,
            "across": str(settings.across) if settings.across else None,
            "flags": list(settings.flags),
        },
        "analysis": describe_rule(plan.rule),
        "rounds": run_state.rounds,
        "sources": {
            suite.name: suite.source for suite in plan.suites if suite.name and suite.source
        },
        "warnings": [*plan.notes, *run_warnings(probes, run_state.rounds, threads)],
    }
    steps = {"iterations": settings.single_steps} if settings.single_steps else {}
    if options := steps | (asdict(settings.fixed_timing) if settings.fixed_timing else {}):
        run["plan"]["options"] = options
    if not settings.timed:
        run["plan"]["timed"], run["warnings"] = False, list(plan.notes)
        del run["analysis"], run["rounds"]
    if settings.sustain is not None:
        run["plan"]["sustain_s"] = settings.sustain
    lanes = sorted(run_state.lanes, key=lambda each: (len(each["cores"]), *each.values()))
    used = [{"cores": each["cores"], "gpu": next(iter(each["gpus"]), None)} for each in lanes]
    run["details"] = {"lanes": used or [{"cores": [], "gpu": None}], "lanes_asked": settings.lanes}
    if folders := {suite.folder.code: suite.folder for suite in plan.suites if suite.folder}:
        run["details"]["folders"] = {code: each.record() for code, each in folders.items()}
    if plan.shard:
        run["plan"]["shard"] = cast(document.Shard, asdict(plan.shard))
    return run


def _case(record: CaseRecord, plan: Plan, probes: Probes) -> document.Case:
    warnings = [text for label, arm in record.arms.items() for text in arm_warnings(label, arm)]
    warnings += case_warnings(record.case) if plan.settings.timed else []
    if record.turns == "round" and len(plan.arms) > 1:
        warnings.append("The arms could not be resident together, so they took turns by round.")
    if record.alone:
        warnings.append(f"{record.alone}. That did not happen alone, so it was then kept alone.")
    case: document.Case = {
        "id": record.case.id,
        "workload": record.case.workload.name,
        "params": record.case.named_params,
        "warnings": list(dict.fromkeys(warnings)),
        "measurements": [_measurement(record, arm, probes[arm.environment]) for arm in plan.arms],
    }
    if record.case.hidden_axes:
        case["hidden_axes"] = record.case.hidden_axes
    if record.case.stores_entry:
        case["entry"] = record.case.workload.entry
    if record.case.output_rules:
        case["output_rules"] = record.case.output_rules
    work = [arm.inspection["work"] for arm in record.arms.values() if arm.inspection]
    if work and work[0] and all(each == work[0] for each in work):
        case["work"] = work[0]
    return cast(document.Case, {**case, **record.case.filled_captions})


def _measurement(record: CaseRecord, arm: Arm, probe: Description) -> Measurement:
    seen = record.arms[arm.label]
    measurement: Measurement = {
        "arm": arm.label,
        "status": "ok",
        "host": probe["host"],
        "definition": fingerprint(record.case.definition),
        "turns": record.turns,
        "rounds": seen.rounds,
        "metrics": {},
    }
    if seen.failure:
        measurement["status"], measurement["reason"] = (
            seen.failure["status"],
            seen.failure["reason"],
        )
        if seen.failure.get("traceback"):
            measurement["traceback"] = seen.failure["traceback"]
        measurement["metrics"] = cost_metrics(seen.failure.get("costs", {}))
    elif not record.done:
        measurement["status"], measurement["reason"] = "missing", "the run ended before this case"
    elif seen.inspection:
        for key in ("allocator", "timing", "threads", "input_hash"):
            measurement[key] = seen.inspection[key]
        judged = _judged(seen)
        others = cost_metrics(_unjudged(record, seen, seen.inspection)) | reading_metrics(seen)
        measurement["metrics"] = judged | {k: v for k, v in others.items() if k not in judged}
        if seen.plot:
            measurement["sustained"] = seen.plot
    elif seen.rounds:  # a program's
        measurement["timing"], measurement["metrics"] = "wall", _judged(seen)
    if seen.curves:
        measurement["curves"] = seen.curves
    if seen.against_eager and not seen.failure:
        measurement["against_eager"] = seen.against_eager
    return measurement


def _judged(seen: ArmRecord) -> dict[str, document.Metric]:
    return {each.name: figure for each in metrics_of(seen) if (figure := each.figure(seen))}


def _unjudged(record: CaseRecord, seen: ArmRecord, inspection: Inspection) -> dict[str, float]:
    """What the first round read, whether or not it served as a screen."""
    figures = {FIRST_CALL: inspection["first_call_ns"], **inspection["costs"], **seen.costs}
    if record.case.is_screened and seen.start and IMPORT_TIME.name in seen.start["values"]:
        figures[IMPORT_TIME.name] = seen.start["values"][IMPORT_TIME.name]
    if seen.graphs and any(any(arm.graphs.values()) for arm in record.arms.values() if arm.graphs):
        figures |= cast(dict[str, float], seen.graphs)
    return figures


def _compare(
    record: CaseRecord, case: document.Case, baseline: str, candidate: str, plan: Plan
) -> list[Comparison]:
    """Also adds to the case's warnings what casts doubt on the comparison."""
    measured = {each["arm"]: each for each in case["measurements"]}
    seen = record.arms[baseline], record.arms[candidate]
    comparisons = comparisons_of(case["id"], (measured[baseline], measured[candidate]), seen, plan)
    if record.case.kind == document.TEST:
        comparisons[0]["details"] = {"compared": document.TEST}
    if comparisons[0]["status"] == "ok":
        case["warnings"] += [text for text in pair_warnings(*seen) if text not in case["warnings"]]
    return comparisons
