"""`upgrade`: the project of the current folder against its bumped self."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from packaging.requirements import Requirement

from torchrig.commands.dry_run import print_plan
from torchrig.commands.execution import execute, seed_for
from torchrig.commands.gates import GATE_TRIPPED
from torchrig.commands.options import RunOptions
from torchrig.commands.output import print_text, say
from torchrig.commands.progress import Display
from torchrig.commands.suites import suites_from
from torchrig.conformance.uses import Uses
from torchrig.environments import releases
from torchrig.environments.building import choose_runtime
from torchrig.environments.context import BuildContext
from torchrig.environments.moves import Move, moves, packages_in
from torchrig.environments.pins import Pin
from torchrig.environments.projects.bumps import name_of
from torchrig.environments.projects.copies import working_files
from torchrig.environments.projects.project import PYPROJECT, read_toml, table
from torchrig.environments.projects.pytest_settings import paths_of_pytest
from torchrig.environments.spec_syntax import parse_spec
from torchrig.environments.specs import EnvironmentSpec
from torchrig.errors import InputError, unknown
from torchrig.investigate import advice
from torchrig.investigate.advice import Finished
from torchrig.measure.running import require_unused
from torchrig.plan.planning import make_plan
from torchrig.plan.selection import Selection
from torchrig.plan.suites import Suite
from torchrig.plan.upgrades import Part, environment_in, parts_of
from torchrig.report.formats import render, show
from torchrig.results.document import CONFORMANCE
from torchrig.results.files import JOURNAL, REPORT, RESULT, write_result, write_whole

Calls = list[Mapping[str, list[str]]]

_OPERATORS = Part("operators", (CONFORMANCE,), timed=False)


def upgrade(
    wanted: Sequence[str], environment: str | None, conformance: bool, options: RunOptions
) -> None:
    settings = read_toml(Path(PYPROJECT))
    usual = environment_in(table(settings, "tool", "torchrig"))
    bumps = [f"torch=={e}" if releases.is_release(e) else e for e in wanted or ["torch"]]
    options, specs = _with_bumps(options, environment or usual, bumps)
    options = replace(options, runtime=choose_runtime(specs, options.context()).name)
    before = packages_in(specs[0], options.context()).pins  # says so first, if this is no project
    parts = _parts(specs[0], options.context())
    names = list(map(name_of, bumps))
    for name in names:
        if name not in before:  # it would be added, and pass since nothing uses it
            raise unknown("package of the project", name, before)
    after = packages_in(specs[1], options.context()).pins
    exact = [_exactly(each, after[name]) for each, name in zip(bumps, names, strict=True)]
    released = [
        Move(name, f"{before[name].version} (not from an index)", after[name].version)
        for name in names
        if before[name].location
    ]
    if not (moved := [*released, *moves(before, after)]):
        print_text(
            f"The project has {' and '.join(exact)} already, so there is nothing to compare."
        )
        return
    # By its version, so that the commands which are printed mean the same tomorrow.
    options, (_, bumped) = _with_bumps(options, environment or usual, exact)
    specs = [specs[0], replace(bumped, project=specs[0].project)]
    say("\n".join(advice.what_moved(moved)))
    for part in parts:
        say(f"{part.name.capitalize()}: {', '.join(part.subjects)}")
    if options.dry_run:
        for part in parts:
            _run(part, specs, options, None)
        return
    out = _folder(options)
    calls: Calls | None = [] if conformance else None
    parts += [_OPERATORS] * conformance
    runs = [run for part in parts if (run := _run(part, specs, options, out, calls))]
    _conclude(runs, specs, moved, " and ".join(exact), options, out)


def _exactly(bump: str, pin: Pin) -> str:
    extras = ",".join(sorted(Requirement(bump).extras))
    return f"{pin.name}{extras and f'[{extras}]'}=={pin.version}"


def _with_bumps(
    options: RunOptions, environment: str, bumps: Sequence[str]
) -> tuple[RunOptions, list[EnvironmentSpec]]:
    parsed = parse_spec(environment)
    keys = {key: value for key, value in parsed.keys.items() if key != "label"}
    repeated = (*parsed.repeated, *(("bump", each) for each in bumps))
    options = replace(
        options, specs=(environment, replace(parsed, keys=keys, repeated=repeated).typed())
    )
    specs = options.resolved()
    if not specs[0].project:
        raise InputError("upgrade needs project:DIR or requirements:FILE as its environment.")
    return options, [specs[0], replace(specs[1], project=specs[0].project)]


def _parts(spec: EnvironmentSpec, context: BuildContext) -> list[Part]:
    assert spec.project is not None
    here, settings = Path.cwd().resolve(), read_toml(Path(PYPROJECT))
    every = working_files(spec.project, spec.project.top or here, context)
    files = [path.relative_to(here) for path in every if path.is_relative_to(here)]
    if parts := parts_of(table(settings, "tool", "torchrig"), paths_of_pytest(), files):
        return parts
    raise InputError(
        "This folder has no tests and no benchmarks that upgrade can find. List what to run "
        f'under [tool.torchrig] in {PYPROJECT}, as in run = ["quick"].'
    )


def _folder(options: RunOptions) -> Path:
    """By default in the cache, so that the project's folder stays as it is."""
    if options.out is None:
        if options.resume:
            raise InputError("--resume needs --out, the folder of the run to go on with.")
        stamp = f"{datetime.now():%Y%m%d-%H%M%S}-"
        return Path(tempfile.mkdtemp(prefix=stamp, dir=options.context().folder("upgrades")))
    if not options.resume:
        require_unused(options.out)
    return options.out


