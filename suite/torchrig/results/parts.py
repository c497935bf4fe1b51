"""Take a merge apart into results whose arms were measured together, and rename what is in one."""

from collections import defaultdict
from collections.abc import Mapping

from torchrig.results.checks import untimed_arms
from torchrig.results.document import Arm, Case, Comparison, Measurement, Result, Run, Shard


def shard_of(run: Run) -> Shard | None:
    return run["plan"].get("shard") if "plan" in run else None


def without_answers(result: Result) -> Result:
    """They follow from the comparisons, and so don't hold for a result made from this one."""
    copy = result.copy()
    copy.pop("answers", None)
    return copy


def split(result: Result) -> list[Result]:
    """A part for each run, or for all shards of a plan, without the comparisons between parts."""
    groups: dict[tuple[bool, str], list[Run]] = defaultdict(list)
    for run in result["runs"]:
        shard = shard_of(run)
        groups[(True, shard["plan_hash"]) if shard else (False, run["id"])].append(run)
    if len(groups) == 1:
        return [result]
    return [_part(result, runs) for runs in groups.values()]


def unrelated_arms(result: Result) -> list[str]:
    """Among several runs with figures, the baselines of those that are compared with no other."""
    untimed, runs = untimed_arms(result), {arm["label"]: arm["run"] for arm in result["arms"]}
    arms = [arm for arm in result["arms"] if arm["label"] not in untimed]
    if len({arm["run"] for arm in arms}) < 2:
        return []
    pairs = ({arm["run"], runs[arm["baseline"]]} for arm in arms if arm["baseline"])
    linked = {run for pair in pairs if len(pair) > 1 for run in pair}
    return [arm["label"] for arm in arms if not arm["baseline"] and arm["run"] not in linked]


def _part(result: Result, runs: list[Run]) -> Result:
    ids = {run["id"] for run in runs}
    labels = {arm["label"] for arm in result["arms"] if arm["run"] in ids}
    arms: list[Arm] = [
        arm if arm["baseline"] in labels else {**arm, "baseline": None}
        for arm in result["arms"]
        if arm["label"] in labels
    ]
    cases: list[Case] = []
    for case in result["cases"]:
        own = [each for each in case["measurements"] if each["arm"] in labels]
        if own or not case["measurements"]:
            cases.append({**case, "measurements": own})
    kept = {case["id"] for case in cases}
    environments = {arm["environment"] for arm in arms}
    return {
        **without_answers(result),
        "runs": runs,
        "environments": [e for e in result["environments"] if e["label"] in environments],
        "arms": arms,
        "cases": cases,
        "comparisons": [
            each
            for each in result["comparisons"]
            if {each["baseline"], each["candidate"]} <= labels and each["case"] in kept
        ],
    }


def renamed(
    part: Result,
    *,
    runs: Mapping[str, str],
    hosts: Mapping[str, str],
    environments: Mapping[str, str],
    arms: Mapping[str, str],
) -> Result:
    """A copy with new names, and every reference following. A name that isn't mapped stays."""

    def arm(label: str) -> str:
        return arms.get(label, label)

    def comparison(old: Comparison) -> Comparison:
        new: Comparison = {
            **old,
            "baseline": arm(old["baseline"]),
            "candidate": arm(old["candidate"]),
        }
        if closer := old.get("closer"):
            new["closer"] = arm(closer)
            if old["reason"]:
                new["reason"] = old["reason"].replace(
                    f"float64 agrees with {closer}", f"float64 agrees with {arm(closer)}"
                )
        return new

    def measurement(old: Measurement) -> Measurement:
        new: Measurement = {**old, "arm": arm(old["arm"])}
        if "host" in old:
            new["host"] = hosts.get(old["host"], old["host"])
        return new

    return {
        **part,
        "runs": [{**run, "id": runs.get(run["id"], run["id"])} for run in part["runs"]],
        "hosts": [{**host, "id": hosts.get(host["id"], host["id"])} for host in part["hosts"]],
        "environments": [
            {**each, "label": environments.get(each["label"], each["label"])}
            for each in part["environments"]
        ],
        "arms": [
            {
                **each,
                "label": arm(each["label"]),
                "run": runs.get(each["run"], each["run"]),
                "environment": environments.get(each["environment"], each["environment"]),
                "baseline": each["baseline"] and arm(each["baseline"]),
            }
            for each in part["arms"]
        ],
        "cases": [
            {**case, "measurements": [measurement(each) for each in case["measurements"]]}
            for case in part["cases"]
        ],
        "comparisons": [comparison(each) for each in part["comparisons"]],
    }


def united(parts: list[Result]) -> Result:
    """One result from parts in which equal names mean equal things."""
    cases: dict[str, Case] = {}
    for case in (case for part in parts for case in part["cases"]):
        known = cases.setdefault(case["id"], {**case, "warnings": [], "measurements": []})
        known["warnings"] += [each for each in case["warnings"] if each not in known["warnings"]]
        known["measurements"] += case["measurements"]
        if "details" in case:
            known["details"] = case["details"] | known.get("details", {})
        if "work" in case and known.get("work") != case["work"]:
            known.pop("work", None)  # a throughput from it would be wrong for one of the arms
    return {
        **without_answers(parts[0]),
        "runs": [run for part in parts for run in part["runs"]],
        "hosts": list({host["id"]: host for part in parts for host in part["hosts"]}.values()),
        "environments": list({e["label"]: e for p in parts for e in p["environments"]}.values()),
        "arms": [arm for part in parts for arm in part["arms"]],
        "definitions": {key: each for part in parts for key, each in part["definitions"].items()},
        "cases": list(cases.values()),
        "comparisons": [each for part in parts for each in part["comparisons"]],
    }
