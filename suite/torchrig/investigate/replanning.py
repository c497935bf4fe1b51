"""The cases, arms and settings of a result, as a plan again. No original file is needed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torchrig.catalog.kinds import KINDS
from torchrig.catalog.marking import PATHS
from torchrig.catalog.workload import Workload
from torchrig.catalog.workloads import WORKLOADS
from torchrig.errors import InputError, unknown
from torchrig.metrics.registry import OUTPUTS
from torchrig.plan.cases import Case, default_case, spell
from torchrig.plan.planning import Across, Arm, FixedTiming, Plan, Settings, rule_for
from torchrig.plan.selection import matching, only
from torchrig.plan.suites import Suite
from torchrig.results import document
from torchrig.results.baseline import require_arm
from torchrig.results.document import TIME, Comparison, Result, Run
from torchrig.results.parts import split


def measured_part(result: Result, run: str | None) -> Result:
    """The one run, or the shards of the one plan, that is meant."""
    parts = [part for part in split(result) if "plan" in part["runs"][0]]
    if not parts:
        raise InputError("This result was imported, so it does not say what was run.")
    ids = {each["id"]: part for part in parts for each in part["runs"]}
    if run is not None:
        if run not in ids:
            raise unknown("run", run, ids)
        return ids[run]
    if len(parts) > 1:
        choices = ", ".join(f"{p['runs'][0]['id']!r} of {p['runs'][0]['started']}" for p in parts)
        raise InputError(f"This result has several runs. Choose one with --run: {choices}.")
    return parts[0]


def chosen_cases(result: Result, keywords: str | None, ids: Sequence[str]) -> list[document.Case]:
    by_id = {case["id"]: case for case in result["cases"]}
    if not by_id:
        raise InputError("This result has no cases.")
    for name in ids:
        if name not in by_id:
            raise unknown("case", name, by_id)
    names = {name: by_id[name]["workload"] for name in ids or by_id}
    return [by_id[name] for name in matching(keywords, names)]


def chosen_case(result: Result, keywords: str | None, ids: Sequence[str]) -> document.Case:
    if any(case["id"] == keywords for case in result["cases"]):
        keywords, ids = None, [str(keywords)]
    cases = {case["id"]: case for case in chosen_cases(result, keywords, ids)}
    return cases[only(list(cases))]


def chosen_comparison(result: Result, case: str, arm: str | None) -> Comparison:
    """That of time or, if nothing was timed, of outputs. `arm` is the candidate."""
    if arm is not None:
        require_arm(result, arm)
    by_pair = {
        (each["baseline"], each["candidate"]): each
        for metric in (OUTPUTS.name, TIME)
        for each in result["comparisons"]
        if (each["case"], each["metric"]) == (case, metric) and arm in (None, each["candidate"])
    }
    found = list(by_pair.values())
    if not found:
        raise InputError(f"This result does not compare {case!r} with a baseline.")
    if len(found) > 1:
        arms = ", ".join(repr(each["candidate"]) for each in found)
        raise InputError(f"Several arms have a baseline. Choose one with --arm: {arms}.")
    return found[0]


def arms_of(result: Result, comparison: Comparison | None = None) -> list[Arm]:
    """All, or the two of a comparison."""
    arms = {
        each["label"]: Arm(each["label"], each["environment"], each["params"], each["baseline"])
        for each in result["arms"]
    }
    if comparison is None:
        return list(arms.values())
    baseline, candidate = arms[comparison["baseline"]], arms[comparison["candidate"]]
    return [replace(baseline, baseline=None), replace(candidate, baseline=baseline.label)]


def replan(
    result: Result, records: Sequence[document.Case], arms: Sequence[Arm], **changes: Any
) -> Plan:
    """`changes` are to the recorded settings. The error is shared among as many as before."""
    run = run_of(result, arms[-1].label)
    settings = replace(_settings(run, arms), **changes)
    cases = tuple(case_of(result, record, arms) for record in records)
    rule = rule_for(len(cases), arms, settings)
    if "analysis" in run:
        rule = replace(rule, comparisons=max(rule.comparisons, run["analysis"]["comparisons"]))
    suites = (
        Suite(None, cases),
        *(Suite(name, (), run.get("sources", {}).get(name)) for name in run["plan"]["suites"]),
    )
    return Plan(suites, cases, tuple(arms), settings, rule)


def run_of(result: Result, label: str) -> Run:
    wanted = next(arm["run"] for arm in result["arms"] if arm["label"] == label)
    run = next(run for run in result["runs"] if run["id"] == wanted)
    if "plan" not in run or ("analysis" not in run and run["plan"].get("timed", True)):
        raise InputError(f"{label!r} was imported, so the result does not say what was run.")
    return run


def _settings(run: Run, arms: Sequence[Arm]) -> Settings:
    plan, options = run["plan"], dict(run["plan"].get("options", {}))
    if not all(isinstance(each, int | float | None) for each in options.values()):
        raise InputError("The options of this result's plan are not numbers.")
    axis = next(iter(arms[-1].params), None)
    given = [arm.params.get(axis or "") for arm in arms]
    values = tuple({spell(value): value for value in given}.values())
    fixed_timing = {name: options[name] for name in FixedTiming.__annotations__ if name in options}
    return Settings(
        plan["seed"],
        run["analysis"]["margin"] if "analysis" in run else Settings.margin,
        plan["rounds"],
        plan["budget_s"],
        plan["timeout_s"],
        Across(axis, values) if axis else None,
        options.get("iterations"),
        FixedTiming(**fixed_timing) if fixed_timing else None,
        timed=plan.get("timed", True),
        sustain=plan.get("sustain_s"),
        # More lanes may not fit this machine, but one was perhaps asked for to keep cases apart.
        lanes=1 if run.get("details", {}).get("lanes_asked") == 1 else None,
    )


def case_of(result: Result, record: document.Case, arms: Sequence[Arm]) -> Case:
    """A built-in workload is today's. Any other is as the result defines it."""
    key = definition_key(record, arms[-1].label)
    try:
        case = _case(record, dict(result["definitions"][key or ""]), arms[-1].params)
        for arm in arms:
            case.with_values(arm.params)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"The result does not define {record['id']!r} in full.") from error
    if case.id != record["id"]:
        raise InputError(f"The parameters of {record['id']!r} are those of {case.id!r}.")
    return case


