"""`lock`, `build` and `clean`."""

import click

from torchrig.commands.options import EnvironmentOptions
from torchrig.commands.output import print_json, say
from torchrig.environments.building import build_all, lock_all
from torchrig.environments.cleaning import clean_up
from torchrig.errors import InputError


def lock(options: EnvironmentOptions, upgrade: bool, format_: str) -> None:
    specs, context = options.resolved(), options.context()
    if as_found := [spec.text for spec in specs if not spec.locked]:
        raise InputError(f"{as_found[0]} is used as it is, so it has no lock.")
    locks = lock_all(specs, context, renew=True, upgrade=upgrade)
    paths = {r.label: str(each.path) for r, each in zip(specs, locks, strict=True) if each}
    _print_places(paths, "lock", format_)


def build(options: EnvironmentOptions, format_: str) -> None:
    built = build_all(options.resolved(), options.context())
    _print_places({each.spec.label: each.location for each in built}, "location", format_)


def clean(options: EnvironmentOptions, dry_run: bool, format_: str) -> None:
    specs = options.resolved() if options.specs else None
    items = clean_up(specs, options.context(), dry_run)
    if format_ == "json":
        print_json({"removed": [item._asdict() for item in items]})
        return
    for item in items:
        click.echo(
            f"{'Would remove' if dry_run else 'Removed'} {item.name} ({item.size / 1e9:.1f} GB)"
        )
    if not items:
        click.echo("Nothing to remove.")
    elif any(item.kind == "venv" for item in items):
        say("Venvs share their files with uv's cache: `uv cache clean` frees those.")


def _print_places(places: dict[str, str], key: str, format_: str) -> None:
    if format_ == "json":
        print_json({"environments": [{"label": k, key: v} for k, v in places.items()]})
    else:
        click.echo("\n".join(f"{label}: {place}" for label, place in places.items()))
