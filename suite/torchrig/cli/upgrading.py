"""The flags of `upgrade`."""

from typing import Any

import click

from torchrig.cli import flags


@click.command(short_help="Try the project in this folder with a newer torch.")
@click.argument("wanted", nargs=-1, metavar="[REQ ...]")
@click.option(
    "-e",
    "environment",
    metavar="SPEC[,KEY=VALUE...]",
    help="The project as it is today, such as project:.,extra=cpu or requirements:FILE.  "
    "[default: project:.]",
)
@click.option(
    "--conformance",
    is_flag=True,
    help="Also compare the operators that the project calls, on awkward inputs.",
)
@flags.hosting_options
@flags.running_options
@flags.report_format_option
def upgrade(
    wanted: tuple[str, ...], environment: str | None, conformance: bool, **given: Any
) -> None:
    """Find out whether this folder's project can move to the newest torch, or to each REQ.

    It compares the project with its bumped self on its tests, its benchmarks and what
    [tool.torchrig] lists, and exits with 1 if the answer is FAIL. It changes nothing in the
    folder: without --out, the result goes to the cache and not to results/.

    \b
    Example:
      torchrig upgrade torch==2.14.1
    """
    from torchrig.commands import options, upgrade

    upgrade.upgrade(wanted, environment, conformance, flags.record(options.RunOptions, given))


COMMANDS = [upgrade]
