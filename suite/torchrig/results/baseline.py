"""`--baseline`: compare with another arm than the one that a result was made with."""

from collections import defaultdict
from collections.abc import Sequence

from torchrig.errors import InputError
from torchrig.metrics.registry import OUTPUTS
from torchrig.results.analysis import blank_comparison, compare, recorded_rule
from torchrig.results.checks import is_timed
from torchrig.results.consistency import uneven_round
from torchrig.results.document import TIME, Comparison, Result, Run
from torchrig.results.inferred_outputs import inferred_outputs
from torchrig.results.merging import compared
from torchrig.results.parts import split
from torchrig.results.unpaired import measurement_in, unpaired_comparison


def require_arm(result: Result, label: str) -> None:
    labels = [arm["label"] for arm in result["arms"]]
    if label not in labels:
        raise InputError(
            f"No arm is labelled {label!r}. There are: {', '.join(map(repr, labels))}."
        )


def rebased(result: Result, label: str) -> Result:
    """The other arms of `label`'s run are paired with it anew, and other runs unpaired."""
    require_arm(result, label)
    parts = split(result)
    home = next(part for part in parts if any(arm["label"] == label for arm in part["arms"]))
    others = (part for part in parts if part is not home)
    return compared([_paired_with(home, label), *others], label)


def _paired_with(part: Result, label: str) -> Result:
    moved = [arm["label"] for arm in part["arms"] if label not in (arm["label"], arm["baseline"])]
    if not moved:
        return part
    runs = [
        _marked(run, label, len(part["cases"]) * (len(part["arms"]) - 1)) for run in part["runs"]
    ]
    comparisons: list[Comparison] = [c for c in part["comparisons"] if c["baseline"] == label]
    comparisons = [each for each in comparisons if each["candidate"] not in moved]
    comparisons += paired_anew(part, [(label, other) for other in moved], len(part["arms"]) - 1)
    return {
        **part,
        "runs": runs,
        "arms": [{**a, "baseline": None if a["label"] == label else label} for a in part["arms"]],
        "comparisons": comparisons,
    }


def paired_anew(part: Result, pairs: Sequence[tuple[str, str]], judged: int) -> list[Comparison]:
    """Compare arms of one run from its rounds. The verdicts allow for `judged` pairs in all."""
    run, rule = part["runs"][0], None
    if analysis := run.get("analysis"):
        count = max(analysis["comparisons"], len(part["cases"]) * judged)
        rule = recorded_rule({**analysis, "comparisons": count})
    outputs = defaultdict(list)
    for each in part["comparisons"]:
        if each["metric"] == OUTPUTS.name and each["paired"]:
            outputs[each["case"]].append(each)
    comparisons: list[Comparison] = []
    for case in part["cases"]:
        for baseline, candidate in pairs:
            sides = measurement_in(case, baseline), measurement_in(case, candidate)
            row = inferred_outputs(blank_comparison(case["id"], *sides), outputs[case["id"]])
            if rule and uneven_round(*sides) is None:
                time, *others = compare(case["id"], *sides, rule)
                comparisons += [{**time, "outputs": row["outputs"]}, *others]
            elif is_timed(run):
                comparisons.append(unpaired_comparison(case["id"], *sides, TIME))
            comparisons += [row] if outputs[case["id"]] else []
    return comparisons


def _marked(run: Run, label: str, comparisons: int) -> Run:
    """The run stopped by its own baseline, so these verdicts are a new analysis."""
    if not (old := run.get("analysis")):
        inferred = f"How outputs compare with {label}'s is inferred from the recorded pairs."
        return run if is_timed(run) else {**run, "warnings": [*run["warnings"], inferred]}
    return {
        **run,
        "analysis": {
            **old,
            "comparisons": max(old["comparisons"], comparisons),
            "original_margin": old.get("original_margin", old["margin"]),
        },
        "warnings": [*run["warnings"], f"The verdicts are a new analysis, against {label}."],
    }
