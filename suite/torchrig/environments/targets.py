"""What each kind of hardware needs from its image and its container."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torchrig.environments import given_gpus, gpus, ipus
from torchrig.environments.options import Options
from torchrig.environments.sources.interface import EnvironmentSpec
from torchrig.errors import BuildError

Variables = Mapping[str, str]


@dataclass(frozen=True)
class Target:
    """How a target differs from the CPU.

    `grants` are added to the arguments of an otherwise locked-down container, and
    `local_variables` do their work outside one. `why_missing` says why this machine has no
    such device. `check_command` prints something in a container that has it.

    An engine on this machine gets the `local_grants` too. Where this machine `can_tell` nothing
    of the device, only the engine is asked.
    """

    dockerfile: str
    base: str = "python:{python}-bookworm"
    glibc: str = "2.36"  # of that base, which limits the wheels that can run on it
    base_has_torch: bool = False
    launcher: str | None = None  # the script that stands for Python, where a venv won't do
    grants: Callable[[Options, Variables], dict[str, Any]] = lambda *_: {}
    local_variables: Callable[[Options], Variables] = lambda _: {}
    why_missing: Callable[[Options, Variables], str | None] = lambda *_: None
    check_command: tuple[str, ...] = ()
    local_grants: Callable[[Options, Variables], dict[str, Any]] = lambda *_: {}
    can_tell: Callable[[], bool] = lambda: True

    def platform(self, machine: str) -> str:
        """That of its images, as uv names it."""
        return f"{machine}-manylinux_{self.glibc.replace('.', '_')}"


TARGETS = {
    "cpu": Target("cpu.Dockerfile"),
    "cuda": Target(
        "cuda.Dockerfile",
        grants=gpus.grants,
        local_variables=gpus.local_variables,
        why_missing=gpus.why_missing,
        check_command=("sh", "-c", "nvidia-smi -L | grep ^GPU"),
        local_grants=given_gpus.grants,
        can_tell=given_gpus.can_ask_driver,
    ),
    "graphcore": Target(
        "graphcore.Dockerfile",
        base="graphcore/pytorch:3.3.0-ubuntu-20.04-20230703",
        glibc="2.31",
        base_has_torch=True,
        launcher="graphcore-python.sh",
        grants=ipus.grants,
        why_missing=ipus.why_missing,
        check_command=("echo", "started"),  # the engine refuses it without the device nodes
    ),
}


def require_local_device(spec: EnvironmentSpec) -> None:
    if cause := TARGETS[spec.target].why_missing(spec.options, spec.variables):
        raise no_device(spec, cause)
    require_given_devices(spec)


def require_given_devices(spec: EnvironmentSpec) -> None:
    if spec.target == "cuda" and (cause := given_gpus.why_too_few(spec.options, spec.variables)):
        raise no_device(spec, cause)


def no_device(spec: EnvironmentSpec, cause: str) -> BuildError:
    return BuildError(f"{spec.label} can't run on the target {spec.target}: {cause}.")
