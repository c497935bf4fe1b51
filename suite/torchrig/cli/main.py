"""The `torchrig` command. Commands import what they need when called, so that help is quick."""

import os
import signal
import sys
from typing import Any

import click

from torchrig import __version__
from torchrig.cli import (
    bisect,
    building,
    doctor,
    infer,
    investigating,
    listing,
    measuring,
    ops,
    overhead,
    results,
    sweep,
)
from torchrig.errors import RigError, is_full

INTERRUPTED = 130
_PIPE_CLOSED = 128 + signal.SIGPIPE  # as from any other program; click's 1 would be a gate's


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(_PIPE_CLOSED)
        except OSError as error:
            if not is_full(error):
                raise
            place = f" for {error.filename}" if error.filename else ""
            raise RigError(
                f"{error.strerror}{place}. Make room, as with `torchrig clean`, and try again."
            ) from error


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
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
    *investigating.COMMANDS,
    *bisect.COMMANDS,
    *listing.COMMANDS,
    *building.COMMANDS,
    *doctor.COMMANDS,
):
    torchrig.add_command(command)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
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
