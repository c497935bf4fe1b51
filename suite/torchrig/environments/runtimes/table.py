"""Every runtime, and the choice among them."""

from collections.abc import Sequence
from pathlib import Path

from torchrig.environments.context import BuildContext
from torchrig.environments.runtimes.apptainer.builder import ApptainerBuilder
from torchrig.environments.runtimes.docker.builder import DockerBuilder
from torchrig.environments.runtimes.interface import Builder
from torchrig.environments.runtimes.python import PythonBuilder
from torchrig.environments.runtimes.venv import VenvBuilder
from torchrig.environments.specs import EnvironmentSpec

_BUILDERS: tuple[type[Builder], ...] = (VenvBuilder, DockerBuilder, ApptainerBuilder, PythonBuilder)
RUNTIMES = {builder.name: builder for builder in _BUILDERS}


def choose_runtime(specs: Sequence[EnvironmentSpec], context: BuildContext) -> Builder:
    if context.runtime == "auto":
        return _automatic(specs, context)
    builder = RUNTIMES[context.runtime](context)
    builder.require_usable(specs)
    return builder


def builder_for(spec: EnvironmentSpec, chosen: Builder) -> Builder:
    """The chosen one, or else the first that can host `spec`, as for an interpreter among venvs."""
    if spec.kind in chosen.kinds:
        return chosen
    return next(each for each in RUNTIMES.values() if spec.kind in each.kinds)(chosen.context)


def _automatic(specs: Sequence[EnvironmentSpec], context: BuildContext) -> Builder:
    announce = context.say if context.tells_runtime else lambda _: None
    docker, venv = DockerBuilder(context), VenvBuilder(context)
    kinds = {spec.kind for spec in specs}
    if "image" in kinds:
        docker.require_usable([])
    elif "packages" not in kinds:
        return venv
    elif "interpreter" in kinds or any(Path(spec.python).is_absolute() for spec in specs):
        announce("Using venvs, since an environment names a Python of this machine.")
        return venv
    elif cause := docker.why_missing():
        announce(f"{cause}: using venvs from the same locks.")
        return venv
    announce("Using Docker.")
    return docker
