"""Tell the rows and runs of checks from those that have figures."""

from torchrig.metrics.registry import CHECKS
from torchrig.results.document import EXIT_STATUS, FAILURES, TEST, Comparison, Result, Run

SAMPLED = "Outputs were only sampled: format 1 compared up to 1,024 values of the first call."


def is_check(comparison: Comparison) -> bool:
    """An imported figure may have a check's name, but is never paired."""
    return comparison["paired"] and comparison["metric"] in CHECKS


def has_compared(comparison: Comparison, what: str) -> bool:
    """Whether a row of outputs stands only for an exit status, or for a test."""
    return is_check(comparison) and comparison.get("details", {}).get("compared") == what


def is_without_outputs(comparison: Comparison) -> bool:
    return has_compared(comparison, TEST) or has_compared(comparison, EXIT_STATUS)


def is_mended(comparison: Comparison) -> bool:
    statuses = comparison["baseline_status"] in FAILURES and comparison["candidate_status"] == "ok"
    return statuses and has_compared(comparison, TEST)


def is_timed(run: Run) -> bool:
    return "plan" not in run or run["plan"].get("timed", True)


def untimed_arms(result: Result) -> set[str]:
    runs = {run["id"] for run in result["runs"] if not is_timed(run)}
    return {arm["label"] for arm in result["arms"] if arm["run"] in runs}


def sampled_arms(result: Result) -> list[str]:
    """Those whose outputs were compared by a sample, with a baseline's or with eager's."""
    found = {each["candidate"] for each in result["comparisons"] if each.get("sampled")}
    found |= {
        each["arm"]
        for case in result["cases"]
        for each in case["measurements"]
        if each.get("details", {}).get("sampled")
    }
    return [arm["label"] for arm in result["arms"] if arm["label"] in found]
