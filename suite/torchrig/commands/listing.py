"""`list`: what can run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import fill

import click

from torchrig.commands.options import RunOptions
from torchrig.commands.output import print_json
from torchrig.commands.suites import DEFAULT_SUITES, suites_from
from torchrig.environments.named import named_environments
from torchrig.environments.releases import KNOWN
from torchrig.plan.planning import make_plan


def cases(names: Sequence[str], options: RunOptions) -> None:
    suites = suites_from(names or DEFAULT_SUITES, replace(options, timed=False))
    chosen = make_plan(suites, options.selection, ["cpu"], options.settings(seed=0)).cases
    if options.format_ == "json":
        rows = [
            {
                "id": c.id,
                "workload": c.workload.name,
                "params": c.named_params,
                "tags": sorted(c.tags),
            }
            for c in chosen
        ]
        print_json({"cases": rows})
    else:
        click.echo("\n".join(c.id if c.id.isprintable() else repr(c.id) for c in chosen))


def environments(environments_file: Path | None, format_: str) -> None:
    named = named_environments(environments_file).values()
    if format_ == "json":
        keys = ("name", "description", "target", "python", "requirements")
        rows = [{key: getattr(each, key) for key in keys} for each in named]
        print_json({"environments": rows, "releases": KNOWN})
        return
    width = max(len(each.name) for each in named)
    for each in named:
        click.echo(f"{each.name:{width}}  {each.description}".rstrip())
        click.echo(f"{'':{width}}  Python {each.python}, {', '.join(each.requirements)}")
    click.echo("\n" + fill(f"Releases: {' '.join(KNOWN)}", 80, subsequent_indent="  "))
