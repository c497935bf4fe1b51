"""The suites that a command's arguments name. Python files are listed by the environments."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from torchrig.cli import options
from torchrig.cli.options import Flags, say
from torchrig.environments.specs import EnvironmentSpec
from torchrig.plan.own import own_suite
from torchrig.plan.siblings import read_script
from torchrig.plan.suites import Suite, load_suite
from torchrig.results.text import visible

if TYPE_CHECKING:
    from torchrig.measure.pool import WorkerPool


def is_python(name: str) -> bool:
    return name.lower().endswith(".py")


def listing_pool(specs: Sequence[EnvironmentSpec], flags: Flags) -> "WorkerPool":
    """The machine that submits to a cluster need not have the device."""
    from torchrig.environments.building import build_all
    from torchrig.measure.pool import WorkerPool

    here = not flags.get("slurm")
    context = replace(options.context_from(flags), tells_runtime=False)  # the run tells it
    return WorkerPool(build_all(specs, context, here), seed=0, probing=here)


def suites_from(
    names: Sequence[str], flags: Flags, specs: Sequence[EnvironmentSpec] = ()
) -> list[Suite]:
    suites = {name: load_suite(name) for name in names if not is_python(name)}
    if scripts := {name: read_script(Path(name)) for name in names if is_python(name)}:
        from torchrig.measure.discovery import list_workloads

        with listing_pool(specs or options.specs_from(flags), flags) as pool:
            lister = partial(list_workloads, pool, flags["timeout"], lambda t: say(visible(t)))
            suites |= {name: own_suite(name, script, lister) for name, script in scripts.items()}
    return [suites[name] for name in names]
