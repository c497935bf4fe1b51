"""The GPU memory of a case's own tensors, apart from what else torch's allocator holds."""

from __future__ import annotations

from typing import Any, Callable

import torch


class DeviceMemory:
    """Counts from when it is made, which must be before the case is built.

    cuBLAS takes a workspace for each thread and stream at their first product, and keeps it. So
    they are taken here, where their size shows, and are no part of what the case adds.
    """

    def __init__(self, device: Any) -> None:
        self._device = device
        # What was asked for. The size of the block that serves it depends on earlier requests.
        native = torch.cuda.get_allocator_backend() == "native"
        self._counter = "requested_bytes" if native else "allocated_bytes"
        torch._C._cuda_clearCublasWorkspaces()  # those of an earlier case's streams
        torch.cuda.empty_cache()
        without = self._bytes("current")
        self._take_workspaces()
        self._before = self._bytes("current")
        self.workspaces = self._before - without
        torch.cuda.reset_peak_memory_stats(device)

    def held(self) -> int:
        return max(0, self._bytes("current") - self._before)

    def peak(self) -> int:
        return max(0, self._bytes("peak") - self._before)

    def peak_during(self, work: Callable[[], object]) -> int:
        self._take_workspaces()  # Inductor gives them back when it records a graph
        torch.cuda.reset_peak_memory_stats(self._device)
        work()
        return self.peak()

    def reserved_during(self, work: Callable[[], object]) -> int:
        """The most that the allocator takes from the driver, starting with nothing cached."""
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(self._device)
        work()
        return int(torch.cuda.max_memory_reserved(self._device))

    def _bytes(self, which: str) -> int:
        return int(torch.cuda.memory_stats(self._device)[f"{self._counter}.all.{which}"])

    def _take_workspaces(self) -> None:
        """For this thread, and through a hook for the one that runs backward passes."""

        def multiply(_gradient: object = None) -> None:
            square = torch.ones(8, 8, dtype=torch.float32, device=self._device)
            torch.addmm(square[0], square @ square, square)  # with a bias, it goes to cuBLASLt

        with torch.inference_mode(False), torch.enable_grad():
            multiply()
            leaf = torch.ones((), device=self._device, requires_grad=True)
            leaf.register_hook(multiply)
            leaf.neg().backward()
