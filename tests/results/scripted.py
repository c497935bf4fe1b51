"""Results with scripted times. No figure here was measured."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rig import call as torchrig
from torchrig.metrics.kinds import Stored
from torchrig.metrics.registry import CHECKS, METRICS
from torchrig.results.analysis import blank_comparison, compare, describe_rule
from torchrig.results.files import as_result
from torchrig.results.parts import without_answers
from torchrig.stats.verdicts import Rule, plan_looks

FOREIGN = Path(__file__).parent / "foreign"
RULE = Rule(0.05, 4, plan_looks())
_WOBBLE = (1, -1, 0.5, -0.5, 0.25, -0.25, 0.75, -0.75)


def scripted(
    cases: Mapping[str, Sequence[float | str]],
    labels: Sequence[str] = ("old", "new"),
    *,
    run: str = "run",
    day: int = 1,
    torch: Sequence[str] = (),
    rounds: int = 8,
    noise: float = 0.002,
    definition: str = "d",
    shard: tuple[int, int] | None = None,
    host: str = "host",
    peak: int | None = None,
    outputs: Mapping[Any, str] | None = None,
) -> Any:
    """One run whose first arm is the baseline. A case has a time in ns, or a status, an arm.

    `outputs` has their verdict by case, or by case and candidate, where it is not `identical`.
    """
    plan: dict[str, Any] = {"seed": 1, "suites": [], "rounds": None, "budget_s": None}
    plan |= {"timeout_s": 60, "across": None}
    if shard:
        plan["shard"] = {"index": shard[0], "count": shard[1], "plan_hash": "plan"}
    result: Any = {
        "format": "torchrig-result",
        "format_version": 2,
        "runs": [
            {"id": run, "tool": {"name": "torchrig", "version": "0"}, "state": "complete"}
            | {"started": f"2026-01-{day:02}T00:00:00+00:00", "finished": None, "warnings": []}
            | {"plan": plan, "analysis": describe_rule(RULE)}
        ],
        "hosts": [{"id": host, "hardware": {"cpu": f"{host}'s CPU"}}],
        "environments": [
            {"label": label, "target": "cpu", "torch": version, "pinned": True}
            | {"packages": {"torch": version}, "variables": {}}
            for label, version in zip(labels, torch or ["2.0.0"] * len(labels), strict=True)
        ],
        "arms": [
            {"label": label, "run": run, "environment": label, "params": {}}
            | {"baseline": labels[0] if place else None}
            for place, label in enumerate(labels)
        ],
        "definitions": {definition: {}},
        "cases": [],
        "comparisons": [],
    }
    checked = []
    for case, scripts in cases.items():
        sides = [
            _measurement(script, rounds, noise * (-1) ** place)
            | {"arm": label, "host": host, "definition": definition, "timing": "wall"}
            for place, (label, script) in enumerate(zip(labels, scripts, strict=True))
        ]
        for side in sides:
            if peak and side["status"] == "ok":
                side["metrics"] |= sampled("peak_host_memory", [peak] * rounds)
                screen = Stored([], {}, {"startup_memory": peak})
                side["metrics"]["startup_memory"] = METRICS["startup_memory"].figure(screen)
        result["cases"].append(
            {"id": case, "workload": case, "params": {}, "warnings": [], "measurements": sides}
        )
        for side in sides[1:]:
            comparison, *others = compare(case, sides[0], side, RULE)
            given = outputs or {}
            verdict = given.get((case, side["arm"]), given.get(case, "identical"))
            checks = check_rows(blank_comparison(case, sides[0], side), verdict)
            result["comparisons"] += [comparison | {"outputs": checks[0]["outputs"]}, *others]
            checked += checks
    result["comparisons"] += checked
    return as_result([result])


def checked(cases: Mapping[str, Sequence[float | str]], *labels: str, **options: Any) -> Any:
    """A run of check. Any number in `cases` stands for an arm in which the case ran."""
    result = scripted(cases, labels or ("old", "new"), **options)
    result["runs"][0]["plan"]["timed"] = False
    del result["runs"][0]["analysis"]
    for side in (side for case in result["cases"] for side in case["measurements"]):
        side["rounds"], side["metrics"] = [], {}
    result["comparisons"] = [each for each in result["comparisons"] if each["metric"] in CHECKS]
    return as_result([result])


def row_of(result: Any, case: str, metric: str = "outputs") -> Any:
    return next(e for e in result["comparisons"] if (e["case"], e["metric"]) == (case, metric))


def check_rows(blank: Any, verdict: str) -> list[Any]:
    if blank["status"] != "ok":
        return [blank | {"metric": "outputs"}]
    row = blank | {"metric": "outputs", "verdict": verdict}
    row["reason"] = "as scripted" if verdict in ("differs", "unchecked") else None
    row["outputs"] = None if verdict == "unchecked" else {"agree": verdict != "differs"}
    return [row, blank | {"metric": "warnings", "verdict": "same"}]


def sampled(name: str, values: list[int]) -> Any:
    return {name: METRICS[name].figure(Stored([], {name: values}))}


def time_metric(rounds: Any) -> Any:
    return METRICS["time"].figure(Stored(rounds, {}))


def _measurement(script: float | str, count: int, noise: float) -> Any:
    if isinstance(script, str):
        return {"status": script, "reason": "as scripted", "rounds": [], "metrics": {}}
    rounds: Any = [
        {"round": n, "steps": 1000, "blocks_ns": [round(1000 * script * (1 + noise) ** wobble)] * 3}
        for n, wobble in enumerate(_WOBBLE[:count], 1)
    ]
    return {"status": "ok", "rounds": rounds, "metrics": {"time": time_metric(rounds)}}


def saved(document: Any, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def reported(*arguments: object) -> Any:
    """The valid result that `report --format json` prints, less its answers."""
    outcome = torchrig("report", *arguments, "--format", "json")
    assert outcome.code == 0, outcome.err
    return without_answers(as_result([json.loads(outcome.out)]))


def refusal(*arguments: object) -> str:
    outcome = torchrig(*arguments)
    assert (outcome.code, outcome.out) == (2, ""), outcome.err
    return outcome.err


def figures(result: Any) -> dict[Any, Any]:
    """A one-arm result's (value, unit, direction) by case and metric, or a failed case's status."""
    found: dict[Any, Any] = {}
    for case in result["cases"]:
        [measurement] = case["measurements"]
        if measurement["status"] != "ok":
            found[case["id"]] = measurement["status"]
        for name, each in measurement["metrics"].items():
            found[case["id"], name] = each["value"], each["unit"], each["better"]
    return found
