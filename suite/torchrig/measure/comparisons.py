"""A candidate against its baseline in one case, as the rows of a result."""

from collections.abc import Iterator

from torchrig.measure.attribution import explain
from torchrig.measure.run_state import ArmRecord
from torchrig.metrics.outputs.comparison import unchecked
from torchrig.metrics.registry import OUTPUTS, WARNINGS, sampled_metrics
from torchrig.plan.planning import Plan
from torchrig.results.analysis import blank_comparison, compare, failed_comparison
from torchrig.results.document import Comparison, Measurement


def comparisons_of(
    case: str, sides: tuple[Measurement, Measurement], seen: tuple[ArmRecord, ArmRecord], plan: Plan
) -> list[Comparison]:
    """The first is that of time or, with no timing, of outputs."""
    checks = list(_checks(blank_comparison(case, *sides), seen[1]))
    if not plan.settings.timed:
        return checks
    time, *others = compare(case, *sides, plan.rule)
    if time["status"] == "ok":
        time["outputs"] = checks[0]["outputs"]
        if explanation := explain(seen[0].profiles, seen[1].profiles):
            time["explanation"] = explanation
        if any(failures := [arm.sample_failure for arm in seen]):
            # They are all read in one request, so the first stands for the rest.
            others.append(failed_comparison(time, sampled_metrics()[0].name, *failures))
        for row in _failed_costs(time, *seen):
            others = [*(each for each in others if each["metric"] != row["metric"]), row]
    return [time, *others, *checks]


def _failed_costs(
    time: Comparison, baseline: ArmRecord, candidate: ArmRecord
) -> Iterator[Comparison]:
    """A case that can't go on in either arm is no finding against the candidate, and no pass."""
    before, after = (
        dict([arm.cost_failure] if arm.cost_failure else []) for arm in (baseline, candidate)
    )
    for name in {**before, **after}:
        if name in before:
            reason = f"it could not be measured in {time['baseline']}: {before[name]['reason']}"
            row = failed_comparison(time, name, None, None)
            yield {**row, "verdict": "undecided", "reason": reason}
        else:
            yield failed_comparison(time, name, None, after[name])


def _checks(blank: Comparison, candidate: ArmRecord) -> Iterator[Comparison]:
    if blank["status"] != "ok":
        yield {**blank, "metric": OUTPUTS.name}
        return
    found = candidate.outputs or unchecked("its first round was measured by an earlier torchrig")
    yield {**blank, "metric": OUTPUTS.name, **found}
    if (new := candidate.new_warnings) is not None:
        row: Comparison = {**blank, "metric": WARNINGS.name, "verdict": "new" if new else "same"}
        if new:
            row["reason"] = "\n".join(f"{each['category']}: {each['text']}" for each in new)
            row["warnings"] = list(new)
        yield row
