"""What was found in one operator, as its row of outputs."""

from torchrig.conformance.findings import gravity
from torchrig.conformance.search import Found
from torchrig.metrics.outputs.comparison import unchecked
from torchrig.results.document import OutputCheck

_HARMLESS = ("warning", "harmless")
_MOSTLY_STEADY = 0.25  # the share of the samples that may have no verdict


def output_check(found: Found) -> OutputCheck:
    changes = sorted(found.changes, key=gravity)
    harms = [each for each in changes if each["reading"] not in _HARMLESS]
    check: OutputCheck
    if harms:
        reason = harms[0]["text"]
        check = {
            "verdict": "differs",
            "reason": reason,
            "outputs": {"agree": False, "reason": reason},
        }
        sides = {each["closer"] for each in harms if each.get("closer")}
        check["closer"] = sides.pop() if len(sides) == 1 else None
    elif not found.compared:
        check = unchecked(found.reason)
    elif found.unsteady > _MOSTLY_STEADY * found.compared:
        check = unchecked(f"{found.unsteady:,} of its samples vary from run to run")
    else:
        verdict = "close" if found.close else "identical"
        check = {"verdict": verdict, "reason": None, "outputs": {"agree": True}}  # type: ignore[typeddict-item]
    if changes:
        check["findings"] = changes
    counts = {"compared": found.compared, "close": found.close, "unsteady": found.unsteady}
    check["details"] = {"samples": counts}
    return check
