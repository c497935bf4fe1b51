"""When two records from different runs are the same thing, and when they can be compared."""

import json

from torchrig.results.document import Environment, Measurement

_NAMES = ("label", "spec")


def content_key(environment: Environment) -> str:
    """Equal for environments that differ only in what they were called."""
    return json.dumps({k: v for k, v in environment.items() if k not in _NAMES}, sort_keys=True)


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
