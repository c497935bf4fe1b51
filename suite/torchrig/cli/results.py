"""The flags of the commands that read results."""

from pathlib import Path
from typing import Any

import click

from torchrig.cli import flags, values
from torchrig.report.formats import FORMATS

EXPORTS = (
    "bencher",
    "github-action-benchmark",
    "junit",
    "operator-benchmark-csv",
    "operator-benchmark-json",
    "pyperf",
    "pytorch-v3",
    "torchbench-sweep",
    "torchbench-userbenchmark",
)

_inputs_argument = click.argument("paths", metavar="RESULT...", nargs=-1, required=True, type=Path)
_output_option = click.option(
    "-o", "--output", type=Path, metavar="FILE", help="Write here, and not to stdout."
)
_better_option = click.option(
    "--better",
    type=click.Choice(["lower", "higher"]),
    help="Which way is better, where another tool's file doesn't say.",
)


@click.command()
@_inputs_argument
@click.option(
    "--format",
    "format_",
    type=click.Choice(FORMATS),
    help="By default, what the ending of -o implies, or terminal.",
)
@_output_option
@click.option("--baseline", metavar="LABEL", help="Compare with this arm, and not the first.")
@click.option(
    "--margin", type=values.percent, metavar="5%", help="Judge again, against this margin."
)
@_better_option
@flags.fail_on_option
def report(**given: Any) -> None:
    """Show a result, or merge and compare several.

    Each RESULT is a file from torchrig or another tool, or a folder of them. The first is the
    baseline.

    \b
    Example:
      torchrig report cpu/result.json cuda/result.json -o report.html
    """
    from torchrig.commands import results

    results.report(flags.record(results.ReportOptions, given))


@click.command(short_help="Convert results, or write a case as a script for a bug report.")
@_inputs_argument
@click.option(
    "--to", "format_", type=click.Choice([*EXPORTS, "script"]), required=True, help="The format."
)
@_output_option
@click.option(
    "--arm",
    metavar="LABEL",
    help="Export only this arm, under the cases' plain ids. For a script, it is the candidate.",
)
@flags.case_options
@_better_option
def export(**given: Any) -> None:
    """Write results in another tool's format, or one case as a script with a bug report.

    \b
    Example:
      torchrig export result.json --to pyperf --arm 2.14.1 -o new.json
      torchrig export result.json -k 'sinh[size=65536]' --to script -o sinh.py
    """
    from torchrig.commands import results

    results.export(flags.record(results.ExportOptions, given))


@click.command()
@click.argument("files", nargs=-1, required=True, type=Path)
def validate(files: tuple[Path, ...]) -> None:
    """Check that results fit the schema and agree with themselves.

    \b
    Example:
      torchrig validate results/*/result.json
    """
    from torchrig.commands import results

    results.validate(files)


COMMANDS = [report, export, validate]
