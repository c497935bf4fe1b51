"""`torchrig list`: what can run."""

from pathlib import Path
from typing import Any

import click

from torchrig.cli import options


@click.group("list")
def listing() -> None:
    """Show the cases or the environments that can run.

    \b
    Example:
      torchrig list cases quick -k backward
    """


@listing.command()
@click.argument("suites", nargs=-1, metavar="[SUITE or FILE]...")
@options.selection_options
@options.environment_options
@options.data_format_option
def cases(suites: tuple[str, ...], format_: str, **flags: Any) -> None:
    """The ids of the cases that `run` would measure. Only a Python file needs environments.

    \b
    Example:
      torchrig list cases quick -k 'conv and not backward'
    """
    from torchrig.cli.suites import suites_from
    from torchrig.plan.planning import Settings, make_plan

    settings = Settings(seed=0, across=options.across_from(flags))
    loaded = suites_from(suites or ["quick"], flags | {"timeout": settings.timeout})
    chosen = make_plan(loaded, options.selection_from(flags), ["cpu"], settings).cases
    if format_ == "json":
        rows = [
            {
                "id": c.id,
                "workload": c.workload.name,
                "params": c.named_params,
                "tags": sorted(c.tags),
            }
            for c in chosen
        ]
        options.print_json({"cases": rows})
    else:
        click.echo("\n".join(c.id if c.id.isprintable() else repr(c.id) for c in chosen))


@listing.command()
@options.environments_file_option
@options.data_format_option
def environments(environments_file: Path | None, format_: str) -> None:
    """The named environments, and the torch releases that are known to work.

    \b
    Example:
      torchrig list environments
    """
    from textwrap import fill

    from torchrig.environments.named import named_environments
    from torchrig.environments.releases import KNOWN

    named = named_environments(environments_file).values()
    if format_ == "json":
        keys = ("name", "description", "target", "python", "requirements")
        rows = [{key: getattr(each, key) for key in keys} for each in named]
        options.print_json({"environments": rows, "releases": KNOWN})
        return
    width = max(len(each.name) for each in named)
    for each in named:
        click.echo(f"{each.name:{width}}  {each.description}".rstrip())
        click.echo(f"{'':{width}}  Python {each.python}, {', '.join(each.requirements)}")
    click.echo("\n" + fill(f"Releases: {' '.join(KNOWN)}", 80, subsequent_indent="  "))


COMMANDS = [listing]
