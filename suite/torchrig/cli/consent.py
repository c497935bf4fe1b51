"""A result holds code and package names. Show them, and ask, before installing or running any."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from torchrig.cli import options
from torchrig.cli.options import Flags, say
from torchrig.errors import InputError

if TYPE_CHECKING:
    from torchrig.environments.specs import EnvironmentSpec
    from torchrig.plan.planning import Plan
    from torchrig.results.document import Result

yes_option = click.option("-y", "--yes", is_flag=True, help="Run the result's code without asking.")
rebuilding_options = options.group(
    click.option(
        "--supply",
        "supplied",
        multiple=True,
        metavar="PATH",
        help="What no lock can fetch: a wheel, package, folder, file, python:PATH or image:REF.",
    ),
    yes_option,
    options.hosting_options,
)


def confirm(lines: Iterable[str], flags: Flags) -> None:
    say("\n".join(list(lines)))
    if flags["yes"] or flags["dry_run"]:
        return
    click.echo("Install and run this? [y/N] ", nl=False, err=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if answer.strip().lower() not in ("y", "yes"):
        say("" if not answer else "No.")
        raise InputError("Nothing was run. If you trust this result, answer y or add --yes.")


def rebuilt(result: "Result", plan: "Plan", flags: Flags) -> "tuple[Plan, list[EnvironmentSpec]]":
    """The plan with its files, and its environments. `flags` gain the recorded way of hosting."""
    from torchrig.investigate import local_inputs, preview
    from torchrig.investigate.rebuilding import environments_of, spec_of
    from torchrig.investigate.replanning import run_of

    environments = environments_of(result, plan.arms)
    if flags["runtime"] == "auto" and all(e.get("runtime") != "docker" for e in environments):
        flags["runtime"] = "venv"
    bases = {each["image"].get("base") for each in environments if "image" in each} - {None}
    if len(bases) == 1 and not flags["base_image"]:
        flags["base_image"] = bases.pop()
    context = options.context_from(flags)
    wheels = [local_inputs.wheels_of(each, context) for each in environments]
    interpreters = list(map(local_inputs.interpreter_of, environments))
    folder = local_inputs.folder_of(environments, run_of(result, plan.arms[-1].label)["plan"])
    files = local_inputs.files_of(plan)
    every = (*(need for each in wheels for need in each), *interpreters, folder, *files)
    wanted = list(dict.fromkeys(filter(None, every)))
    base = flags["base_image"] if context.runtime != "venv" else None
    shown = preview.installing(environments, base), preview.running(plan.cases)
    confirm([*shown[0], *shown[1], *preview.needing(wanted)], flags)
    if flags["dry_run"]:
        return plan, []

    supplied = [*flags["supplied"], *([str(flags["files"])] if flags["files"] and folder else [])]
    places = local_inputs.gather(wanted, supplied, context)
    flags["files"] = Path(places[folder]) if folder else flags["files"]
    specs = [
        spec_of(each, [Path(places[need]) for need in own], places[found] if found else None)
        for each, own, found in zip(environments, wheels, interpreters, strict=True)
    ]
    first, *others = plan.suites
    first = replace(first, files={need.name: Path(places[need]) for need in files})
    settings = replace(plan.settings, flags=options.hosting_flags(flags))
    return replace(plan, suites=(first, *others), settings=settings), specs
