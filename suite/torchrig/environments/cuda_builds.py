"""Whether a lock's build of torch suits this machine's driver and GPUs, before it is downloaded."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torchrig.environments import gpus
from torchrig.environments.options import Options

Version = tuple[int, int]

# The wheel of CUDA's runtime that torch requires, or else the mark in torch's own version.
_RUNTIME = re.compile(r"^nvidia-cuda-runtime(?:-cu\d+)?==(\d+)\.(\d+)", re.MULTILINE)
_MARKED = re.compile(r"^torch\s*(?:==|@)\S*\s*\S*?(?:\+|%2B)cu(\d+)(\d)\b", re.MULTILINE)
_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}  # by CUDA's major version, which is all that counts


class _Build(NamedTuple):
    cuda: Version
    how: str


# The newest release that PyPI has for each CUDA, and so the first that suits is the one to name.
_BUILDS = (
    _Build((13, 0), "-e cuda"),
    _Build((12, 8), "-e 2.10.0,target=cuda"),
    _Build((12, 6), "-e 2.7.1,target=cuda"),
    _Build((11, 7), "-e 2.0.1,target=cuda"),
)


def why_unsuited(lock: str, options: Options, variables: Mapping[str, str]) -> str | None:
    """None also where the lock or the driver does not say. The probe's kernel then decides."""
    named = {*_RUNTIME.findall(lock)} or {*_MARKED.findall(lock)}
    if len(named) != 1 or (driver := gpus.driver_here()) is None:
        return None
    major, minor = named.pop()
    used = [gpu.capability for gpu in gpus.in_use(driver, options, variables) if gpu.capability]
    if (cause := _objection((int(major), int(minor)), driver, used)) is None:
        return None
    for build in _BUILDS:
        if _objection(build.cuda, driver, used) is None:
            index = "cu{}{}".format(*build.cuda)
            return (
                f"{cause}. One that works here is {build.how}. For another release, give the key "
                f"index the address of PyTorch's {index} builds"
            )
    return f"{cause}, and no release from PyPI works here"


def _objection(cuda: Version, driver: gpus.Driver, capabilities: Sequence[Version]) -> str | None:
    built = f"its torch is built for CUDA {_dotted(cuda)}"
    if driver.cuda and driver.cuda[0] < cuda[0]:
        needed = f"driver {_OLDEST_DRIVER[cuda[0]]} or later" if cuda[0] in _OLDEST_DRIVER else None
        return (
            f"{built}, which needs {needed or 'a newer driver'}, and this machine's is "
            f"{driver.version}, for CUDA {_dotted(driver.cuda)}"
        )
    for capability in capabilities:
        if cuda < _first_cuda(capability) or capability < _oldest_capability(cuda):
            return f"{built}, and has no kernels for compute capability {_dotted(capability)}"
    return None


def _first_cuda(capability: Version) -> Version:
    """Blackwell came with CUDA 12.8, and Hopper with 11.8."""
    return (12, 8) if capability >= (10, 0) else (11, 8) if capability >= (9, 0) else (0, 0)


def _oldest_capability(cuda: Version) -> Version:
    """torch left Maxwell and Pascal out from CUDA 12.8, and CUDA 13 has no Volta either."""
    return (7, 5) if cuda >= (13, 0) else (7, 0) if cuda >= (12, 8) else (0, 0)


def _dotted(version: Version) -> str:
    return "{}.{}".format(*version)
