"""Each release of torch against the one before it, where a result has three or more."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

from packaging.version import Version

from torchrig.results.baseline import paired_anew
from torchrig.results.checks import untimed_arms
from torchrig.results.document import Arm, Comparison, Result
from torchrig.results.parts import split
from torchrig.results.trend import FEWEST_POINTS, release_of, series_of
from torchrig.results.unpaired import unpaired_comparisons

Pair = tuple[str, str]  # a baseline and a candidate


def neighbours(result: Result) -> list[Pair]:
    """The arms of each two releases that follow each other, oldest first."""
    parts = {arm["label"]: n for n, part in enumerate(split(result)) for arm in part["arms"]}

    def distance(pair: tuple[Arm, Arm]) -> tuple[bool, bool]:
        old, new = pair
        return parts[old["label"]] != parts[new["label"]], new["baseline"] != old["label"]

    nearest = (
        min(product(older, newer), key=distance)
        for history in _histories(result)
        for older, newer in pairwise(history)
    )
    return [(old["label"], new["label"]) for old, new in nearest]


def lacking_comparisons(result: Result, pairs: Sequence[Pair]) -> list[Comparison]:
    """Those of the pairs that the result does not hold: paired within a run, or else unpaired."""
    held = {(arm["baseline"], arm["label"]) for arm in result["arms"]}
    lacking = [pair for pair in pairs if pair not in held]
    found = []
    for part in split(result) if lacking else ():
        labels = {arm["label"] for arm in part["arms"]}
        if within := [pair for pair in lacking if labels.issuperset(pair)]:
            found += paired_anew(part, within, len(part["arms"]) - 1 + len(within))
            lacking = [pair for pair in lacking if pair not in within]
    return found + [row for pair in lacking for row in unpaired_comparisons(result["cases"], *pair)]


def _histories(result: Result) -> Iterator[list[list[Arm]]]:
    """For each series, the arms of each release. A check's arms meet only each other."""
    environments = {each["label"]: each for each in result["environments"]}
    untimed, series = untimed_arms(result), series_of(result)
    found: dict[tuple[str, str], dict[Version, list[Arm]]] = defaultdict(lambda: defaultdict(list))
    for arm in result["arms"]:
        if release := release_of(environments[arm["environment"]]):
            run = arm["run"] if arm["label"] in untimed else ""
            found[series[arm["label"]], run][release].append(arm)
    for releases in found.values():
        if len(releases) >= FEWEST_POINTS:
            yield [releases[each] for each in sorted(releases)]
