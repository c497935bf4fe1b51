"""Commands that measure. Each is a way to choose suites; the rest is shared."""

import random
import signal
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from torchrig.cli import options
from torchrig.cli.options import Flags, say
from torchrig.cli.results import enforce
from torchrig.errors import InputError, MeasureError

if TYPE_CHECKING:
    from torchrig.environments.recipes import Recipe
    from torchrig.measure.ledger import Entry
    from torchrig.measure.running import Ending
    from torchrig.plan.planning import Pace, Plan
    from torchrig.plan.suites import Suite


@click.command()
@click.argument("suites", nargs=-1, metavar="[SUITE or FILE]...")
@options.environment_options
@options.selection_options
@options.measuring_options
def run(suites: tuple[str, ...], **flags: Any) -> None:
    """Measure suites in one or more environments.

    A suite is quick (the default), operators, models, timm:NAME, hf:NAME, or a YAML or Python file.

    \b
    Example:
      torchrig run quick -e 2.13.0 -e 2.14.1 --fail-on slower
    """
    from torchrig.cli.suites import suites_from

    measure(suites_from(suites or ["quick"], flags), flags)


@click.command()
@click.argument("statements", nargs=-1, required=True, metavar="STMT...")
@click.option("-s", "--setup", multiple=True, help="Python that runs once, untimed. May repeat.")
@options.environment_options
@options.selection_options
@options.measuring_options
def timeit(statements: tuple[str, ...], setup: tuple[str, ...], **flags: Any) -> None:
    """Measure each statement as a case. `torch` and `device` are in scope.

    \b
    Example:
      torchrig timeit -e 2.13.0 -e 2.14.1 -s 'x = torch.rand(512, 512)' 'x @ x'
    """
    from torchrig.plan.suites import statement_suite

    measure([statement_suite("\n".join(setup), statements)], flags)


def measure(
    suites: "Sequence[Suite]",
    flags: Flags,
    recipes: "Sequence[Recipe]" = (),
    single_steps: int | None = None,
    before_report: "Callable[[Ending], None]" = lambda _: None,
    pace: "Pace | None" = None,
    announce: "Callable[[Plan, Entry], None] | None" = None,
) -> None:
    from torchrig.cli.progress import Display
    from torchrig.measure.running import REPORT, RESULT, require_one_clock, run_plan
    from torchrig.plan.planning import Settings, make_plan
    from torchrig.report.formats import render, show
    from torchrig.results.gates import require_comparison

    recipes = recipes or options.recipes_from(flags)
    chosen = {name: flags[name] for name in ("margin", "rounds", "budget", "timeout")}
    chosen |= {"across": options.across_from(flags), "flags": options.hosting_flags(flags)}
    settings = Settings(_seed(flags), single_steps=single_steps, pace=pace, **chosen)
    plan = make_plan(suites, options.selection_from(flags), [r.label for r in recipes], settings)
    require_comparison(flags["gates"], len(plan.arms))
    if flags["dry_run"]:
        require_one_clock(recipes)
        _print_plan(plan, flags["format_"])
        return
    out = flags["out"] or new_folder()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Display(announce and partial(announce, plan)) as display:
        workshop = options.workshop_from(flags, display.note)
        ending = run_plan(plan, recipes, workshop, out, flags["resume"], display)
    result = ending.result
    (out / REPORT).write_text(render(result, "html"), encoding="utf-8")
    before_report(ending)
    show(result, flags["format_"])
    say(f"Saved {out / RESULT} and {REPORT}.")
    if result["runs"][0]["state"] in ("interrupted", "failed"):
        say(f"To go on, repeat the command with --out {out} --resume.")
        raise ending.error or click.Abort
    # A case that was only to be compiled has no time, but it has that figure.
    if not any(m["metrics"] for case in result["cases"] for m in case["measurements"]):
        raise MeasureError("Nothing could be measured. The report gives each case's reason.")
    enforce(result, flags["gates"])


def _seed(flags: Flags) -> int:
    from torchrig.measure.journal import read_header
    from torchrig.measure.running import JOURNAL

    if flags["resume"] and flags["out"] is None:
        raise InputError("--resume needs --out, the folder of the run to go on with.")
    if flags["seed"] is not None:
        return int(flags["seed"])
    return (
        read_header(flags["out"] / JOURNAL)["seed"] if flags["resume"] else random.randrange(10**6)
    )


def new_folder() -> Path:
    stamp = f"{datetime.now():%Y%m%d-%H%M%S}"
    names = (stamp if copy == 1 else f"{stamp}-{copy}" for copy in count(1))
    return next(path for name in names if not (path := Path("results", name)).exists())


def _print_plan(plan: "Plan", format_: str) -> None:
    from torchrig.measure.estimate import estimate

    (fewest, shortest), (most, longest) = estimate(plan)
    if format_ == "json":
        options.print_json(
            {
                "cases": [{"id": case.id, "workload": case.workload.name} for case in plan.cases],
                "arms": [{"label": arm.label, "baseline": arm.baseline} for arm in plan.arms],
                "rounds": [fewest, most],
                "estimated_seconds": [round(shortest), round(longest)],
            }
        )
        return
    click.echo(f"Cases ({len(plan.cases)}):")
    for case in plan.cases:
        click.echo(f"  {case.id if case.id.isprintable() else repr(case.id)}")
    click.echo("Arms:")
    for arm in plan.arms:
        click.echo(f"  {arm.label}" + (f", against {arm.baseline}" if arm.baseline else ""))
    for note in plan.notes:
        click.echo(note)
    rounds = " to ".join(dict.fromkeys(map(str, (fewest, most))))
    cost = " to ".join(dict.fromkeys(map(_roughly, (shortest, longest))))
    click.echo(f"Rounds: {rounds}" + (", or more within the budget" * (plan.max_rounds > most)))
    click.echo(f"Estimated time, once the environments are built: {cost}")


def _roughly(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


COMMANDS = [run, timeit]
