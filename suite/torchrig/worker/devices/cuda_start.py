"""Start CUDA on an instance's GPU, or say why it does not start."""

from __future__ import annotations

import os
import warnings
from typing import Any

import torch

from torchrig.worker.failures import Failed

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_MISMATCH = (
    "the NVIDIA driver's libraries and its kernel module are of different versions, as after an "
    "update. Restart the machine, or reload the module"
)


def start_cuda(options: dict[str, Any], rank: int) -> Any:
    """Returns the device. Its absence is the machine's failure, and never a case's finding."""
    if not torch.version.cuda:
        raise _no_gpu(f"torch {torch.__version__} was built without CUDA")
    needed = len(options["gpus"] or ()) or options["instances"]
    given = options["gpus"] or os.environ.get(_VISIBLE, "").split(",")
    if len(given) >= needed and all(name.startswith("MIG-") for name in given):
        os.environ[_VISIBLE] = given[rank]  # a process can use only one slice
        needed, rank = 1, 0
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the GPU's age, which the first kernel settles
            torch.cuda.init()
    except RuntimeError as error:
        raise _no_gpu(_cause(str(error))) from error
    # Not device_count(), which asks NVML in some releases and so counts GPUs for their slices.
    if (found := torch._C._cuda_getDeviceCount()) < needed:
        raise _no_gpu(f"it needs {needed} GPUs, and torch finds {found}")
    device = torch.device("cuda", rank)
    torch.cuda.set_device(device)
    try:
        torch.ones(1, device=device).add_(1)
        torch.cuda.synchronize(device)
    except RuntimeError as error:
        major, minor = torch.cuda.get_device_capability(device)
        cause = str(error).partition("\n")[0]
        if "no kernel image" in cause:
            cause = (
                f"torch {torch.__version__} has no kernels for compute capability {major}.{minor}, "
                f"only for {', '.join(torch.cuda.get_arch_list())}"
            )
        raise _no_gpu(f"the GPU runs no kernel: {cause}") from error
    return device


def _cause(error: str) -> str:
    if "Error 803" in error or "Error 804" in error:
        return _MISMATCH
    if "too old" in error:
        return (
            f"the NVIDIA driver is too old for torch {torch.__version__}, which needs one for CUDA "
            f"{torch.version.cuda}. Update it, or install a torch that was built for an older CUDA"
        )
    first_sentence = error.partition("\n")[0].partition(". Please")[0]
    return f"torch {torch.__version__} finds no usable GPU ({first_sentence})"


def _no_gpu(reason: str) -> Failed:
    return Failed({"status": "failed", "reason": reason})
