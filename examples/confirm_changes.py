"""Time the large changes of docs/figures.md with nothing but torch and timeit.

Run it with each release's Python in turn, a few times over.
"""

import timeit
from statistics import median

import torch


class Twice(torch.autograd.Function):
    forward = staticmethod(lambda context, v: v * 2)
    backward = staticmethod(lambda context, g: g * 2)


FLAT = "x, y, z = torch.randn(3, 65536)"
BACKWARD = FLAT + "; x = x.clone().requires_grad_(); out = {}; g = torch.randn(65536)"
GRADIENT = "torch.autograd.grad(out, x, g, retain_graph=True)"
FOLDED = "x, y = torch.randn(1, 256, 256).{0}(), torch.randn(256, 256).{0}()"
CASES = {
    "sinh": (FLAT, "x.sinh()"),
    "cosh": (FLAT, "x.cosh()"),
    "cosh, backward": (BACKWARD.format("x.cosh()"), GRADIENT),
    "sinh, backward": (BACKWARD.format("x.sinh()"), GRADIENT),
    "clamp_tensor, backward": (BACKWARD.format("x.clamp(y, z)"), GRADIENT),
    "quantile, float64": ("x = torch.randn(8192).double()", "x.quantile(0.9)"),
    "quantile": ("x = torch.randn(8192)", "x.quantile(0.9)"),
    "matmul_folded": (FOLDED.format("float"), "x.transpose(0, 1) @ y"),
    "matmul_folded, float64": (FOLDED.format("double"), "x.transpose(0, 1) @ y"),
    "autograd_function": ("x = torch.randn(1)", "Twice.apply(x)"),
}

torch.set_num_threads(1)
torch.manual_seed(0)
for name, (setup, statement) in CASES.items():
    times = timeit.repeat(statement, setup, repeat=9, number=20, globals=globals())
    print(f"{name}\t{median(times) / 20 * 1e6:.1f} µs")
