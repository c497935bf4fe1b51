"""What a user who waits is told of a case, as soon as no later round can change it."""

from collections.abc import Iterator

from torchrig.measure.run_state import ArmRecord, Entry, RunState
from torchrig.metrics.new_warnings import warning_key
from torchrig.metrics.registry import metrics_of
from torchrig.report.figures import change, ratio_interval
from torchrig.report.text import visible_lines
from torchrig.results.document import FAILURES, TIME
from torchrig.results.text import visible
from torchrig.stats.intervals import exponentiated
from torchrig.stats.verdicts import Rule


def early_findings(entry: Entry, run_state: RunState, told: set[object]) -> Iterator[str]:
    """`told` gathers the warnings, each of which is told for its first case alone."""
    record, plan = run_state.cases[entry["case"]], run_state.plan
    if "alone" in entry:
        yield visible(f"  {record.case.id}: {entry['alone']}, but not alone.")
    for arm in plan.arms:
        if not (outcome := entry["arms"].get(arm.label)):
            continue
        seen, texts = record.arms[arm.label], []
        if outcome["status"] in FAILURES:
            texts.append(f"{outcome['status'].replace('_', ' ')}: {outcome['reason']}")
        if "outputs" in outcome and outcome["outputs"]["verdict"] == "differs":
            texts.append(f"outputs differ: {outcome['outputs']['reason']}")
        for each in outcome.get("new_warnings", ()):
            if (key := (arm.label, warning_key(each))) not in told:
                told.add(key)
                texts.append(f"a new {each['category']}: {visible_lines(each['text'])[0]}")
        has_left = record.done == (seen.settled_at or plan.max_rounds)
        if arm.baseline and has_left and not (seen.failure or record.arms[arm.baseline].failure):
            texts += _changes(record.arms[arm.baseline], seen, plan.rule)
        yield from (visible(f"  {record.case.id} in {arm.label}: {text}") for text in texts)


def _changes(baseline: ArmRecord, candidate: ArmRecord, rule: Rule) -> Iterator[str]:
    for metric in metrics_of(baseline):
        seen = metric.observations(baseline, candidate)
        if seen and metric.judge(seen, rule).verdict in ("slower", "faster"):
            ratio, low, high = exponentiated(seen)
            what = "" if metric.name == TIME else f"{metric.name.replace('_', ' ')} "
            size = change(metric.cost_ratio(ratio), metric.worse, metric.better)
            samples = [e for arm in (baseline, candidate) for e in arm.samples.get(metric.name, ())]
            if samples and min(samples) < getattr(metric, "floor", 0):
                # A ratio against the floor is no ratio of the two figures.
                yield f"{what}{metric.worse if metric.cost_ratio(ratio) > 1 else metric.better}"
            else:
                yield f"{what}{size} ({ratio_interval(low, high)})"
