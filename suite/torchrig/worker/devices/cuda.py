"""An NVIDIA GPU."""

from __future__ import annotations

import os
from typing import Any

import torch

from torchrig.worker.devices.cpu import Cpu, gpus_in_use
from torchrig.worker.devices.cuda_clocks import CLOCKS, busy_share
from torchrig.worker.devices.cuda_memory import DeviceMemory
from torchrig.worker.devices.cuda_start import start_cuda
from torchrig.worker.devices.nvml import Monitor, energy_of
from torchrig.worker.timing import time_block
from torchrig.workloads.interface import Step, Unsupported

_TF32_OVERRIDES = ("NVIDIA_TF32_OVERRIDE", "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE")
_TRIAL_CALLS = 8


class Cuda(Cpu):
    block_ns = 10_000_000  # each end of a block drains the queue of launches
    pinned = False  # the driver and autograd have threads of their own, which need cores

    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(options)
        self.handle = start_cuda(options, self.rank)
        _allow_tf32(options["tf32"])
        torch.backends.cudnn.benchmark = options["cudnn_benchmark"]
        self._clock = CLOCKS[options["timing"]](self.handle)
        self._monitor = Monitor(self.handle.index)
        self._memory = DeviceMemory(self.handle)  # last, to leave out what the clock holds

    def block_size(self, step: Step, call_ns: float) -> tuple[float, float]:
        if self.options["timing"] != "wall":
            if self._uses_other_gpus():
                raise Unsupported("it uses a further GPU, whose work only timing=wall can see")
            calls = max(1, min(_TRIAL_CALLS, int(self.block_ns / call_ns)))
            call_ns = self.time(step, calls) / calls
        return call_ns, min(self.block_ns, call_ns * self._clock.most_calls)

    def time(self, step: Step, calls: int) -> int:
        return self._clock.time(step.call, calls)

    def readings(self) -> dict[str, Any]:
        others = {"other_gpus": True} if self._uses_other_gpus() else {}
        return {**self._monitor.state(), **others}

    def _uses_other_gpus(self) -> bool:
        others = (index for index in gpus_in_use() if index != self.handle.index)
        return any(map(torch.cuda.max_memory_allocated, others))

    def peaks(self, step: Step) -> dict[str, int]:
        peak = self._memory.peak_during(lambda: time_block(step.call, 1, self.synchronize))
        return {"peak_device_memory": peak}

    def startup_peaks(self) -> dict[str, int]:
        return {"startup_device_memory": self._memory.peak()}

    def allocated(self) -> int:
        return self._memory.held()

    def costs(self, step: Step, call_ns: float) -> dict[str, float]:
        reserved = self._memory.reserved_during(lambda: time_block(step.call, 1, self.synchronize))
        calls = max(1, int(self.block_ns / call_ns))
        joules = energy_of(
            lambda: time_block(step.call, calls, self.synchronize), self._monitor.millijoules
        )
        busy = busy_share(step.call, call_ns, self.handle) if self._clock.times_launches else None
        return {
            "reserved_device_memory": reserved - self._clock.own_bytes,
            "device_workspaces": self._memory.workspaces,
            **({"energy": joules / calls} if joules else {}),
            **({} if busy is None else {"gpu_busy": 100 * busy}),
        }

    def exclusive(self) -> bool:
        return super().exclusive() or self._monitor.admits_one_process()

    def peers(self) -> list[str]:
        """None if any differs from the first, or has a process of someone else's."""
        indices = range(torch._C._cuda_getDeviceCount())
        monitors = [Monitor(index) for index in indices]
        alike = len({torch.cuda.get_device_name(index) for index in indices}) == 1
        usable = all(each.uuid and not each.admits_one_process() for each in monitors)
        free = not any(each.state().get("processes") for each in monitors[1:])
        return [each.uuid for each in monitors] if alike and usable and free else []

    def dtypes(self) -> list[str]:
        return ["tf32"] if self.options["tf32"] else []

    def settings(self) -> dict[str, Any]:
        # The name is here as well as in the hardware, since one host may have several kinds.
        return {
            "cuda": torch.version.cuda,
            "cudnn": torch.backends.cudnn.version(),
            "device": torch.cuda.get_device_name(self.handle),
        }

    def hardware(self) -> dict[str, Any]:
        properties = torch.cuda.get_device_properties(self.handle)
        return {
            "device": properties.name,
            "device_memory_bytes": properties.total_memory,
            "compute_capability": f"{properties.major}.{properties.minor}",
            **self._monitor.description(),
        }

    def warnings(self) -> list[str]:
        found = [
            f"{name} is set, and may overrule the option tf32."
            for name in _TF32_OVERRIDES
            if name in os.environ
        ]
        return [*found, *filter(None, [self._monitor.warning()])]


def _allow_tf32(allowed: bool) -> None:
    """Through the older flags while they last: Inductor reads them, and mixing the two raises."""
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    if hasattr(matmul, "allow_tf32"):
        matmul.allow_tf32 = cudnn.allow_tf32 = allowed
    else:
        for backend in (matmul, cudnn.conv, cudnn.rnn):
            backend.fp32_precision = "tf32" if allowed else "ieee"
