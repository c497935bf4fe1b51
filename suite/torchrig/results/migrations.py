"""Bring a result of an earlier format up to today's. Each step only adds."""

from collections.abc import Iterator

from torchrig.metrics.registry import OUTPUTS
from torchrig.results.document import TIME, Case, Comparison, Measurement, Result


def migrated(result: Result) -> Result:
    """`result` must be valid."""
    if result["format_version"] == 1:
        rows = [*result["comparisons"], *_outputs_rows(result)]
        result = {**result, "format_version": 2, "comparisons": rows}
        result["cases"] = [_marked(case) for case in result["cases"]]
    return result


def _marked(case: Case) -> Case:
    """The comparison with eager was of a sample too, and has no row to say so."""
    measurements: list[Measurement] = [
        {**each, "details": {**each.get("details", {}), "sampled": True}}
        if "against_eager" in each
        else each
        for each in case["measurements"]
    ]
    return {**case, "measurements": measurements}


def _outputs_rows(result: Result) -> Iterator[Comparison]:
    """Format 1 kept the agreement of up to 1,024 values of the first call, beside the time."""
    taken = {
        (each["case"], each["baseline"], each["candidate"])
        for each in result["comparisons"]
        if each["metric"] == OUTPUTS.name
    }
    for time in result["comparisons"]:
        pair = time["case"], time["baseline"], time["candidate"]
        if time["metric"] != TIME or not time["paired"] or pair in taken:
            continue
        row: Comparison = {**time, "metric": OUTPUTS.name, "rounds": 0, "rounds_needed": None}
        row["ratio"] = row["low"] = row["high"] = row["bounds"] = None
        row.pop("explanation", None)
        row.pop("details", None)
        if time["status"] == "ok" and not (agreement := time["outputs"]):
            row["verdict"], row["reason"] = (
                "unchecked",
                "this result of format 1 did not compare them",
            )
        elif time["status"] == "ok" and agreement:
            row["verdict"], row["sampled"] = "close" if agreement["agree"] else "differs", True
            row["reason"] = agreement.get("reason") or (
                None if agreement["agree"] else "values differ"
            )
        yield row
