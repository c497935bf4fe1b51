"""`torchrig overhead`: PyTorch's record_function_bench.py, as a way to make a plan."""

from typing import TYPE_CHECKING, Any

import click

from torchrig.cli import options
from torchrig.cli.measuring import measure
from torchrig.cli.options import Flags, say
from torchrig.cli.spreading import spread

if TYPE_CHECKING:
    from torchrig.measure.running import Ending

_THREADS = (1, 2, 4, 8, 16, 32)
_LSTM_FLAGS = {
    "--lstmSeqLength": ("sequence", 100),
    "--lstmNumLayers": ("layers", 1),
    "--lstmInputSize": ("input", 512),
    "--lstmHiddenSize": ("hidden", 512),
    "--lstmMiniBatch": ("batch", 64),
}
_ALL = ("lstm_jit", "resnet50_jit")  # the script's, for --models with no name


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = []
        for word, following in zip(args, [*args[1:], "-"], strict=False):
            named += [word, *_ALL] if word == "--models" and following.startswith("-") else [word]
        return super().parse_args(ctx, spread(named, ("--models",)))


@click.command(cls=_Command)
@click.option(
    "--models",
    multiple=True,
    default=_ALL[:1],
    metavar="[NAME]...",
    help="lstm_jit, resnet50_jit, lstm_eager, resnet50_eager, a built-in workload or its case's "
    "id, or a suite.  [default: lstm_jit]",
)
@options.group(
    *(
        click.option(
            flag, name, type=click.IntRange(1), default=usual, show_default=True, metavar="N"
        )
        for flag, (name, usual) in _LSTM_FLAGS.items()
    )
)
@click.option("--warmup", type=click.IntRange(0), default=2, metavar="N", help="Untimed steps.")
@click.option("--nloops", type=int, metavar="N", help="Ignored, as in the script.")
@click.option(
    "--timer-min-run-time",
    "--timer_min_run_time",
    type=click.FloatRange(0, 86_400),
    default=0,
    metavar="SECONDS",
    help="The least time measured for each arm.  [default: until it is decided]",
)
@click.option(
    "--sampling",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.0001,
    show_default=True,
    metavar="SHARE",
    help="Of the operators, how many the observer sees.",
)
@click.option("--threads", metavar="1,4,all", help="[default: 1, 2, 4 … 32, up to the cores]")
@options.environment_options
@options.measuring_options
def overhead(models: tuple[str, ...], **flags: Any) -> None:
    """Measure what RecordFunction costs: off, against on with an empty observer.

    \b
    Example:
      torchrig overhead --models lstm_jit resnet50_jit --threads 1,4
    """
    from torchrig.cli.suites import suites_from
    from torchrig.plan.overhead import overhead_suite
    from torchrig.plan.planning import FixedTiming
    from torchrig.stats.verdicts import FIRST_LOOK

    if flags["nloops"] is not None:
        say("Warning: --nloops is ignored. Use --timer-min-run-time or --rounds.")
    specs = options.specs_from(flags)
    lstm = {name: flags[name] for name, _ in _LSTM_FLAGS.values()}
    suites = [
        overhead_suite(name, lstm) or suites_from([name], flags, specs)[0]
        for name in dict.fromkeys(models)
    ]
    flags |= {"keywords": None, "ids": (), "tags": (), "threads": flags["threads"] or _threads()}
    flags["across"] = f"record_function=off,{flags['sampling']}"
    share = flags["timer_min_run_time"] / (flags["rounds"] or FIRST_LOOK)
    fixed_timing = FixedTiming(warm_calls=flags["warmup"], least_seconds=share)
    measure(suites, flags, specs, None, lambda ending: _print_table(ending, flags), fixed_timing)


def _threads() -> str:
    import psutil

    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    return ",".join(str(count) for count in _THREADS if count <= (cores or 1))


def _print_table(ending: "Ending", flags: Flags) -> None:
    from torchrig.report.overhead import render

    click.echo(render(ending.result), err=flags["format_"] != "terminal")


COMMANDS = [overhead]
