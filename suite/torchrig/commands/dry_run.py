"""`--dry-run`: the plan, and how long it would take on this machine."""

import os
import sys
import time
from collections.abc import Sequence
from functools import cache

import click
import psutil

from torchrig.commands.output import print_json
from torchrig.commands.progress import roughly
from torchrig.environments.specs import EnvironmentSpec
from torchrig.measure.lanes import usual_lanes
from torchrig.plan.estimate import Machine, estimate
from torchrig.plan.planning import Plan

# Each is long enough to meet a CPU quota or a program on the same core. The best ignores a pause.
_TRIALS, _TRIAL_SECONDS = 4, 0.1
_REFERENCE_LOOPS = 1550  # a second, on the machine that the estimates come from


def print_plan(plan: Plan, specs: Sequence[EnvironmentSpec], format_: str) -> None:
    on_gpus = {spec.label: spec.options["instances"] for spec in specs if spec.target == "cuda"}
    cores = _cores()
    usual = usual_lanes(plan, cores) if all(spec.target == "cpu" for spec in specs) else 1
    machine = Machine(plan.settings.lanes or usual, cores, _slowness())
    (fewest, shortest), (most, longest) = estimate(plan, on_gpus, machine)
    unknown = [case.id for case in plan.cases if case.is_launched]
    runs = [count + plan.settings.timed for count in (fewest, most)]  # the first is not timed
    if format_ == "json":
        print_json(
            {
                "cases": [{"id": case.id, "workload": case.workload.name} for case in plan.cases],
                "arms": [{"label": arm.label, "baseline": arm.baseline} for arm in plan.arms],
                "rounds": [fewest, most],
                "estimated_seconds": [round(shortest), round(longest)],
                **({"not_estimated": {"cases": unknown, "runs": runs}} if unknown else {}),
            }
        )
        return
    click.echo(f"Cases ({len(plan.cases)}):")
    for case in plan.cases:
        click.echo(f"  {case.id if case.id.isprintable() else repr(case.id)}")
    click.echo("Arms:")
    for arm in plan.arms:
        click.echo(f"  {arm.label}" + (f", against {arm.baseline}" if arm.baseline else ""))
    for text in plan.notes:
        click.echo(text)
    rounds = " to ".join(dict.fromkeys(map(str, (fewest, most))))
    cost = " to ".join(dict.fromkeys(map(roughly, (shortest, longest))))
    if plan.settings.timed:
        click.echo(f"Rounds: {rounds}" + (", or more within the budget" * (plan.max_rounds > most)))
    click.echo(f"Estimated time, once the environments are built: {cost}")
    if unknown:
        counts = " to ".join(dict.fromkeys(map(str, runs)))
        click.echo(
            f"That leaves out the time of the programs and tests themselves: {counts} "
            f"run{'s' * (counts != '1')} in each arm, and a few more where the arms disagree."
        )


def _cores() -> int:
    usable = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
    return min(usable, psutil.cpu_count(logical=False) or usable)


@cache
def _slowness() -> float:
    return _REFERENCE_LOOPS / max(_loops_a_second() for _ in range(_TRIALS))


def _loops_a_second() -> float:
    loops, started = 0, time.monotonic()
    while (seconds := time.monotonic() - started) < _TRIAL_SECONDS:
        loops += 1
        sorted({str(number): number for number in range(4000)})
    return loops / seconds
