"""How an environment reaches NVIDIA GPUs."""

from collections.abc import Mapping
from typing import Any

from torchrig.environments.options import Options


def grants(options: Options, _variables: Mapping[str, str]) -> dict[str, Any]:
    from docker.types import DeviceRequest

    which = {"device_ids": options["gpus"]} if options["gpus"] else {"count": -1}
    return {"device_requests": [DeviceRequest(capabilities=[["gpu"]], **which)]}


def local_variables(options: Options) -> dict[str, str]:
    if not options["gpus"]:
        return {}
    # CUDA counts from the fastest GPU, where Docker and nvidia-smi count along the bus.
    return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": ",".join(options["gpus"])}


def why_missing(options: Options, _variables: Mapping[str, str]) -> str | None:
    import pynvml

    try:
        pynvml.nvmlInit()
        try:
            count = pynvml.nvmlDeviceGetCount()
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        return f"no NVIDIA driver answers ({error})"
    indices = [int(each) for each in options["gpus"] or () if each.isdigit()]
    needed = max([options["instances"], *(index + 1 for index in indices)])
    return f"it needs {needed} GPUs, and the driver has {count}" if count < needed else None
