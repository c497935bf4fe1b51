"""`run`, `timeit`, `exec` and `check`. Each is a way to choose suites; the rest is shared."""

import ast
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import dedent

from torchrig.catalog.models import HUBS
from torchrig.commands.execution import carry_out, seed_for
from torchrig.commands.options import RunOptions
from torchrig.commands.output import say
from torchrig.commands.suites import DEFAULT_SUITES, program_suite, suites_from
from torchrig.environments.specs import EnvironmentSpec
from torchrig.errors import InputError
from torchrig.measure.run_state import Entry
from torchrig.measure.running import Ending
from torchrig.plan.planning import FixedTiming, Plan, make_plan
from torchrig.plan.programs import is_assignment
from torchrig.plan.pytests import is_pytest
from torchrig.plan.suites import SUITES, Suite, statement_suite
from torchrig.report.answer import answers
from torchrig.report.answer_text import sentences
from torchrig.report.formats import show
from torchrig.results.gates import require_untimed

_FILE_ENDINGS = (".yaml", ".yml", ".py")


def run(names: Sequence[str], options: RunOptions) -> None:
    measure(suites_from(names or DEFAULT_SUITES, options), options.resolved(), options)


def timeit(statements: tuple[str, ...], setup: Sequence[str], options: RunOptions) -> None:
    measure([statement_suite("\n".join(setup), statements)], options.resolved(), options)


def execute(options: RunOptions) -> None:
    specs = options.resolved()
    measure([program_suite(options)], specs, options)


def check(subjects: Sequence[str], setup: Sequence[str], options: RunOptions) -> None:
    if not is_command(options.program.command, bool(setup)):
        subjects = [*subjects, *options.program.command]
        options = replace(options, program=replace(options.program, command=()))
    options.program.require_command()
    require_untimed(options.gates)
    specs = options.resolved()
    if len(specs) < 2 and not options.across:
        raise InputError(
            "check compares arms, and there is only one. Add a second -e, or --across."
        )
    options = replace(options, timed=False, gates=options.gates | {"mismatch"})
    statements = tuple(each for each in subjects if _is_statement(each, bool(setup)))
    if setup and not statements:
        raise InputError("-s needs a statement to go with it.")
    names = [each for each in subjects if each not in statements]
    suites = suites_from(names if subjects or options.program.command else DEFAULT_SUITES, options)
    suites += [program_suite(options)] if options.program.command else []
    suites += [statement_suite("\n".join(setup), statements)] if statements else []
    measure(suites, specs, options)


def is_command(words: Sequence[str], has_setup: bool) -> bool:
    """What follows `--` may also be suites, or statements that begin with a dash."""
    if not words or has_setup:
        return False
    first = words[0]
    if os.path.isfile(first):
        return os.access(first, os.X_OK) and not (len(words) == 1 and _marks_workloads(first))
    if _is_statement(first, has_setup=False):
        return (is_assignment(first) and len(words) > 1) or not (
            first[:1] == "-" or _compiles(first)
        )
    return not (first in SUITES or first.startswith(HUBS) or is_pytest(first))


def _marks_workloads(file: str) -> bool:
    return file.lower().endswith(_FILE_ENDINGS[:2]) or b"torchrig" in Path(file).read_bytes()


def _compiles(text: str) -> bool:
    try:
        ast.parse(dedent(text))
    except (SyntaxError, ValueError):
        return False
    return True


def _is_statement(subject: str, has_setup: bool) -> bool:
    """Without -s, a bare word is a misspelt suite and not a variable."""
    if subject in SUITES or subject.startswith(HUBS) or subject.lower().endswith(_FILE_ENDINGS):
        return False
    if "::" in subject and is_pytest(subject):
        return False
    return has_setup or not (os.path.exists(subject) or re.fullmatch(r"[\w./~-]+", subject))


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
        if options.format_ != "summary":  # a long report's first lines have scrolled away
            for sentence in sentences(each for each in answers(ending.result) if each.outcome):
                say(sentence)

    carry_out(plan, specs, options, report, announce)
