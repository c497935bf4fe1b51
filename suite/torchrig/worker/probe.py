"""Describe the environment and its device. This runs in a child, since it touches the device."""

from __future__ import annotations

import os
import platform
import re
from importlib import metadata

import torch

from torchrig.protocol import Description, Probe
from torchrig.worker import machine
from torchrig.worker.devices import DEVICES

_STEERING = re.compile(
    r"(OMP|GOMP|KMP|MKL|OPENBLAS|DNNL|ONEDNN|MALLOC|ATEN|TORCH|TORCHINDUCTOR|TORCHDYNAMO|PYTORCH"
    r"|CUDA|CUDNN|CUBLAS|NVIDIA|POPTORCH|POPLAR|POPART)_|LD_PRELOAD$|GLIBC_TUNABLES$|PYTHONMALLOC$"
)
_OURS = ("TORCHINDUCTOR_CACHE_DIR", "PYTORCH_NVML_BASED_CUDA_CHECK")


def describe(request: Probe) -> Description:
    device = DEVICES[request.target](request.options)
    packages: dict[str, str] = {}
    for distribution in metadata.distributions():
        if name := distribution.metadata["Name"]:
            packages.setdefault(re.sub(r"[-_.]+", "-", name).lower(), distribution.version)
    return {
        "status": "ok",
        "target": request.target,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "packages": dict(sorted(packages.items())),
        "variables": {
            name: value
            for name, value in os.environ.items()
            if _STEERING.match(name) and name not in _OURS
        },
        "settings": {"torch_commit": torch.version.git_version, **device.settings()},
        "host": machine.identity(),
        "hardware": {**machine.hardware(), **device.hardware()},
        "exclusive": device.exclusive(),
        "warnings": device.warnings(),
        "available_memory": machine.available_memory(),
        "processors": machine.processors(),
        "gpus": device.peers(),
    }
