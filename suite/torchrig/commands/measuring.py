"""`run` and `timeit`. Each is a way to choose suites; the rest is shared."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from torchrig.commands.execution import carry_out, seed_for
from torchrig.commands.options import RunOptions
from torchrig.commands.suites import DEFAULT_SUITES, suites_from
from torchrig.environments.specs import EnvironmentSpec
from torchrig.measure.run_state import Entry
from torchrig.measure.running import Ending
from torchrig.plan.planning import FixedTiming, Plan, make_plan
from torchrig.plan.suites import Suite, statement_suite
from torchrig.report.formats import show


def run(names: Sequence[str], options: RunOptions) -> None:
    measure(suites_from(names or DEFAULT_SUITES, options), options.resolved(), options)


def timeit(statements: tuple[str, ...], setup: Sequence[str], options: RunOptions) -> None:
    measure([statement_suite("\n".join(setup), statements)], options.resolved(), options)


def measure(
    suites: Sequence[Suite],
    specs: Sequence[EnvironmentSpec],
    options: RunOptions,
    *,
    single_steps: int | None = None,
    fixed_timing: FixedTiming | None = None,
    before_report: Callable[[Ending], None] = lambda _: None,
    announce: Callable[[Plan, Entry], None] | None = None,
) -> None:
    settings = options.settings(seed_for(options))
    settings = replace(settings, single_steps=single_steps, fixed_timing=fixed_timing)
    plan = make_plan(suites, options.selection, [spec.label for spec in specs], settings)

    def report(ending: Ending) -> None:
        before_report(ending)
        show(ending.result, options.format_)

    carry_out(plan, specs, options, report, announce)
