"""Carry out a plan as the measuring flags ask: print it, or run it here or on a cluster."""

import atexit
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING

import click

from torchrig.cli import options
from torchrig.cli.options import Flags, say
from torchrig.cli.results import enforce
from torchrig.errors import InputError, MeasureError

if TYPE_CHECKING:
    from torchrig.environments.specs import EnvironmentSpec
    from torchrig.measure.run_state import Entry
    from torchrig.measure.running import Ending
    from torchrig.plan.planning import Plan


def carry_out(
    plan: "Plan",
    specs: "Sequence[EnvironmentSpec]",
    flags: Flags,
    report: "Callable[[Ending], None]",
    announce: "Callable[[Plan, Entry], None] | None" = None,
) -> None:
    """`report` prints what the command has to say of the run. It finds --out in `flags`."""
    from torchrig.measure.running import require_one_clock
    from torchrig.plan.shards import divide
    from torchrig.results.files import REPORT, RESULT
    from torchrig.results.gates import require_comparison

    require_comparison(flags.get("gates", ()), len(plan.arms))
    if flags.get("shard"):
        if flags["slurm"]:
            raise InputError("--shard and --slurm can't be used together. Try --slurm shards=N.")
        plan = divide(plan, flags["shard"][1])[flags["shard"][0] - 1]
    if flags["dry_run"]:
        require_one_clock(specs)
        _print_plan(plan, flags["format_"])
        return
    out = flags["out"] = flags["out"] or new_folder()
    ending = execute(plan, specs, flags, announce and partial(announce, plan))
    report(ending)
    say(f"Saved {out / RESULT} and {REPORT}.")
    if ending.error:
        say(f"To go on, repeat the command with --out {out} --resume.")
        raise ending.error
    # A case that was only to be compiled has no time, but it has that figure.
    if not any(m["metrics"] for case in ending.result["cases"] for m in case["measurements"]):
        raise MeasureError("Nothing could be measured. The report gives each case's reason.")
    enforce(ending.result, flags.get("gates", ()))


def execute(
    plan: "Plan",
    specs: "Sequence[EnvironmentSpec]",
    flags: Flags,
    announce: "Callable[[Entry], None] | None" = None,
) -> "Ending":
    """Run into --out, and write the page there."""
    from torchrig.cli.progress import Display
    from torchrig.measure.cluster import run_on_cluster
    from torchrig.measure.running import run_plan
    from torchrig.measure.signals import uninterrupted
    from torchrig.report.formats import render
    from torchrig.results.files import REPORT, write_whole

    with Display(announce) as display:
        run = plan, specs, options.context_from(flags, display.note), flags["out"]
        if flags["slurm"]:
            ending = run_on_cluster(*run, flags["resume"], flags["slurm"], Display)
        else:
            ending = run_plan(*run, flags["resume"], display)
    with uninterrupted(drop=True):
        write_whole(render(ending.result, "html"), flags["out"] / REPORT)
    return ending


def seed_from(flags: Flags) -> int:
    from torchrig.measure.journal import read_header
    from torchrig.results.files import JOURNAL

    if flags["resume"] and flags["out"] is None:
        raise InputError("--resume needs --out, the folder of the run to go on with.")
    if flags["seed"] is not None:
        return int(flags["seed"])
    return (
        read_header(flags["out"] / JOURNAL)["seed"] if flags["resume"] else random.randrange(10**6)
    )


def new_folder() -> Path:
    """Made at once, so that a run which starts in the same second takes another."""
    stamp, results = f"{datetime.now():%Y%m%d-%H%M%S}", Path("results")
    try:
        for path in chain([results], (results / f"{stamp}{n}" for n in _suffixes())):
            with suppress(FileExistsError):
                path.mkdir()
                atexit.register(_remove_if_empty, path.absolute())
                if path != results:
                    break
    except OSError as error:
        raise InputError(f"Can't make {path}: {error.strerror}. Choose another --out.") from error
    return path


def _suffixes() -> Iterator[str]:
    return chain([""], (f"-{copy}" for copy in count(2)))


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _print_plan(plan: "Plan", format_: str) -> None:
    from torchrig.plan.estimate import estimate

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
