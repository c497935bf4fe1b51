"""The suites that a command's arguments name. Python files are listed by the environments."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from torchrig.commands.options import EnvironmentOptions, RunOptions
from torchrig.commands.output import note
from torchrig.environments.building import build_all
from torchrig.environments.specs import EnvironmentSpec
from torchrig.measure.discovery import list_workloads
from torchrig.measure.pool import WorkerPool
from torchrig.plan.own import own_suite
from torchrig.plan.siblings import read_script
from torchrig.plan.suites import Suite, load_suite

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
    suites = {name: load_suite(name, targets) for name in names if not is_python(name)}
    if scripts := {name: read_script(Path(name)) for name in names if is_python(name)}:
        with listing_pool(specs, options) as pool:
            lister = partial(list_workloads, pool, options.timeout, note)
            suites |= {name: own_suite(name, script, lister) for name, script in scripts.items()}
    return [suites[name] for name in names]
