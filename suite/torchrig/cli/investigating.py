"""The flags of the commands that look into a change."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from torchrig.cli import flags, values
from torchrig.compat.infer import IMAGES

if TYPE_CHECKING:
    from torchrig.commands.consent import RebuildOptions

_result_argument = click.argument("path", metavar="RESULT", type=Path)


@click.command(short_help="Run a result again, and say which findings held.")
@_result_argument
@flags.case_options
@click.option("--run", metavar="ID", help="Which run of a merged result.")
@flags.rebuilding_options
@flags.running_options
@flags.plan_options
@flags.data_format_option
def reproduce(path: Path, run: str | None, **given: Any) -> None:
    """Rebuild a result's environments, run its plan again, and say which findings held.

    The margin, seed, rounds, budget and timeout are the recorded ones, unless you give others.
    A result of check is checked again, and nothing is timed.

    \b
    Example:
      torchrig reproduce result.json -k sinh
    """
    from torchrig.commands import investigating

    investigating.reproduce(path, run, _rebuilding(given))


@click.command(short_help="Rank a case's operators by their share of the change.")
@_result_argument
@flags.case_options
@click.option("--arm", metavar="LABEL", help="The candidate, if the result has several.")
@flags.rebuilding_options
@flags.running_options
@flags.data_format_option
def explain(path: Path, arm: str | None, **given: Any) -> None:
    """Profile a case in both arms, and rank the operators by their share of the change.

    \b
    Example:
      torchrig explain result.json -k 'resnet18[batch=1]'
    """
    from torchrig.commands import investigating

    investigating.explain(path, arm, _rebuilding(given))


@click.command(cls=flags.WithProgram)
@click.argument("subject", required=False, metavar="[FILE or STMT] [-- COMMAND...]")
@click.option(
    "--good", metavar="SPEC", help="From before the change: as for -e, or a nightly's date."
)
@click.option("--bad", metavar="SPEC", help="From after it, even if that is faster.")
@click.option("-s", "--setup", multiple=True, help="Python that runs once before STMT, untimed.")
@click.option(
    "--metric",
    type=click.Choice(
        ["failure", "output", "outputs", "warning", "warnings", "time", "memory", "startup"],
        case_sensitive=False,
    ),
    callback=lambda _context, _option, name: name and name.removesuffix("s"),
    metavar="failure|output|warning|time|memory|startup",
    help="What changed.  [default: the first of these in which the ends differ]",
)
@click.option(
    "--disk",
    type=values.gigabytes,
    default="30GB",
    show_default=True,
    metavar="SIZE",
    help="For the environments that it builds.",
)
@flags.case_options
@click.option(
    "--threads",
    metavar="N",
    callback=values.threads,
    help="[default: all for models, and otherwise 1]",
)
@flags.program_options
@flags.printed_time_options
@flags.generation_options
@flags.yes_option
@flags.environment_options
@flags.running_options
@flags.data_format_option
def bisect(**given: Any) -> None:
    """Find the first release or commit in which a case changed.

    --good and --bad may differ in torch, in other packages or in a revision. With -e, it searches
    those environments, in their order. The case is a statement, a command, or the one that -k
    chooses from a suite, a Python file, pytest's tests, a result or the built-in cases.

    \b
    Example:
      torchrig bisect --good 2.5.1 --bad 2.9.1 -s 'x = torch.rand(2**18).half()' 'x.dot(x)'
      torchrig bisect bench.py --good project:.,rev=v1.4 --bad project:.,rev=HEAD
    """
    from torchrig.commands import bisect

    bisect.bisect(flags.record(bisect.BisectOptions, given))


def _rebuilding(given: dict[str, Any]) -> "RebuildOptions":
    from torchrig.commands.consent import RebuildOptions

    source = click.get_current_context().get_parameter_source
    typed = frozenset(name for name in given if source(name) != ParameterSource.DEFAULT)
    return flags.record(RebuildOptions, {**given, "typed": typed, "bundled_files": IMAGES})


COMMANDS = [reproduce, explain, bisect]
