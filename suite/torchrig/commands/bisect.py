"""`bisect`: the first release, commit or build in which a case changed."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import click

from torchrig.commands.consent import confirm
from torchrig.commands.execution import execute, folder_for, seed_for
from torchrig.commands.measuring import is_command
from torchrig.commands.options import RunOptions
from torchrig.commands.output import print_json, print_text, say
from torchrig.commands.suites import is_python, program_suite, suites_from
from torchrig.environments.building import choose_runtime
from torchrig.environments.named import named_environments
from torchrig.environments.specs import EnvironmentSpec
from torchrig.errors import InputError, MeasureError
from torchrig.hashing import fingerprint
from torchrig.investigate import answer, bisection, preview, replanning
from torchrig.investigate.answer import Stage
from torchrig.investigate.bisection import Outcome, Stretch
from torchrig.investigate.disk_budget import DiskBudget
from torchrig.investigate.lines import Line
from torchrig.investigate.recorded_folders import recorded_folders, recorded_roots
from torchrig.investigate.search_range import first_line
from torchrig.investigate.trials import STATE, Trials, resumed_seed, save_state
from torchrig.measure.running import require_one_clock, require_unused
from torchrig.metrics.registry import CHECKS
from torchrig.plan.pytests import is_pytest
from torchrig.plan.selection import select_one
from torchrig.plan.suites import MODELS, OPERATORS, SUITES, Suite, statement_suite
from torchrig.report.text import counted
from torchrig.results.document import CONFORMANCE, TEST
from torchrig.results.files import RESULT, read_result
from torchrig.results.text import visible

_BUILT = "built.json"
_FILE_ENDINGS = (".yaml", ".yml", ".py", ".json", ".json.gz")


@dataclass(frozen=True, kw_only=True)
class BisectOptions(RunOptions):
    subject: str | None
    setup: tuple[str, ...]
    good: str | None
    bad: str | None
    metric: str | None
    disk: float
    yes: bool


def bisect(options: BisectOptions) -> None:
    options = _with_subject(options)
    named = named_environments(options.environments_file)
    line = first_line(
        options.good, options.bad, options.specs, options.requirements, named, options.context()
    )
    specs, ends = line.specs, [line.specs[0], line.specs[-1]]
    if options.metric not in (None, *bisection.UNTIMED):
        require_one_clock(specs)
    out = folder_for(options)
    if not options.resume:
        require_unused(out, STATE)
    if options.runtime == "auto" and not options.dry_run:
        options = replace(options, runtime=choose_runtime(specs, options.context()).name)
    disk_budget = DiskBudget(replace(options.context(), frugal=True), options.disk, out / _BUILT)
    disk_budget.know(specs)
    suites, from_check = _one_case(options, ends, lambda: disk_budget.stock(ends))
    case = suites[0].cases[0]
    if case.kind in (TEST, CONFORMANCE) and options.metric not in (None, *bisection.UNTIMED):
        what = "a test" if case.kind == TEST else "a check"
        raise InputError(f"{case.id} is {what}, which has no {options.metric} to bisect.")
    if folder := suites[0].folder:  # the first trial, whose baseline is the good end, prepares
        suites = (replace(suites[0], folder=replace(folder, prepared=out)),)
    if options.dry_run:
        _print_range(case.id, line, options.format_)
        return

    question = fingerprint(
        *(case.id, case.definition, [spec.text for spec in specs]),
        *(options.metric, options.margin, options.rounds, options.budget is None),
    )
    seed = resumed_seed(out, question, options.seed) if options.resume else seed_for(options)
    if not options.resume:
        save_state(out, question, seed)
    run = partial(execute, options)
    trials = Trials(suites, specs, options.settings(seed), out, disk_budget, run, say)
    margins = bisection.margins_for(options.metric, options.margin, from_check)
    try:
        stages, saved = _search(line, trials, options.metric, margins)
    except (KeyboardInterrupt, MeasureError):
        say(f"To go on, repeat the command with --out {out} --resume.")
        raise
    _conclude(case.id, stages, saved, options.format_)


def _search(
    line: Line, trials: Trials, metric: str | None, margins: Sequence[float | None]
) -> tuple[list[Stage], list[Path]]:
    """It goes on within the first step, if that holds a line. With it, the neighbours' runs."""
    outcome = bisection.bisect(
        *(len(line.places), trials, metric, margins),
        lambda place, reason: say(f"Skipping {line.labels[place]}: {reason}"),
    )
    saved = [
        trials.folder(step.good, step.bad, timed=step.comparison["metric"] not in CHECKS)
        for step in outcome.steps
    ]
    stage, step = Stage(line, outcome), answer.first_step(outcome)
    if not step or step.bad - step.good > 1 or not (finer := line.finer(step.bad)):
        return [stage], saved
    if len(finer.places) == 2:  # the same two neighbours, under the names of that line
        ends = replace(outcome.ends, comparison=step.comparison)
        only = Outcome(outcome.metric, ends, [], outcome.timed, [Stretch(0, 1, step.comparison)])
        return [stage, Stage(finer, only)], saved
    say(f"Searching the {finer.over} from {finer.labels[0]} to {finer.labels[-1]}.")
    trials.disk_budget.know(finer.specs)
    inner = replace(trials, specs=finer.specs, out=trials.out / finer.over)
    stages, deeper = _search(
        finer, inner, outcome.metric, margins[-1:] if outcome.timed else [None]
    )
    return [stage, *stages], [*saved, *deeper]


