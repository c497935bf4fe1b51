"""Build one case in a child, alike for timing it and for recording its outputs."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from importlib import import_module
from typing import Callable, ContextManager

from torchrig.protocol import PRELOADABLE, Build
from torchrig.worker import conditions
from torchrig.worker.devices import DEVICES
from torchrig.worker.failures import Failed
from torchrig.workloads.interface import Request, Step


class Builder:
    """Creating one sets up the process and its device. `step` then runs the case's own code."""

    def __init__(self, build: Build, fixed_allocator: bool = False) -> None:
        self._build, options, axes = build, build["options"], build["axes"]
        for module in build["imports"]:  # before memory is counted, where the parent lacks one
            import_module(module)
        self._lacking = [module for module in PRELOADABLE if module not in sys.modules]
        self.device = DEVICES[build["target"]](options)
        self.fixed_allocator = fixed_allocator and conditions.fix_allocator()
        conditions.use_compile_cache(build["compile_cache"])
        self.threads = conditions.Threads(axes["threads"], self.device.pinned, options["instances"])
        conditions.set_record_function(axes.get("record_function", "stock"))

    def step(self, importing: Callable[[], ContextManager[None]] = nullcontext) -> Step:
        build = self._build
        conditions.seed()
        step = self.device.build(
            Request(
                *(build["definition"], build["params"], build["axes"], self.device.handle),
                name=(build["arm"], build["case"]),
                cache=build["compile_cache"],
                files=build["files"],
                draws=f"{build['scratch']}/draws",
                importing=importing,
            )
        )
        if build["options"].get("compile_only"):
            costs = self.device.costs(step, 0)
            raise Failed({"status": "missing", "reason": "compiled only", "costs": costs})
        return step

    def loaded(self) -> list[str]:
        return [module for module in self._lacking if module in sys.modules]
