"""Carry out a plan as the options ask: print it, or run it here or on a cluster."""

import atexit
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain, count
from pathlib import Path

from torchrig.commands.dry_run import print_plan
from torchrig.commands.gates import enforce
from torchrig.commands.options import EnvironmentOptions, RunOptions
from torchrig.commands.output import say
from torchrig.commands.progress import Display
from torchrig.environments.specs import EnvironmentSpec
from torchrig.errors import InputError, MeasureError
from torchrig.measure.cluster import run_on_cluster
from torchrig.measure.journal import read_header
from torchrig.measure.run_state import Entry
from torchrig.measure.running import Ending, require_one_clock, run_plan
from torchrig.measure.signals import uninterrupted
from torchrig.plan.planning import Plan
from torchrig.plan.shards import divide
from torchrig.report.formats import render
from torchrig.results.files import JOURNAL, REPORT, RESULT, write_whole
from torchrig.results.gates import require_comparison


def carry_out(
    plan: Plan,
    specs: Sequence[EnvironmentSpec],
    options: RunOptions,
    report: Callable[[Ending], None],
    announce: Callable[[Plan, Entry], None] | None = None,
) -> None:
    """`report` prints what the command has to say of the run."""
    require_comparison(options.gates, len(plan.arms))
    if options.shard:
        if options.slurm:
            raise InputError("--shard and --slurm can't be used together. Try --slurm shards=N.")
        index, shards = options.shard
        plan = divide(plan, shards)[index - 1]
    if options.dry_run:
        if plan.settings.timed:
            require_one_clock(specs)
        print_plan(plan, specs, options.format_)
        return
    out = folder_for(options)
    display = Display(announce and partial(announce, plan), findings=True)
    ending = execute(options, plan, specs, out, options.resume, display)
    report(ending)
    say(f"Saved {out / RESULT} and {REPORT}.")
    if ending.error:
        say(f"To go on, repeat the command with --out {out} --resume.")
        raise ending.error
    # A case that was only to be compiled has no time, but it has that figure.
    figures = (each["metrics"] for case in ending.result["cases"] for each in case["measurements"])
    if plan.settings.timed and not any(figures):
        raise MeasureError("Nothing could be measured. The report gives each case's reason.")
    enforce(ending.result, options.gates)


def execute(
    options: EnvironmentOptions,
    plan: Plan,
    specs: Sequence[EnvironmentSpec],
    out: Path,
    resume: bool,
    display: Display | None = None,
) -> Ending:
    """Run into `out`, and write the page there."""
    with display or Display() as display:
        context = options.context(display.note)
        if options.slurm:
            ending = run_on_cluster(plan, specs, context, out, resume, options.slurm, Display)
        else:
            ending = run_plan(plan, specs, context, out, resume, display)
    with uninterrupted(drop=True):
        write_whole(render(ending.result, "html"), out / REPORT)
    return ending


def seed_for(options: RunOptions) -> int:
    journal = folder_for(options) / JOURNAL if options.resume else None
    if options.seed is not None:
        return options.seed
    return read_header(journal)["seed"] if journal else random.randrange(10**6)


def folder_for(options: RunOptions) -> Path:
    if options.resume and options.out is None:
        raise InputError("--resume needs --out, the folder of the run to go on with.")
    return options.out or _new_folder()


def _new_folder() -> Path:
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
