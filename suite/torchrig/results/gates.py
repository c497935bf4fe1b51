"""`--fail-on`: what turns a result into exit code 1."""

from collections.abc import Collection, Iterator

from torchrig.errors import InputError
from torchrig.metrics.registry import CHECKS, METRICS, OUTPUTS, metric_named, screened_metrics
from torchrig.metrics.startup import IMPORT_TIME
from torchrig.results.checks import has_compared, is_mended, untimed_arms
from torchrig.results.document import FAILURES, TEST, TIME, Comparison, Result
from torchrig.results.parts import unrelated_arms
from torchrig.stats.verdicts import FIRST_LOOK

ANY, STARTUP = "any", IMPORT_TIME.gate


def gate_names() -> tuple[str, ...]:
    return (*_timed_gates(), *_check_gates(), "undecided", "failed", ANY)


def _timed_gates() -> list[str]:
    return list(dict.fromkeys(metric.gate for metric in METRICS.values()))


def _check_gates() -> list[str]:
    return [gate for check in CHECKS.values() for gate in check.gates.values()]


def require_comparison(gates: Collection[str], arms: int) -> None:
    comparing = sorted(set(gates) - {"failed"})
    if comparing and arms < 2:
        raise InputError(
            f"--fail-on {','.join(comparing)} compares arms, and there is only one. "
            "Add a second -e, or --across."
        )


def require_untimed(gates: Collection[str]) -> None:
    if timed := [gate for gate in (*_timed_gates(), "undecided") if gate in gates]:
        raise InputError(
            f"--fail-on {timed[0]} needs rounds, and check has none. Use torchrig run."
        )


def tripped(result: Result, gates: Collection[str]) -> list[str]:
    """One line for each thing that trips a gate. A gate can't pass by measuring nothing."""
    if not gates:
        return []
    require_comparison(gates, len(result["arms"]))
    named = gates
    unscreened = STARTUP in gates and not _has_screens(result)
    if ANY in gates:
        timed = any(run.get("plan", {}).get("timed", True) for run in result["runs"])
        gates = {*gates, "failed", *_check_gates(), *([*_timed_gates(), "undecided"] * timed)}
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
    # A screen that sees nothing has no row.
    lines += _nothing_shown(result, set(gates) - {STARTUP}, named)
    lines += _uncompared(result) if set(gates) - {"failed"} else []
    lines += ["the start-up of no case was measured"] * unscreened
    return list(dict.fromkeys(lines))


def _uncompared(result: Result) -> list[str]:
    baselines = {arm["baseline"] for arm in result["arms"]}
    alone = (label for label in unrelated_arms(result) if label not in baselines)
    return [f"{label} is compared with no other arm" for label in alone]


def _has_screens(result: Result) -> bool:
    measurements = (each for case in result["cases"] for each in case["measurements"])
    return any("screen" in metric for each in measurements for metric in each["metrics"].values())


def _nothing_shown(result: Result, gates: Collection[str], named: Collection[str]) -> Iterator[str]:
    """`any` asks no time of a check that is reported beside a timed run. A `named` gate does."""
    implied, untimed = {*_timed_gates()} - {*named}, untimed_arms(result)
    for run in result["runs"]:
        if run["state"] in ("interrupted", "failed"):
            yield f"run {run['id']} did not finish: {run['state']}"
    statuses = [each["status"] for each in result["comparisons"]]
    if len(result["arms"]) == 1:
        statuses = [each["status"] for case in result["cases"] for each in case["measurements"]]
    mended = any(map(is_mended, result["comparisons"]))
    if "ok" not in statuses and not mended:
        yield "nothing was measured in every arm"
        return
    rows = [each for each in result["comparisons"] if each["paired"] and each["status"] == "ok"]
    compared = (e for e in rows if e["metric"] == OUTPUTS.name and e["verdict"] != "unchecked")
    if "mismatch" in gates and not any(compared) and not mended:
        yield "no outputs could be compared"
    wanted = {gate: f"its {gate} was not measured" for gate in _timed_gates()}
    wanted |= {"slower": "it was not timed", "unchecked": "its outputs were not compared"}
    wanted |= {"warnings": "its warnings were not recorded"}
    screened = {metric.name for metric in screened_metrics()}
    for gate in (gate for gate in wanted if gate in gates):
        names = {name for name, metric in METRICS.items() if metric.gate == gate}
        names |= {name for name, check in CHECKS.items() if gate in check.gates.values()}
        seen = {_pair(each) for each in rows if each["metric"] in names - screened}
        for each in (e for e in rows if gate not in implied or e["candidate"] not in untimed):
            if _pair(each) not in seen:
                yield f"{each['case']} ({each['candidate']}): {wanted[gate]}"


def _pair(comparison: Comparison) -> tuple[str, str, str]:
    return comparison["case"], comparison["baseline"], comparison["candidate"]


def _causes(comparison: Comparison, gates: Collection[str]) -> Iterator[str]:
    baseline, candidate = comparison["baseline_status"], comparison["candidate_status"]
    name, verdict = comparison["metric"], comparison["verdict"]
    if has_compared(comparison, TEST) and (baseline in FAILURES or candidate == "unsupported"):
        # A suite may have failures of long standing, and tests that ask to be skipped.
        if candidate in FAILURES and {"failed", "unchecked"} & {*gates}:
            yield f"{candidate} in both arms"
        elif "unchecked" in gates and baseline != candidate == "unsupported":
            yield "skipped"
    elif candidate == "unsupported" and baseline == "ok":
        yield "no longer supported"
    elif candidate not in ("ok", "unsupported"):
        yield candidate
    elif baseline != "ok":
        if "unchecked" in gates and name == OUTPUTS.name and baseline != candidate:
            yield f"unchecked, for the baseline's status is {baseline}"
    elif not comparison["paired"]:
        yield "unpaired"
    elif check := CHECKS.get(name):
        if (gate := check.gates.get(str(verdict))) in gates:
            yield str(gate)
    elif name != TIME and (metric := metric_named(name)):
        tripping = (metric.worse, "undecided") if "undecided" in gates else (metric.worse,)
        if metric.gate in gates and verdict in tripping:
            yield f"{name} {verdict}"
    elif comparison["rounds"] < FIRST_LOOK:
        yield f"only {comparison['rounds']} of the {FIRST_LOOK} rounds that a verdict needs"
    elif verdict in gates:
        yield str(verdict)