def _with_subject(options: BisectOptions) -> BisectOptions:
    words = options.program.command
    if not is_command(words, bool(options.setup)) and len(words) == 1 and not options.subject:
        options = replace(options, subject=words[0], program=replace(options.program, command=()))
    if options.program.command and (options.subject or options.setup):
        raise InputError("bisect takes one case: a command, or a statement or file, and not both.")
    options.program.require_command()
    return options


def _one_case(
    options: BisectOptions, ends: list[EnvironmentSpec], build_ends: Callable[[], None]
) -> tuple[tuple[Suite, ...], bool]:
    """With it, whether it comes from a result of `check`."""
    from_check = False
    subject, selection = options.subject, options.selection
    name = subject or ""
    is_file = name.lower().endswith(_FILE_ENDINGS) or name in SUITES or os.path.exists(name)
    is_file |= "::" in name and is_pytest(name)
    if options.program.command:
        suites = [program_suite(options)]
    elif subject and (options.setup or not (is_file or name.startswith(("timm:", "hf:")))):
        suites = [statement_suite("\n".join(options.setup), (subject,))]
    elif options.setup or not (subject or selection.keywords or selection.ids):
        raise InputError("bisect needs a case: a statement, a file, or -k for a built-in one.")
    elif name.lower().endswith((".json", ".json.gz")):
        suite, from_check = _recorded(Path(name), options)
        suites = [suite]
        selection = replace(selection, keywords=None, ids=())
    else:
        if is_python(name) or is_pytest(name):
            build_ends()  # they list the file
        # A test is bisected by whether it passes, unless a benchmark's figure is asked for.
        from_check = is_pytest(name) and options.metric in (None, "failure", "warning")
        from_check |= name == CONFORMANCE
        listing = replace(options, timed=not from_check)
        suites = suites_from([subject] if subject else [OPERATORS, MODELS], listing, ends)
    case = select_one(suites, selection)
    home = next(s for s in suites if any(each.workload is case.workload for each in s.cases))
    return (replace(home, cases=(case,)),), from_check


def _recorded(path: Path, options: BisectOptions) -> tuple[Suite, bool]:
    result = read_result(path)
    record = replanning.chosen_case(result, options.selection.keywords, options.selection.ids)
    arm = replanning.arms_of(result)[-1]
    plan = replanning.replan(result, [record], [arm])
    suite = plan.suites[0]
    if not suite.cases[0].is_built_in:
        confirm(preview.running(suite.cases), options.yes or options.dry_run)
    run = replanning.run_of(result, arm.label)
    roots = recorded_roots(run, suite.cases, supplied=())
    folders = recorded_folders(run, roots, options.context(), options.out)
    cases = (suite.cases[0].with_values(arm.params),)
    suite = replace(suite, cases=cases, folder=next(iter(folders), None))
    return suite, not plan.settings.timed


def _print_range(case: str, line: Line, format_: str) -> None:
    trials = math.ceil(math.log2(len(line.places) - 1))
    if format_ == "json":
        names = [place.name for place in line.places] if line.over != "packages" else line.labels
        print_json({"case": case, "environments": names, "probes": trials})
        return
    click.echo(visible(f"Case: {case}"))
    click.echo(visible(f"From good to bad: {', '.join(line.labels)}"))
    click.echo(f"One step takes up to {counted(trials, 'trial')}, beside the ends and neighbours.")
    if line.over == "packages":
        click.echo("Then the releases of the package at fault are searched.")


def _conclude(case: str, stages: Sequence[Stage], saved: Sequence[Path], format_: str) -> None:
    if format_ == "json":
        print_json(answer.as_data(case, stages))
    else:
        print_text(answer.text(case, stages))
    for folder in saved:
        say(f"Saved {folder / RESULT}, the run of the two neighbours.")
    if (first := stages[0].outcome).ends.sign == 0:
        raise InputError(f"The ends do not differ in {first.metric}, so there is nothing to find.")
    if answer.first_step(stages[-1].outcome) is None:
        raise MeasureError("The first change could not be placed.")
