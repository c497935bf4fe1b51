"""The commands as one group. Each imports what it needs when called, so that help is quick."""

import os
import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from torchrig import __version__
from torchrig.cli import (
    building,
    investigating,
    listing,
    measuring,
    replaced_scripts,
    results,
    upgrading,
)
from torchrig.errors import InputError, RigError, is_full

_PIPE_CLOSED = 128 + signal.SIGPIPE  # as from any other program; click's 1 would be a gate's


@contextmanager
def _before_click() -> Iterator[None]:
    """click would exit with 1 for a closed pipe, and take any EOFError for Ctrl-C."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_PIPE_CLOSED)
    except EOFError as error:
        raise RuntimeError("Some data ended early.") from error


# With less, the OpenBLAS in NumPy hangs as it loads, or exits with 1, which is a gate's code.
_LEAST_ADDRESS_SPACE = 256 << 20


JOBS = {
    "Find out whether a change is safe": ("upgrade", "check", "run", "timeit", "exec"),
    "Find the cause of a change": ("reproduce", "bisect", "explain"),
    "Read and share results": ("report", "export", "validate"),
    "Prepare the machine and its environments": ("list", "doctor", "lock", "build", "clean"),
    "Run benchmarks that were written for other tools": ("ops", "sweep", "overhead", "infer"),
}


class _Group(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for job, names in JOBS.items():
            rows = [
                (name.ljust(width), self.commands[name].get_short_help_str(limit=200))
                for name in names
            ]
            with formatter.section(job):
                formatter.write_dl(rows)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _before_click():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if 0 <= resource.getrlimit(resource.RLIMIT_AS)[0] < _LEAST_ADDRESS_SPACE:
            raise MemoryError
        try:
            with _before_click():
                return super().invoke(ctx)
        except OSError as error:
            if not is_full(error):
                raise
            place = f" for {error.filename}" if error.filename else ""
            raise RigError(
                f"{error.strerror}{place}. Make room, as with `torchrig clean`, and try again."
            ) from error


@click.group(
    cls=_Group,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="`torchrig COMMAND --help` has each command's flags and an example.",
)
@click.version_option(__version__, prog_name="torchrig")
def torchrig() -> None:
    """Find what gets slower, faster or wrong when PyTorch's environment changes.

    \b
    Example:
      torchrig upgrade torch==2.14.1               # can my project move?
      torchrig check tests/ -e 2.13.0 -e 2.14.1    # do my tests still pass?
      torchrig run quick -e 2.13.0 -e 2.14.1       # did anything get slower?
    """


for module in (upgrading, measuring, replaced_scripts, results, investigating, listing, building):
    for command in module.COMMANDS:
        torchrig.add_command(command)


def run() -> int:
    """The exit code, for every ending that is expected but an interruption."""
    try:
        return torchrig.main(prog_name="torchrig", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return InputError.exit_code
    except RigError as error:
        click.echo(f"Error: {error}", err=True)
        return error.exit_code
    except click.Abort:
        raise KeyboardInterrupt from None
