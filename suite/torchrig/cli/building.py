"""The flags of the commands that lock, build and remove environments."""

from typing import Any

import click

from torchrig.cli import flags


@click.command(short_help="Pin the packages of environments again.")
@flags.environment_options
@click.option("--upgrade", is_flag=True, help="Move every pin to the newest version allowed.")
@flags.data_format_option
def lock(upgrade: bool, format_: str, **given: Any) -> None:
    """Resolve environments' locks again, and print where they are.

    \b
    Example:
      torchrig lock -e cpu --upgrade
    """
    from torchrig.commands import building, options

    building.lock(flags.record(options.EnvironmentOptions, given), upgrade, format_)


@click.command(short_help="Build environments ahead of a run.")
@flags.environment_options
@flags.data_format_option
def build(format_: str, **given: Any) -> None:
    """Build environments' images or venvs, and print each one's tag or interpreter.

    \b
    Example:
      torchrig build -e 2.13.0 -e cpu --runtime docker
    """
    from torchrig.commands import building, options

    building.build(flags.record(options.EnvironmentOptions, given), format_)


@click.command(short_help="Remove the venvs and images that torchrig built.")
@flags.environment_options
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@flags.data_format_option
def clean(dry_run: bool, format_: str, **given: Any) -> None:
    """Remove torchrig's venvs and images: all of them, or those of -e. Locks and results stay.

    \b
    Example:
      torchrig clean -e 2.13.0
    """
    from torchrig.commands import building, options

    building.clean(flags.record(options.EnvironmentOptions, given), dry_run, format_)


COMMANDS = [lock, build, clean]
