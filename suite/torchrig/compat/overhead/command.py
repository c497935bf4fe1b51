"""The script's options as a run, with its table."""

from dataclasses import asdict, dataclass, replace

import click
import psutil

from torchrig.commands.measuring import measure
from torchrig.commands.options import RunOptions
from torchrig.commands.output import say
from torchrig.commands.suites import suites_from
from torchrig.compat.overhead.log import render
from torchrig.compat.overhead.plan import overhead_suite
from torchrig.plan.planning import Across, FixedTiming
from torchrig.plan.selection import Selection
from torchrig.stats.verdicts import FIRST_LOOK

_THREADS = (1, 2, 4, 8, 16, 32)


@dataclass(frozen=True)
class LstmSizes:
    sequence: int
    layers: int
    input: int
    hidden: int
    batch: int


@dataclass(frozen=True, kw_only=True)
class OverheadOptions(RunOptions):
    models: tuple[str, ...]
    lstm: LstmSizes
    warmup: int
    nloops: int | None
    timer_min_run_time: float
    sampling: float


def run(options: OverheadOptions) -> None:
    if options.nloops is not None:
        say("Warning: --nloops is ignored. Use --timer-min-run-time or --rounds.")
    specs = options.resolved()
    suites = [
        overhead_suite(name, asdict(options.lstm)) or suites_from([name], options, specs)[0]
        for name in dict.fromkeys(options.models)
    ]
    selection = Selection(threads=options.selection.threads or _threads())
    across = Across("record_function", ("off", options.sampling))
    share = options.timer_min_run_time / (options.rounds or FIRST_LOOK)
    aside = options.format_ != "terminal"
    measure(
        suites,
        specs,
        replace(options, selection=selection, across=across),
        fixed_timing=FixedTiming(warm_calls=options.warmup, least_seconds=share),
        before_report=lambda ending: click.echo(render(ending.result), err=aside),
    )


def _threads() -> tuple[int, ...]:
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    return tuple(threads for threads in _THREADS if threads <= (cores or 1))
