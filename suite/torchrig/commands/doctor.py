"""`doctor`: one environment against itself, and what that says of the machine."""

from dataclasses import asdict, replace
from textwrap import fill

import click

from torchrig.commands.options import EnvironmentOptions
from torchrig.commands.output import print_json
from torchrig.commands.progress import Display
from torchrig.environments.temporary import temporary_folder
from torchrig.errors import InputError, MeasureError
from torchrig.measure.diagnosis import diagnose, noise_of
from torchrig.measure.running import run_plan
from torchrig.plan.planning import Settings, make_plan
from torchrig.plan.selection import Selection
from torchrig.plan.suites import load_suite

# Bound by overhead, by memory, by the vector units and by the caches.
_CASES = "add or exp or (matmul and not backward) or transpose_copy"
_ROUNDS = 8


def doctor(options: EnvironmentOptions, format_: str) -> None:
    spec, *others = options.resolved()
    if others:
        raise InputError("doctor compares one environment with itself. Give -e once.")
    specs = [spec, replace(spec, label=f"{spec.label}#2")]
    labels, settings = [each.label for each in specs], Settings(seed=0, rounds=_ROUNDS, sustain=0)
    plan = make_plan([load_suite("quick", [spec.target])], Selection(_CASES), labels, settings)
    with Display() as display, temporary_folder() as out:
        context = options.context(display.note)
        ending = run_plan(plan, specs, context, out, False, display)
    if ending.result["runs"][0]["state"] != "complete":
        raise ending.error or click.Abort
    if all(each["status"] != "ok" for each in ending.result["comparisons"]):
        raise MeasureError(
            f"Nothing could be measured: {ending.result['comparisons'][0]['reason']}"
        )
    noise = noise_of(ending.result)
    diagnoses = diagnose(ending.result, noise, context.cache)
    if format_ == "json":
        print_json({"noise": asdict(noise), "findings": list(map(asdict, diagnoses))})
        return
    indent = " " * 16
    for each in diagnoses:
        head = f"{'warn' if each.remedy else 'ok':6}{each.check:10}"
        click.echo(fill(each.found, 80, initial_indent=head, subsequent_indent=indent))
        if each.remedy:
            click.echo(fill(each.remedy, 80, initial_indent=indent, subsequent_indent=indent))
