"""The flags of `torchrig list`."""

from pathlib import Path
from typing import Any

import click

from torchrig.cli import flags


@click.group("list")
def listing() -> None:
    """Show the cases or the environments that can run.

    \b
    Example:
      torchrig list cases quick -k backward
    """


@listing.command()
@click.argument("suites", nargs=-1, metavar="[SUITE or FILE]...")
@flags.selection_options
@flags.environment_options
@flags.data_format_option
def cases(suites: tuple[str, ...], **given: Any) -> None:
    """The ids of the cases that `run` would measure, which may be others with -e cuda.

    Only a Python file has its environments built.

    \b
    Example:
      torchrig list cases quick -k 'conv and not backward'
    """
    from torchrig.commands import listing, options

    listing.cases(suites, flags.record(options.RunOptions, given))


@listing.command()
@flags.environments_file_option
@flags.data_format_option
def environments(environments_file: Path | None, format_: str) -> None:
    """The named environments, and the torch releases that are known to work.

    \b
    Example:
      torchrig list environments
    """
    from torchrig.commands import listing

    listing.environments(environments_file, format_)


COMMANDS = [listing]
