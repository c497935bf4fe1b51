"""`--baseline`: compare with another arm than the one that a result was made with."""

from collections.abc import Mapping

from torchrig.errors import InputError
from torchrig.results.analysis import compare, recorded_rule
from torchrig.results.consistency import uneven_round
from torchrig.results.document import TIME, Agreement, Comparison, Result, Run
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
    return compared([_paired_with(home, label), *(part for part in parts if part is not home)])


def _paired_with(part: Result, label: str) -> Result:
    moved = [arm["label"] for arm in part["arms"] if label not in (arm["label"], arm["baseline"])]
    if not moved:
        return part
    runs = [
        _marked(run, label, len(part["cases"]) * (len(part["arms"]) - 1)) for run in part["runs"]
    ]
    analysis = runs[0].get("analysis")
    rule = analysis and recorded_rule(analysis)
    outputs = {
        (each["case"], each["baseline"], each["candidate"]): each["outputs"]
        for each in part["comparisons"]
        if each["outputs"]
    }
    comparisons: list[Comparison] = [c for c in part["comparisons"] if c["baseline"] == label]
    comparisons = [each for each in comparisons if each["candidate"] not in moved]
    labels = [arm["label"] for arm in part["arms"]]
    for case in part["cases"]:
        for other in moved:
            sides = measurement_in(case, label), measurement_in(case, other)
            if rule and uneven_round(*sides) is None:
                new, *others = compare(case["id"], *sides, rule)
            else:
                new, others = unpaired_comparison(case["id"], *sides, TIME), []
            if new["status"] == "ok":
                new["outputs"] = _agreement(outputs, case["id"], label, other, labels)
            comparisons += [new, *others]
    return {
        **part,
        "runs": runs,
        "arms": [{**a, "baseline": None if a["label"] == label else label} for a in part["arms"]],
        "comparisons": comparisons,
    }


def _marked(run: Run, label: str, comparisons: int) -> Run:
    """The run stopped by its own baseline, so these verdicts are a new analysis."""
    if not (old := run.get("analysis")):
        return run
    return {
        **run,
        "analysis": {
            **old,
            "comparisons": max(old["comparisons"], comparisons),
            "original_margin": old.get("original_margin", old["margin"]),
        },
        "warnings": [*run["warnings"], f"The verdicts are a new analysis, against {label}."],
    }


def _agreement(
    outputs: Mapping[tuple[str, str, str], Agreement],
    case: str,
    baseline: str,
    candidate: str,
    labels: list[str],
) -> Agreement | None:
    """Outputs aren't stored, so agreement can only be inferred from the recorded pairs."""
    if direct := outputs.get((case, candidate, baseline)):
        # The relative error was scaled by the other side.
        swapped = direct.copy()
        swapped.pop("max_rel_error", None)
        return swapped
    for third in labels:
        old, new = outputs.get((case, third, baseline)), outputs.get((case, third, candidate))
        if old and new and old["agree"] and new["agree"]:
            return {"agree": True, "reason": f"both agree with {third}"}
        if old and new and old["agree"] != new["agree"]:
            return {"agree": False, "reason": f"only one of the two agrees with {third}"}
    return None
