"""Commands that measure. Each is a way to choose suites; the rest is shared."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from torchrig.cli import options
from torchrig.cli.execution import carry_out, seed_from
from torchrig.cli.options import Flags

if TYPE_CHECKING:
    from torchrig.environments.specs import EnvironmentSpec
    from torchrig.measure.run_state import Entry
    from torchrig.measure.running import Ending
    from torchrig.plan.planning import FixedTiming, Plan
    from torchrig.plan.suites import Suite


@click.command()
@click.argument("suites", nargs=-1, metavar="[SUITE or FILE]...")
@options.environment_options
@options.selection_options
@options.measuring_options
def run(suites: tuple[str, ...], **flags: Any) -> None:
    """Measure suites in one or more environments.

    A suite is quick (the default), operators, models, timm:NAME, hf:NAME, or a YAML or Python file.

    \b
    Example:
      torchrig run quick -e 2.13.0 -e 2.14.1 --fail-on slower
    """
    from torchrig.cli.suites import suites_from

    measure(suites_from(suites or ["quick"], flags), flags)


@click.command()
@click.argument("statements", nargs=-1, required=True, metavar="STMT...")
@click.option("-s", "--setup", multiple=True, help="Python that runs once, untimed. May repeat.")
@options.environment_options
@options.selection_options
@options.measuring_options
def timeit(statements: tuple[str, ...], setup: tuple[str, ...], **flags: Any) -> None:
    """Measure each statement as a case. `torch` and `device` are in scope.

    \b
    Example:
      torchrig timeit -e 2.13.0 -e 2.14.1 -s 'x = torch.rand(512, 512)' 'x @ x'
    """
    from torchrig.plan.suites import statement_suite

    measure([statement_suite("\n".join(setup), statements)], flags)


def measure(
    suites: "Sequence[Suite]",
    flags: Flags,
    specs: "Sequence[EnvironmentSpec]" = (),
    single_steps: int | None = None,
    before_report: "Callable[[Ending], None]" = lambda _: None,
    fixed_timing: "FixedTiming | None" = None,
    announce: "Callable[[Plan, Entry], None] | None" = None,
) -> None:
    from torchrig.plan.planning import Settings, make_plan
    from torchrig.report.formats import show

    specs = specs or options.specs_from(flags)
    chosen = {name: flags[name] for name in ("margin", "rounds", "budget", "timeout")}
    chosen |= {"across": options.across_from(flags), "flags": options.hosting_flags(flags)}
    settings = Settings(
        seed_from(flags), single_steps=single_steps, fixed_timing=fixed_timing, **chosen
    )
    plan = make_plan(suites, options.selection_from(flags), [r.label for r in specs], settings)

    def report(ending: "Ending") -> None:
        before_report(ending)
        show(ending.result, flags["format_"])

    carry_out(plan, specs, flags, report, announce)


COMMANDS = [run, timeit]
