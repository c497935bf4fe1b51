"""What the rows of one table share, and how a row becomes a workload."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any

from torchrig.catalog.workload import Workload

FLOATS = ("float16", "bfloat16", "float64")
NUMBERS = (*FLOATS, "int32", "int64")
WIDE = ("float64",)

_BOUNDS = ("overhead-bound", "cache-bound", "memory-bound")
_REAL_MAKERS = ("normal(", "uniform(", "definite(")

# A value for each of the bounds, whose largest results stay under the fixed allocator's threshold.
# The fourth is for a GPU: 2**25 elements of half precision are more than an H100's L2 cache holds.
SIZES = {"size": (16, 65536, 4194304, 2**25)}
MATRICES = {"rows": (8, 256, 2048, 4096), "columns": (16, 512, 2048, 8192)}
IMAGES = {"batch": (1, 4, 16, 32), "channels": (8, 32, 64, 256), "side": (8, 32, 64, 64)}

PLANE = "normal(*plane(size))"
MATRIX = "normal(rows, columns)"
IMAGE = "normal(batch, channels, side, side)"


@dataclass(frozen=True)
class Table:
    """Calling one makes a row, and keywords override its fields or add to its inputs.

    `inputs` are calls to the makers in workloads/inputs.py; a row gets those that it names.
    `setup` runs once, with the inputs, the sizes and `module()` in scope. `gradients` names the
    inputs and modules of a backward pass, by default every real input. With `streams`, a step
    reads each input once and writes its output, which defines its bytes. `dtypes` (beside
    float32), `layouts` and, if `scriptable`, TorchScript are what the operators suite tries.
    """

    family: str
    sizes: dict[str, tuple[int, int, int, int]]
    inputs: dict[str, str] = field(default_factory=dict)
    setup: str = ""
    gradients: str | None = None
    flops: str = ""
    streams: bool = False
    dtypes: tuple[str, ...] = FLOATS
    layouts: tuple[str, ...] = ("transposed",)
    scriptable: bool = True

    def but(self, **changes: Any) -> Table:
        fields = {name: changes.pop(name) for name in vars(self) if name in changes}
        return replace(self, **{"inputs": {**self.inputs, **changes}, **fields})

    def __call__(self, name: str, stmt: str, **changes: Any) -> Workload:
        return self.but(**changes)._row(name, stmt)

    def _row(self, name: str, stmt: str) -> Workload:
        words = set(re.findall(r"(?<![.\w])\w+", f"{self.setup} {stmt}"))
        inputs = {key: maker for key, maker in self.inputs.items() if key in words}
        real = [key for key, maker in inputs.items() if maker.startswith(_REAL_MAKERS)]
        gradients = real if self.gradients is None else self.gradients.split()
        definition = {
            "kind": "operator",
            "stmt": stmt,
            "setup": self.setup,
            "inputs": list(inputs.items()),
            "gradients": gradients,
            "flops": self.flops,
            "streams": self.streams,
        }
        sizes = {
            bound: {key: values[place] for key, values in self.sizes.items()}
            for place, bound in enumerate(_BOUNDS)
        }
        each = [f"backward{n}" for n in range(1, len(gradients) + 1) if len(gradients) > 1]
        axes = {
            "dtype": self.dtypes,
            "layout": self.layouts if real else (),
            "pass": ("backward", *each) if gradients else (),
            "mode": ("script",) if self.scriptable and not self.setup else (),
        }
        params, on_gpu = sizes["cache-bound"], {key: each[-1] for key, each in self.sizes.items()}
        return Workload(name, self.family, definition, params, 0.0, sizes, axes, gpu_params=on_gpu)
