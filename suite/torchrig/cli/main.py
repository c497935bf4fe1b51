"""The `torchrig` command. Commands import what they need when called, so that help is quick."""

import sys

import click

from torchrig import __version__
from torchrig.cli import building, doctor, infer, listing, measuring, ops, overhead, results, sweep
from torchrig.errors import RigError

INTERRUPTED = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="torchrig")
def torchrig() -> None:
    """Find what gets slower, faster or wrong when PyTorch's environment changes.

    \b
    Example:
      torchrig run quick -e 2.13.0 -e 2.14.1
    """


for command in (
    *measuring.COMMANDS,
    *ops.COMMANDS,
    *sweep.COMMANDS,
    *overhead.COMMANDS,
    *infer.COMMANDS,
    *results.COMMANDS,
    *listing.COMMANDS,
    *building.COMMANDS,
    *doctor.COMMANDS,
):
    torchrig.add_command(command)


def main() -> None:
    try:
        sys.exit(torchrig.main(prog_name="torchrig", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except RigError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(INTERRUPTED)
