"""Several results become one. Paired comparisons stay as recorded, and the rest are unpaired."""

from collections.abc import Sequence

from torchrig.results.document import Result
from torchrig.results.identity import content_key
from torchrig.results.labels import original_id, told_apart
from torchrig.results.likeness import baselines_between_runs
from torchrig.results.parts import split, united
from torchrig.results.shards import joined, plan_hash, with_shard_warning
from torchrig.results.unpaired import unpaired_comparisons


def merge(results: Sequence[Result]) -> Result:
    """The first result gives the baseline. It comes back unchanged if the rest add nothing."""
    if len(results) == 1:
        return results[0]
    first = split(results[0])
    parts = list(first)
    for result in results[1:]:
        for part in split(result):
            _add(part, parts)
    if parts == first:
        return results[0]
    return compared(parts)


def compared(parts: Sequence[Result], chosen: str | None = None) -> Result:
    """Unite parts, and compare the baseline of each with `chosen` or its like in an earlier one."""
    distinct: list[Result] = []
    for part in parts:
        distinct.append(told_apart(with_shard_warning(part), distinct))
    result = united(distinct)
    baselines = baselines_between_runs(result, chosen)
    for arm in result["arms"]:
        if baseline := baselines.get(arm["label"]):
            arm["baseline"] = baseline
            result["comparisons"] += unpaired_comparisons(result["cases"], baseline, arm["label"])
    return result


def _add(part: Result, parts: list[Result]) -> None:
    for place, known in enumerate(parts):
        if plan_hash(part) is not None and plan_hash(part) == plan_hash(known):
            parts[place] = joined(known, part)
            return
        if _run_id(part) == _run_id(known) and _seen(part) == _seen(known):
            return
    parts.append(part)


def _run_id(part: Result) -> str:
    return original_id(part["runs"][0]["id"])


def _seen(part: Result) -> list[object]:
    """What a run saw, without the names that merging changes. An edited copy keeps the id."""
    keys = {each["label"]: content_key(each) for each in part["environments"]}
    places = {arm["label"]: place for place, arm in enumerate(part["arms"])}
    measurements = {
        (case["id"], places[each["arm"]]): {**each, "arm": None, "host": None}
        for case in part["cases"]
        for each in case["measurements"]
    }
    return [
        part["runs"][0]["started"],
        [keys[a["environment"]] for a in part["arms"]],
        measurements,
    ]
