"""The commands that replace older scripts: each script's own flags, and then ours."""

from typing import Any

import click

from torchrig.cli import flags, values
from torchrig.compat.infer import flags as infer_flags
from torchrig.compat.near_misses import long_flags
from torchrig.compat.ops import flags as ops_flags
from torchrig.compat.overhead import flags as overhead_flags
from torchrig.compat.sweep import flags as sweep_flags


@click.command(
    cls=ops_flags.Command,
    params=[*ops_flags.PARAMS],
    short_help="Run files that were written for operator_benchmark.",
)
@flags.environment_options
@flags.selection_options
@flags.measuring_options
def ops(**given: Any) -> None:
    """Run files that were written for operator_benchmark, or else the operators suite.

    \b
    Example:
      torchrig ops pt/add_test.py -e 2.13.0 -e 2.14.1 --tag-filter long
    """
    from torchrig.compat.ops import command, options

    command.run(flags.record(options.OpsOptions, given))


@click.command(
    cls=sweep_flags.Command,
    params=[*sweep_flags.PARAMS],
    short_help="Run models as TorchBench's run_sweep.py does.",
)
@flags.environment_options
@flags.variant_options
@flags.measuring_options
def sweep(**given: Any) -> None:
    """Run models one by one, and write the records of TorchBench's run_sweep.py.

    \b
    Example:
      torchrig sweep -m resnet18 bert -t eval,train -d cpu --precision bf16
    """
    from torchrig.compat.sweep import command

    command.run(flags.record(command.SweepOptions, given), long_flags(click.get_current_context()))


@click.command(
    cls=overhead_flags.Command,
    params=[*overhead_flags.PARAMS],
    short_help="Measure what RecordFunction costs.",
)
@click.option(
    "--threads",
    metavar="1,4,all",
    callback=values.threads,
    help="[default: 1, 2, 4 … 32, up to the cores]",
)
@flags.environment_options
@flags.measuring_options
def overhead(**given: Any) -> None:
    """Measure what RecordFunction costs: off, against on with an empty observer.

    \b
    Example:
      torchrig overhead --models lstm_jit resnet50_jit --threads 1,4
    """
    from torchrig.compat.overhead import command

    command.run(flags.record(command.OverheadOptions, given))


@click.command(cls=infer_flags.Command, params=[*infer_flags.PARAMS])
@flags.environment_options
@flags.variant_options
@flags.measuring_options
def infer(**given: Any) -> None:
    """Measure an image classifier's throughput and latency.

    \b
    Example:
      torchrig infer --config resnet50 -e cuda
    """
    from torchrig.compat.infer import command

    command.run(flags.record(command.InferOptions, given))


COMMANDS = [ops, sweep, overhead, infer]
