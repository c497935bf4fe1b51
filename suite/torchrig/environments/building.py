"""From specs to environments that are ready to start: choose the runtime, lock, then build."""

import re
from collections.abc import Sequence

from torchrig.environments.cache_limit import enforce_limit
from torchrig.environments.context import BuildContext
from torchrig.environments.cuda_builds import why_unsuited
from torchrig.environments.locks import Lock, locks_for
from torchrig.environments.options import needs_hardware
from torchrig.environments.runtimes.interface import Built
from torchrig.environments.runtimes.table import builder_for, choose_runtime
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.targets import TARGETS, no_device
from torchrig.environments.temporary import remove_abandoned
from torchrig.errors import BuildError, InputError

__all__ = ["Built", "build_all", "choose_runtime", "lock_all"]


def build_all(
    specs: Sequence[EnvironmentSpec], context: BuildContext, to_run: bool = False
) -> list[Built]:
    """Building needs no device, so it is looked for only if the environments are `to_run` now."""
    remove_abandoned()
    chosen = choose_runtime(specs, context)
    for spec in specs:
        if to_run and needs_hardware(spec.options):
            builder_for(spec, chosen).require_device(spec)
    # Every lock comes first: a misspelt release should not cost a download.
    locks = list(zip(specs, locks_for(specs, context, chosen.platform), strict=True))
    for spec, lock in locks:
        if lock and TARGETS[spec.target].base_has_torch:
            _require_one_torch(spec, lock, in_image=chosen.has_base)
        if lock and to_run and spec.target == "cuda" and builder_for(spec, chosen).runs_here():
            _require_suited_build(spec, lock)
    built = [builder_for(spec, chosen).build(spec, lock) for spec, lock in locks]
    if any(spec.locked for spec in specs):
        enforce_limit(context, chosen.images())
    return built


def lock_all(
    specs: Sequence[EnvironmentSpec],
    context: BuildContext,
    *,
    renew: bool = False,
    upgrade: bool = False,
) -> list[Lock | None]:
    """The locks that `build_all` would use."""
    return locks_for(specs, context, choose_runtime(specs, context).platform, renew, upgrade)


def _require_suited_build(spec: EnvironmentSpec, lock: Lock) -> None:
    if cause := why_unsuited(lock.text, spec.options, spec.variables):
        raise no_device(spec, cause)


def _require_one_torch(spec: EnvironmentSpec, lock: Lock, in_image: bool) -> None:
    has_torch = re.search(r"^torch\s*(==|@)", lock.text, re.MULTILINE)
    if in_image and has_torch:
        raise InputError(
            f"The lock of {spec.label} has a torch, which would hide that of the vendor's image. "
            "Leave out what requires torch, or use --runtime venv with the SDK enabled."
        )
    if not in_image and not has_torch:
        raise BuildError(
            f"{spec.label} takes its torch from the vendor's image, so it needs Docker or "
            f"Apptainer. For an SDK on this machine, use -e python:PATH,target={spec.target}."
        )
