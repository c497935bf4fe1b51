"""`torchrig doctor`."""

from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import fill
from typing import TYPE_CHECKING, Any

import click

from torchrig.cli import options
from torchrig.errors import BuildError, InputError, MeasureError

if TYPE_CHECKING:
    from torchrig.measure.diagnosis import Diagnosis

# Bound by overhead, by memory, by the vector units and by the caches.
_CASES = "add or exp or (matmul and not backward) or transpose_copy"
_ROUNDS = 8


@click.command()
@options.environment_options
@options.data_format_option
def doctor(format_: str, **flags: Any) -> None:
    """Compare one environment with itself to measure this machine's noise, and check its setup.

    \b
    Example:
      torchrig doctor -e cpu
    """
    from torchrig.cli.progress import Display
    from torchrig.measure.diagnosis import findings, noise_of
    from torchrig.measure.running import run_plan
    from torchrig.plan.planning import Settings, make_plan
    from torchrig.plan.selection import Selection
    from torchrig.plan.suites import load_suite

    spec, *others = options.specs_from(flags)
    if others:
        raise InputError("doctor compares one environment with itself. Give -e once.")
    specs = [spec, replace(spec, label=f"{spec.label}#2")]
    labels, settings = [each.label for each in specs], Settings(seed=0, rounds=_ROUNDS)
    plan = make_plan([load_suite("quick")], Selection(_CASES), labels, settings)
    with Display() as display, TemporaryDirectory() as out:
        context = options.context_from(flags, display.note)
        ending = run_plan(plan, specs, context, Path(out), False, display)
    if ending.result["runs"][0]["state"] != "complete":
        raise ending.error or click.Abort
    if all(each["status"] != "ok" for each in ending.result["comparisons"]):
        raise MeasureError(
            f"Nothing could be measured: {ending.result['comparisons'][0]['reason']}"
        )
    noise = noise_of(ending.result)
    found = findings(ending.result, noise, context.cache, _engine())
    if format_ == "json":
        options.print_json({"noise": asdict(noise), "findings": list(map(asdict, found))})
        return
    indent = " " * 16
    for each in found:
        head = f"{'warn' if each.remedy else 'ok':6}{each.check:10}"
        click.echo(fill(each.found, 80, initial_indent=head, subsequent_indent=indent))
        if each.remedy:
            click.echo(fill(each.remedy, 80, initial_indent=indent, subsequent_indent=indent))


def _engine() -> "Diagnosis":
    from torchrig.environments.runtimes.docker.engine import connect
    from torchrig.measure.diagnosis import Diagnosis

    try:
        return Diagnosis("engine", f"Docker {connect().version()['Version']} answers.")
    except BuildError as error:
        remedy = "Start one or set DOCKER_HOST to pin system libraries too. Venvs work without."
        return Diagnosis("engine", f"{error}.", remedy)


COMMANDS = [doctor]