def _run(
    part: Part,
    specs: Sequence[EnvironmentSpec],
    options: RunOptions,
    out: Path | None,
    calls: Calls | None = None,
) -> Finished | None:
    """With no `out`, it only prints the plan. It adds to `calls` the operators that were called."""
    options = replace(options, timed=part.timed, out=out)
    if not part.timed:
        options = replace(options, rounds=None, budget=None)
    suites = suites_from(part.subjects, options, specs)
    if part is _OPERATORS:
        suites, options = [_called(suites[0], calls or [])], replace(options, selection=Selection())
    folder = out and out / part.name
    resume = options.resume and folder is not None and (folder / JOURNAL).exists()
    settings = options.settings(seed_for(replace(options, out=folder, resume=resume)))
    plan = make_plan(suites, options.selection, [spec.label for spec in specs], settings)
    plan = replace(plan, calls=None if calls is None else tuple(calls))
    if folder is None:
        print_plan(plan, specs, "terminal")
        return None
    try:
        ending = execute(options, plan, specs, folder, resume, Display(findings=True))
        if ending.error:
            raise ending.error
    except BaseException:
        if (folder / JOURNAL).exists():
            say(f"To go on, repeat the command with --out {out} --resume.")
        raise
    if calls is not None:
        calls[:] = ending.run_state.calls
    return Finished(part.name, folder / RESULT, ending.result)


def _called(suite: Suite, calls: Calls) -> Suite:
    """A change in an operator that the project never calls is no reason to hold it back."""
    uses = Uses(calls)
    if cases := tuple(each for each in suite.cases if uses.of(each.workload.entry) is not None):
        return replace(suite, cases=cases)
    raise InputError("--conformance found no operator of torch that the project calls.")


def _conclude(
    runs: Sequence[Finished],
    specs: Sequence[EnvironmentSpec],
    moved: Sequence[Move],
    asked: str,
    options: RunOptions,
    out: Path,
) -> None:
    result = advice.as_one(runs)
    write_result(result, out / RESULT)
    write_whole(render(result, "html"), out / REPORT)
    say(f"Saved {out / RESULT} and {REPORT}.")
    flags = [
        *options.hosting_flags(),
        *["--cache-dir", str(options.cache_dir)] * bool(options.cache_dir),
    ]
    ending = advice.ending(runs, asked, [spec.text for spec in specs], flags)
    has_operators = any(run.name == _OPERATORS.name for run in runs)
    if not has_operators and any(each.name == "torch" for each in moved):
        say("With --conformance, the operators that the project calls get awkward inputs too.")
    if options.format_ == "terminal":
        print_text("\n".join([*advice.what_moved(moved), "", *ending]))
    elif options.format_ == "summary":
        print_text("\n".join([advice.sentence(runs, asked), *advice.what_moved(moved)]))
    else:
        show(result, options.format_)
        say("\n".join(ending))
    if any(each.answer.outcome == "fail" for each in runs):
        raise SystemExit(GATE_TRIPPED)
