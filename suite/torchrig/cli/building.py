"""Commands that lock and build environments."""

from typing import Any

import click

from torchrig.cli import options
from torchrig.errors import InputError


@click.command()
@options.environment_options
@click.option("--upgrade", is_flag=True, help="Move every pin to the newest version allowed.")
@options.data_format_option
def lock(upgrade: bool, format_: str, **flags: Any) -> None:
    """Resolve environments' locks again, and print where they are.

    \b
    Example:
      torchrig lock -e cpu --upgrade
    """
    from torchrig.environments.building import lock_all

    specs, context = options.specs_from(flags), options.context_from(flags)
    if as_found := [spec.text for spec in specs if not spec.locked]:
        raise InputError(f"{as_found[0]} is used as it is, so it has no lock.")
    locks = lock_all(specs, context, renew=True, upgrade=upgrade)
    paths = {r.label: str(each.path) for r, each in zip(specs, locks, strict=True) if each}
    _print_places(paths, "lock", format_)


@click.command()
@options.environment_options
@options.data_format_option
def build(format_: str, **flags: Any) -> None:
    """Build environments' images or venvs, and print each one's tag or interpreter.

    \b
    Example:
      torchrig build -e 2.13.0 -e cpu --runtime docker
    """
    from torchrig.environments.building import build_all

    built = build_all(options.specs_from(flags), options.context_from(flags))
    _print_places({each.spec.label: each.location for each in built}, "location", format_)


@click.command()
@options.environment_options
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@options.data_format_option
def clean(dry_run: bool, format_: str, **flags: Any) -> None:
    """Remove torchrig's venvs and images: all of them, or those of -e. Locks and results stay.

    \b
    Example:
      torchrig clean -e 2.13.0
    """
    from torchrig.environments.cleaning import clean_up

    specs = options.specs_from(flags) if flags["specs"] else None
    items = clean_up(specs, options.context_from(flags), dry_run)
    if format_ == "json":
        options.print_json({"removed": [item._asdict() for item in items]})
        return
    for item in items:
        click.echo(
            f"{'Would remove' if dry_run else 'Removed'} {item.name} ({item.size / 1e9:.1f} GB)"
        )
    if not items:
        click.echo("Nothing to remove.")
    elif any(item.kind == "venv" for item in items):
        options.say("Venvs share their files with uv's cache: `uv cache clean` frees those.")


def _print_places(places: dict[str, str], key: str, format_: str) -> None:
    if format_ == "json":
        options.print_json({"environments": [{"label": k, key: v} for k, v in places.items()]})
    else:
        click.echo("\n".join(f"{label}: {place}" for label, place in places.items()))


COMMANDS = [lock, build, clean]
