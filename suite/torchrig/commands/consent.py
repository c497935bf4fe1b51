"""A result holds code and package names. Show them, and ask, before installing or running any."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import click

from torchrig.commands.options import RunOptions
from torchrig.commands.output import say
from torchrig.environments.specs import EnvironmentSpec
from torchrig.errors import InputError
from torchrig.investigate import local_inputs, preview
from torchrig.investigate.rebuilding import environments_of, runtime_of, spec_of
from torchrig.investigate.recorded_folders import recorded_folders, recorded_roots
from torchrig.investigate.recorded_projects import needed_project, with_project
from torchrig.investigate.replanning import run_of
from torchrig.plan.planning import Plan
from torchrig.plan.suites import Suite
from torchrig.results.document import Result


@dataclass(frozen=True, kw_only=True)
class RebuildOptions(RunOptions):
    """`typed` names the flags that were given. `bundled_files` holds inputs that we ship."""

    supplied: tuple[str, ...]
    yes: bool
    typed: frozenset[str]
    bundled_files: Path


def confirm(lines: Iterable[str], answered: bool) -> None:
    say("\n".join(list(lines)))
    if answered:
        return
    click.echo("Install and run this? [y/N] ", nl=False, err=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if answer.strip().lower() not in ("y", "yes"):
        say("" if not answer else "No.")
        raise InputError("Nothing was run. If you trust this result, answer y or add --yes.")


def rebuilt(
    result: Result, plan: Plan, options: RebuildOptions
) -> tuple[Plan, list[EnvironmentSpec], RebuildOptions]:
    """The plan with its files, its environments, and the options with the recorded hosting."""

    environments = environments_of(result, plan.arms)
    if options.runtime == "auto":
        options = replace(options, runtime=runtime_of(environments, say))
    bases = {each["image"].get("base") for each in environments if "image" in each} - {None}
    if len(bases) == 1 and not options.base_image:
        options = replace(options, base_image=bases.pop())
    context = options.context()
    wheels = [local_inputs.wheels_of(each, context) for each in environments]
    interpreters = list(map(local_inputs.interpreter_of, environments))
    folder = local_inputs.folder_of(environments, run_of(result, plan.arms[-1].label)["plan"])
    files = local_inputs.files_of(plan, options.bundled_files)
    others_needed = (*interpreters, folder, *files)
    every = (*(need for each in wheels for need in each), *others_needed)
    projects = [needed_project(each, context) for each in environments]
    buildable = {need for own, it in zip(wheels, projects, strict=True) if it for need in own}
    wanted = [need for need in dict.fromkeys(filter(None, every)) if need not in buildable]
    base = options.base_image if context.runtime != "venv" else None
    shown = preview.installing(environments, base), preview.running(plan.cases)
    needs = [*preview.needing(wanted), *(f"It builds {each}." for each in projects if each)]
    confirm([*shown[0], *shown[1], *needs], options.yes or options.dry_run)
    if options.dry_run:
        return plan, [], options

    run = run_of(result, plan.arms[-1].label)
    supplied = [*options.supplied, *([str(options.files)] if options.files and folder else [])]
    roots = recorded_roots(run, plan.cases, options.supplied)
    with_projects = [with_project(each, options.supplied, context) for each in environments]
    environments = [each for each, _ in with_projects]
    wheels = [local_inputs.wheels_of(each, context) for each in environments]
    every = (*(need for each in wheels for need in each), *others_needed)
    used = [*map(str, roots.values()), *(place for _, each in with_projects for place in each)]
    places = local_inputs.gather(list(dict.fromkeys(filter(None, every))), supplied, context, used)
    options = replace(options, files=Path(places[folder])) if folder else options
    folders = recorded_folders(run, roots, options.context(), options.out)
    specs = [
        spec_of(each, [Path(places[need]) for need in own], places[found] if found else None)
        for each, own, found in zip(environments, wheels, interpreters, strict=True)
    ]
    first, *others = plan.suites
    first = replace(first, files={need.name: Path(places[need]) for need in files})
    settings = replace(plan.settings, flags=options.hosting_flags())
    others += [Suite(None, (), folder=each) for each in folders]
    return replace(plan, suites=(first, *others), settings=settings), specs, options
