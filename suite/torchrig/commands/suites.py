"""The suites that a command's arguments name. The environments list Python files and tests."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from torchrig.commands.options import EnvironmentOptions, GenerationOptions, RunOptions
from torchrig.commands.output import note
from torchrig.environments.building import build_all
from torchrig.environments.specs import EnvironmentSpec
from torchrig.errors import InputError
from torchrig.measure.discovery import list_operators, list_pytests, list_workloads
from torchrig.measure.input_files import supply_folders
from torchrig.measure.pool import WorkerPool
from torchrig.measure.snapshots import snapshot
from torchrig.plan.conformance import conformance_suite
from torchrig.plan.folders import Folder, in_folder
from torchrig.plan.own import own_suite
from torchrig.plan.pytests import is_pytest, pytest_suite, target_of
from torchrig.plan.siblings import read_script
from torchrig.plan.suites import Suite, entry_suite, load_suite
from torchrig.results.document import CONFORMANCE

DEFAULT_SUITES = ("quick",)


def is_python(name: str) -> bool:
    return name.lower().endswith(".py")


def listing_pool(specs: Sequence[EnvironmentSpec], options: EnvironmentOptions) -> WorkerPool:
    """The machine that submits to a cluster need not have the device."""
    here = not options.slurm
    context = replace(options.context(), tells_runtime=False)  # the run tells it
    return WorkerPool(build_all(specs, context, here), seed=0, probing=here)


def suites_from(
    names: Sequence[str], options: RunOptions, specs: Sequence[EnvironmentSpec] = ()
) -> list[Suite]:
    specs = specs or options.resolved()
    targets = {spec.target for spec in specs}
    folder_of = cache(lambda root: snapshot(root, options.context(), options.out))
    tests = {name: target_of(name) for name in names if is_pytest(name)}
    conforms = CONFORMANCE in names and not options.timed
    others = [
        name for name in names if name not in tests and not (conforms and name == CONFORMANCE)
    ]
    suites = {
        name: with_folder(_named(name, targets, options.generation), options, folder_of)
        for name in others
        if not is_python(name)
    }
    options.generation.require_used(suites)
    scripts = {name: read_script(Path(name)) for name in others if is_python(name)}
    folders = {name: folder_of(target.root) for name, target in tests.items()}
    if scripts or tests:
        with listing_pool(specs, options) as pool:
            lister = partial(list_workloads, pool, options.timeout, note)
            suites |= {name: own_suite(name, script, lister) for name, script in scripts.items()}
            supply_folders(pool, folders.values(), options.context(), with_pytest=bool(tests))
            for name, target in tests.items():
                folder = folders[name]
                found = list_pytests(pool, options.timeout, note, name, target.path, folder.code)
                suites[name] = pytest_suite(name, target, folder, found, options.timed)
    if conforms:
        suites[CONFORMANCE] = _conformance(specs, options)
    return [suites[name] for name in names]


def _conformance(specs: Sequence[EnvironmentSpec], options: RunOptions) -> Suite:
    if other := next((each for each in specs if each.target not in ("cpu", "cuda")), None):
        raise InputError(f"The suite conformance runs on cpu and cuda, and not on {other.target}.")
    if options.selection.threads or (options.across and options.across.axis != "mode"):
        raise InputError(
            "The suite conformance chooses its own dtypes and threads. Only mode can vary."
        )
    with listing_pool(specs[:1], options) as pool:
        return conformance_suite(list_operators(pool, options.timeout))


def program_suite(options: RunOptions) -> Suite:
    """Of the command that follows `--`."""
    folder_of = partial(snapshot, context=options.context(), out=options.out)
    return with_folder(entry_suite(None, options.program.entry()), options, folder_of)


def with_folder(suite: Suite, options: RunOptions, folder_of: Callable[[Path], Folder]) -> Suite:
    if not any(case.kind == "program" for case in suite.cases):
        return suite
    folder = folder_of(Path.cwd())
    cases = tuple(in_folder(case, folder, options.files) for case in suite.cases)
    return replace(suite, cases=cases, folder=folder)


def _named(name: str, targets: Collection[str], generation: GenerationOptions) -> Suite:
    if generation.task and name.startswith("hf:"):
        return entry_suite(name, {"workload": name, **generation.entry()})
    return load_suite(name, targets)
