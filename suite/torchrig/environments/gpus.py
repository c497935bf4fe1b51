"""How an environment reaches NVIDIA GPUs."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from torchrig.environments.options import Options


class Gpu(NamedTuple):
    """`slices` are the UUIDs of its MIG slices, or None where MIG is off."""

    uuid: str
    capability: tuple[int, int] | None
    slices: list[str] | None


class Driver(NamedTuple):
    """`cuda` is the newest that it was made for, and `gpus` are by their index."""

    version: str
    cuda: tuple[int, int] | None
    gpus: dict[int, Gpu]


def grants(options: Options, _variables: Mapping[str, str]) -> dict[str, Any]:
    from docker.types import DeviceRequest

    which = {"device_ids": options["gpus"]} if options["gpus"] else {"count": -1}
    return {"device_requests": [DeviceRequest(capabilities=[["gpu"]], **which)]}


def local_variables(options: Options) -> dict[str, str]:
    if not options["gpus"]:
        return {}
    # CUDA counts from the fastest GPU, where Docker and nvidia-smi count along the bus.
    return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": ",".join(options["gpus"])}


def why_missing(options: Options, variables: Mapping[str, str]) -> str | None:
    import pynvml

    try:
        driver = _ask_driver()
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH:
            return (
                "the NVIDIA driver's libraries and its kernel module are of different versions, "
                "as after an update. Restart the machine, or reload the module"
            )
        if error.value == pynvml.NVML_ERROR_FUNCTION_NOT_FOUND:
            return (
                "libnvidia-ml.so.1 lacks functions that every driver has, so it is not this "
                "driver's. Take its folder out of LD_LIBRARY_PATH, or install the driver again"
            )
        return f"no NVIDIA driver answers ({error})"
    for name in options["gpus"] or ():
        if _find(driver, name) is None:
            known = [f"{index} ({gpu.uuid})" for index, gpu in driver.gpus.items()]
            known += [each for gpu in driver.gpus.values() for each in gpu.slices or ()]
            return f"there is no GPU {name}. The driver has {', '.join(known) or 'none'}"
    return _why_too_few(driver, _names(driver, options, variables), options["instances"])


def _why_too_few(driver: Driver, names: list[str], needed: int) -> str | None:
    found = [gpu for name in names if (gpu := _find(driver, name))]
    divided = [gpu for gpu in found if gpu.slices is not None]
    if not divided or all(name.startswith("MIG-") for name in names):
        count = len(found) if divided else len(driver.gpus)
        return f"it needs {needed} GPUs, and the driver has {count}" if count < needed else None
    slices = [each for gpu in divided for each in gpu.slices or ()]
    if not slices and len(found) - len(divided) < needed:
        return "MIG is on, and no slice has been made. Make one, or turn MIG off"
    if slices and needed > 1:  # CUDA then shows one slice, and no whole GPU
        return (
            f"it needs {needed} GPUs, and MIG is on. Name a slice for each instance with the key "
            f"gpus, from these {len(slices)}: {', '.join(slices)}"
        )
    return None


def in_use(driver: Driver, options: Options, variables: Mapping[str, str]) -> list[Gpu]:
    """Those that the instances will run on, as far as that is certain."""
    names = _names(driver, options, variables)
    found = [gpu for name in names if (gpu := _find(driver, name))]
    if options["gpus"]:
        return found[: options["instances"]]
    # Otherwise CUDA may order and count them by their speed.
    pool = driver.gpus.values() if any(map(str.isdecimal, names)) else found
    return found if len({gpu.capability for gpu in pool}) == 1 else []


def _names(driver: Driver, options: Options, variables: Mapping[str, str]) -> list[str]:
    visible = {**os.environ, **variables}.get("CUDA_VISIBLE_DEVICES")
    given = None if visible is None else [name.strip() for name in visible.split(",")]
    return options["gpus"] or given or list(map(str, driver.gpus))


def _find(driver: Driver, name: str) -> Gpu | None:
    """By its index, or by the start of its UUID or of a slice's."""
    for index, gpu in driver.gpus.items():
        named = name and any(each.startswith(name) for each in (gpu.uuid, *(gpu.slices or ())))
        if named or (name.isdecimal() and int(name) == index):
            return gpu
    return None


def driver_here() -> Driver | None:
    import pynvml

    with suppress(pynvml.NVMLError):
        return _ask_driver()
    return None


def _ask_driver() -> Driver:
    """What the library can't say is left unknown, and is no reason to refuse a run."""
    import pynvml

    pynvml.nvmlInit()
    try:
        indices = range(pynvml.nvmlDeviceGetCount())
        # One that has failed, or that is another job's, gives no handle.
        handles = {index: _known(pynvml.nvmlDeviceGetHandleByIndex, index) for index in indices}
        gpus = {index: _ask_gpu(handle) for index, handle in handles.items() if handle}
        # The second version asks libcuda, which a package for forward compatibility may replace.
        cuda = _known(pynvml.nvmlSystemGetCudaDriverVersion_v2)
        version = _known(pynvml.nvmlSystemGetDriverVersion)
        return Driver(version or "unknown", cuda and (cuda // 1000, cuda % 1000 // 10), gpus)
    finally:
        pynvml.nvmlShutdown()


def _ask_gpu(handle: object) -> Gpu:
    import pynvml

    slices: list[str] | None = None
    if (modes := _known(pynvml.nvmlDeviceGetMigMode, handle)) and modes[0]:
        places = range(_known(pynvml.nvmlDeviceGetMaxMigDeviceCount, handle) or 0)
        parts = (_known(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, n) for n in places)
        slices = [pynvml.nvmlDeviceGetUUID(part) for part in parts if part]
    capability = _known(pynvml.nvmlDeviceGetCudaComputeCapability, handle)
    return Gpu(_known(pynvml.nvmlDeviceGetUUID, handle) or "", capability, slices)


def _known(function: Callable[..., Any], *arguments: object) -> Any:
    import pynvml

    with suppress(pynvml.NVMLError):
        return function(*arguments)
    return None
