"""The GPUs that the user was given, as Slurm gives them, and how to name those to an engine.

An engine starts containers outside the user's job, where an index may mean another GPU and
CUDA_VISIBLE_DEVICES is not set. A UUID means the same GPU everywhere.
"""

import os
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from torchrig.environments import gpus
from torchrig.environments.options import Options

VISIBLE = "CUDA_VISIBLE_DEVICES"
_UUID_STARTS = ("GPU-", "MIG-")


def can_ask_driver() -> bool:
    """A CI job's own container has no driver, though the engine that it uses may."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        absent = pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED
        return error.value not in absent
    pynvml.nvmlShutdown()
    return True


def why_too_few(options: Options, variables: Mapping[str, str]) -> str | None:
    given = None if options["gpus"] or VISIBLE in variables else _of_the_shell(_uuids())
    if given is None or len(given) >= options["instances"]:
        return None
    return (
        f"{VISIBLE} is '{os.environ[VISIBLE]}', which leaves {len(given)} of this machine's GPUs, "
        f"and it needs {options['instances']}"
    )


def grants(options: Options, variables: Mapping[str, str]) -> dict[str, Any]:
    """What replaces the usual grants where the engine is this machine's."""
    uuids = _uuids()
    if VISIBLE in variables:  # it chooses, in the container, among those that we can see
        chosen = list(uuids.values())
    elif options["gpus"]:
        chosen = [_uuid_of(each, uuids) or each for each in options["gpus"]]
    else:
        chosen = _of_the_shell(uuids) or []
        if not chosen and VISIBLE in os.environ:
            return {"device_requests": []}
    granted = gpus.grants({**options, "gpus": chosen}, variables)
    if chosen and all(each.startswith(_UUID_STARTS) for each in chosen):
        granted["environment"] = {VISIBLE: ",".join(chosen)}  # an engine does not keep the order
    return granted


def variables_for(options: Options) -> dict[str, str]:
    """For a container that starts inside the user's job, and so counts GPUs as the job does."""
    names = (VISIBLE, "CUDA_DEVICE_ORDER")
    inherited = {name: os.environ[name] for name in names if name in os.environ}
    return inherited | gpus.local_variables(options)


def _of_the_shell(uuids: Mapping[int, str]) -> list[str] | None:
    """None if there is no limit. Like CUDA, this stops at the first entry that names no GPU."""
    if VISIBLE not in os.environ:
        return None
    named = (_uuid_of(each.strip(), uuids) for each in os.environ[VISIBLE].split(","))
    return list(takewhile(bool, named))


def _uuid_of(name: str, uuids: Mapping[int, str]) -> str:
    """Empty if it names no GPU. With no driver to ask, an index is left to the engine."""
    if name.isdecimal():
        return uuids.get(int(name), "") if uuids else name
    if name.startswith("GPU-") and uuids:  # the start of one is enough for CUDA
        return next((each for each in uuids.values() if each.startswith(name)), "")
    return name if name.startswith(_UUID_STARTS) else ""


def _uuids() -> dict[int, str]:
    """By the indices of `nvidia-smi -L`, which inside a job may list only the job's."""
    driver = gpus.driver_here()
    return {index: gpu.uuid for index, gpu in driver.gpus.items()} if driver else {}
