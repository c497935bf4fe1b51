"""`--fail-on`: what turns a result into exit code 1."""

from collections.abc import Collection, Iterator

from torchrig.errors import InputError
from torchrig.metrics.registry import METRICS
from torchrig.results.document import TIME, Comparison, Result
from torchrig.stats.verdicts import FIRST_LOOK


def gate_names() -> tuple[str, ...]:
    own = dict.fromkeys(metric.gate for metric in METRICS.values())
    return (*own, "mismatch", "undecided", "failed")


def require_comparison(gates: Collection[str], arms: int) -> None:
    comparing = sorted(set(gates) - {"failed"})
    if comparing and arms < 2:
        raise InputError(
            f"--fail-on {','.join(comparing)} compares arms, and there is only one. "
            "Add a second -e, or --across."
        )


def tripped(result: Result, gates: Collection[str]) -> list[str]:
    """One line for each thing that trips a gate. A gate can't pass by measuring nothing."""
    if not gates:
        return []
    require_comparison(gates, len(result["arms"]))
    lines = [
        f"{comparison['case']} ({comparison['candidate']}): {cause}"
        for comparison in result["comparisons"]
        for cause in _causes(comparison, gates)
    ]
    # A baseline that never worked is the candidate's gain, unless these gates ask for more.
    # One that failed after some rounds may have taken a verdict with it.
    strict = "failed" in gates or "undecided" in gates
    judged = {(each["case"], each["candidate"]) for each in result["comparisons"]}
    lines += [
        f"{case['id']} ({each['arm']}): {each['status']}"
        for case in result["cases"]
        for each in case["measurements"]
        if each["status"] not in ("ok", "unsupported")
        and (case["id"], each["arm"]) not in judged
        and (strict or each["rounds"])
    ]
    lines += [
        f"{case['id']} ({each['arm']}): mismatch with eager"
        for case in result["cases"]
        for each in case["measurements"]
        if "mismatch" in gates
        and (case["id"], each["arm"]) in judged
        and "against_eager" in each
        and not each["against_eager"]["agree"]
    ]
    return lines + list(_nothing_shown(result, gates))


def _nothing_shown(result: Result, gates: Collection[str]) -> Iterator[str]:
    for run in result["runs"]:
        if run["state"] in ("interrupted", "failed"):
            yield f"run {run['id']} did not finish: {run['state']}"
    statuses = [each["status"] for each in result["comparisons"]]
    if len(result["arms"]) == 1:
        statuses = [each["status"] for case in result["cases"] for each in case["measurements"]]
    if "ok" not in statuses:
        yield "nothing was measured in every arm"
        return
    if "mismatch" in gates and not any(each["outputs"] for each in result["comparisons"]):
        yield "no outputs could be compared"
    timed = [
        each
        for each in result["comparisons"]
        if each["metric"] == TIME and each["paired"] and each["status"] == "ok"
    ]
    for gate in sorted({metric.gate for metric in METRICS.values()}.intersection(gates)):
        names = {name for name, metric in METRICS.items() if metric.gate == gate}
        seen = {
            _pair(each)
            for each in result["comparisons"]
            if each["metric"] in names and each["status"] == "ok"
        }
        for each in timed:
            if _pair(each) not in seen:
                yield f"{each['case']} ({each['candidate']}): its {gate} was not measured"


def _pair(comparison: Comparison) -> tuple[str, str, str]:
    return comparison["case"], comparison["baseline"], comparison["candidate"]


def _causes(comparison: Comparison, gates: Collection[str]) -> Iterator[str]:
    baseline, candidate = comparison["baseline_status"], comparison["candidate_status"]
    if candidate == "unsupported" and baseline == "ok":
        yield "no longer supported"
    elif candidate not in ("ok", "unsupported"):
        yield candidate
    elif baseline == candidate == "ok":
        if not comparison["paired"]:
            yield "unpaired"
        elif comparison["metric"] != TIME and (metric := METRICS.get(comparison["metric"])):
            tripping = (metric.worse, "undecided") if "undecided" in gates else (metric.worse,)
            if metric.gate in gates and comparison["verdict"] in tripping:
                yield f"{metric.name} {comparison['verdict']}"
        elif comparison["rounds"] < FIRST_LOOK:
            yield f"only {comparison['rounds']} of the {FIRST_LOOK} rounds that a verdict needs"
        elif comparison["verdict"] in gates:
            yield str(comparison["verdict"])
        if "mismatch" in gates and comparison["outputs"] and not comparison["outputs"]["agree"]:
            yield "mismatch"
