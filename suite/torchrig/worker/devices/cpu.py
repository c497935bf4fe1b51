"""The CPU, from which the other devices say how they differ."""

from __future__ import annotations

import os
import socket
import sys
from typing import Any

import torch

from torchrig.worker.timing import time_block
from torchrig.workloads import generation, models, operators, statements
from torchrig.workloads.interface import Model, Request, Step
from torchrig.workloads.op_bench import cases
from torchrig.workloads.passes import model_step

_cuda_has_started = torch.cuda.is_initialized  # looked up once, since it is called while timing
_BUILDERS = {
    "operator": operators.build,
    "statement": statements.build,
    "op_bench": cases.build,
    "generation": generation.build,
}

# Not `-m`: the folder that a user runs from may hold a `torch` of its own.
_TORCHRUN = (
    "import sys; sys.path = [entry for entry in sys.path if entry];"
    "from torch.distributed.run import main; main()"
)


class Cpu:
    block_ns = 1_000_000  # where the host passes the turn, which a shorter one would not repay
    pinned = True
    rebuilds = True  # whether a case is worth building again, for a cleaner reading of its memory

    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options
        self.rank = self._rank() if options["instances"] > 1 else 0
        self.handle = torch.device("cpu")

    @staticmethod
    def launcher(options: dict[str, Any]) -> list[str]:
        """The command that starts a Python script, named after it, once for each instance."""
        with socket.socket() as spare:
            spare.bind(("127.0.0.1", 0))
            port = spare.getsockname()[1]
        # --standalone would look up the host's name, which fails without a network.
        return [
            *(sys.executable, "-c", _TORCHRUN, f"--nproc_per_node={options['instances']}"),
            *("--master_addr=127.0.0.1", f"--master_port={port}"),
        ]

    @staticmethod
    def for_recording(options: dict[str, Any]) -> dict[str, Any]:
        """The options under which outputs are recorded. All instances compute the same."""
        return {**options, "instances": 1}

    def _rank(self) -> int:
        return int(os.environ.get("LOCAL_RANK", "0"))

    def build(self, request: Request) -> Step:
        kind = request.definition["kind"]
        if kind == "model":
            built = models.build(request)
            return model_step(built, request) if isinstance(built, Model) else built
        return _BUILDERS[kind](request)

    def synchronize(self) -> None:
        """A case may use a GPU under any target, and its work there is part of its time."""
        if _cuda_has_started():
            synchronize_gpus()

    def block_size(self, step: Step, call_ns: float) -> tuple[float, float]:
        """From a call's wall time: its time by this device's clock, and a block's length."""
        return call_ns, self.block_ns

    def time(self, step: Step, calls: int) -> int:
        return time_block(step.call, calls, self.synchronize)

    def latency(self, call_ns: int) -> list[float]:
        """The least, greatest and mean time from input to output, in the last call."""
        return [call_ns] * 3

    def readings(self) -> dict[str, Any]:
        """The device's state, right after a block."""
        # Libraries start CUDA for a look at it, so only tensors there count.
        return {"uses_gpu": True} if any(map(torch.cuda.memory_allocated, gpus_in_use())) else {}

    def costs(self, step: Step, call_ns: float) -> dict[str, float]:
        """Figures that are taken once for a case, while no other arm computes."""
        return {}

    def peaks(self, step: Step) -> dict[str, int]:
        """Those of the device's own memory, in one step. A clock has taken none of it yet."""
        return {}

    def startup_peaks(self) -> dict[str, int]:
        """Those of the device's own memory, from the start to the end of the first call."""
        return {}

    def allocated(self) -> int | None:
        """The bytes of the tensors that are on the device now."""
        return None

    def release(self) -> None:
        """Let go of an exclusive device in good order. The process is killed afterwards."""

    def exclusive(self) -> bool:
        """Whether one arm must let go of the device before another can have it."""
        return bool(self.options["instances"] > 1)  # the launcher's processes can't be stopped

    def count(self) -> int:
        """The devices that all instances use together."""
        return int(self.options["instances"])

    def peers(self) -> list[str]:
        """The devices that could each serve a lane."""
        return []

    def dtypes(self) -> list[str]:
        """The coarser arithmetic that its options allow, whatever the tensors' dtypes."""
        return []

    def settings(self) -> dict[str, Any]:
        return {}

    def hardware(self) -> dict[str, Any]:
        """Only the probe asks, so this is also where a dear check for the device belongs."""
        return {}

    def warnings(self) -> list[str]:
        return []


def synchronize_gpus() -> None:
    for index in gpus_in_use():
        torch.cuda.synchronize(index)


def gpus_in_use() -> list[int]:
    if not _cuda_has_started():
        return []
    return list(filter(torch._C._cuda_hasPrimaryContext, range(torch._C._cuda_getDeviceCount())))
