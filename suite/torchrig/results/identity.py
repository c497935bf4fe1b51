"""When two records from different runs are the same thing, and when they can be compared."""

import json

from torchrig.results.document import Environment, Measurement, Result

_NAMES = ("label", "spec")


def content_key(environment: Environment) -> str:
    """Equal for environments that differ only in what they were called."""
    return json.dumps({k: v for k, v in environment.items() if k not in _NAMES}, sort_keys=True)


def arm_keys(result: Result) -> dict[str, str]:
    """By label. Equal for the arms of a conformance run and a timed run that were asked for alike.

    The first of these sets how idle threads wait, which is no part of what it tests.
    """
    keys = {}
    for each in result["environments"]:
        variables = {k: v for k, v in each["variables"].items() if k != "OMP_WAIT_POLICY"}
        keys[each["label"]] = content_key({**each, "variables": variables})
    return {
        arm["label"]: json.dumps([keys[arm["environment"]], arm["params"]], sort_keys=True)
        for arm in result["arms"]
    }


def obstacle(baseline: Measurement, candidate: Measurement, metric: str) -> str | None:
    """Why a ratio of `metric` would mean nothing. What only one side records is no obstacle."""
    old, new = baseline.get("definition"), candidate.get("definition")
    # An import's key is TOOL/HASH: different tools describe one case differently.
    if old and new and old != new and old.rpartition("/")[0] == new.rpartition("/")[0]:
        return "the case's definition changed"
    old, new = baseline.get("timing"), candidate.get("timing")
    if old and new and old != new:
        return f"the clocks differ: {old} and {new}"
    before, after = baseline["metrics"][metric], candidate["metrics"][metric]
    if before["unit"] != after["unit"]:
        return f"the units differ: {before['unit'] or 'none'} and {after['unit'] or 'none'}"
    if before["better"] != after["better"]:
        return f"the directions differ: {before['better']} and {after['better']} is better"
    return None