def definition_key(record: document.Case, label: str) -> str | None:
    return next((m.get("definition") for m in record["measurements"] if m["arm"] == label), None)


def _case(record: document.Case, definition: dict[str, Any], varied: Mapping[str, Any]) -> Case:
    name, allocator = record["workload"], definition.pop("allocator")
    linked = set(definition.pop("linked_axes", ()))
    known, hidden = WORKLOADS.get(name), record.get("hidden_axes", [])
    if known and all(known.definition.get(k) == definition.get(k) for k in ("kind", "builder")):
        base = replace(default_case(known), params={})
    else:
        base = default_case(
            Workload(name, "recorded", definition, {}, entry=_entry(record, definition))
        )
        axes = {axis: value for axis, value in base.axes.items() if axis not in hidden}
        # An id shows an axis at its default only if that is a parameter too.
        linked |= {
            k
            for k, v in record["params"].items()
            if k in axes and spell(v).lower() == spell(axes[k])
        }
        given = {**record["params"], **varied}
        own = {k: v for k, v in given.items() if k not in axes or k in linked}
        base = replace(
            base,
            workload=replace(base.workload, params=own),
            params={k: v for k, v in own.items() if k not in varied and k not in linked},
            linked=frozenset(linked),
            hidden=frozenset(hidden),
        )
    captions: dict[str, str] = {
        key: str(record.get(key)) for key in ("label", "sub_label", "description") if key in record
    }
    rest = {k: v for k, v in record["params"].items() if k not in base.params}
    rules = record.get("output_rules", {})
    return replace(
        base.with_values(rest), allocator=allocator, captions=captions, output_rules=rules
    )


def _entry(record: document.Case, definition: Mapping[str, Any]) -> dict[str, Any]:
    if KINDS[definition["kind"]].stores_entry:
        return record["entry"]
    if definition.get("builder") == "own":  # `__file__` is then in the current folder
        return {PATHS: {name: str(Path.cwd() / name) for name in definition["sources"]}}
    return {}
