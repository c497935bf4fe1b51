"""The statements that calibration and the comparison with other tools share."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import yaml

_F = "F = torch.nn.functional; "


class Statement(NamedTuple):
    name: str
    setup: str
    stmt: str


def statements(scale: int = 8) -> list[Statement]:
    """Twelve kinds of work, bound by overhead, by arithmetic and by memory."""
    rows = f"x = torch.randn({16 * scale}, 256)"
    images = f"x = torch.randn(1, 16, {4 * scale}, 32)"
    return [
        Statement("add_tiny", f"x = torch.randn({2 * scale})", "x + x"),
        Statement("add_large", f"x, y = torch.randn(2, {2**16 * scale})", "x + y"),
        Statement("exp", rows, "x.exp()"),
        Statement("sum", rows, "x.sum(1)"),
        Statement("softmax", rows, "x.softmax(1)"),
        Statement("sort", f"x = torch.randn({256 * scale})", "x.sort()[0]"),
        Statement("matmul", f"{rows}; w = torch.randn(256, 128)", "x @ w"),
        Statement("layer_norm", _F + rows, "F.layer_norm(x, (256,))"),
        Statement("conv2d", f"{_F}{images}; w = torch.randn(16, 16, 3, 3)", "F.conv2d(x, w)"),
        Statement("max_pool2d", _F + images, "F.max_pool2d(x, 2)"),
        Statement(
            "index_select",
            f"w = torch.randn(1024, 64); i = torch.randperm(1024)[:{64 * scale}]",
            "w.index_select(0, i)",
        ),
        Statement(
            "backward",
            f"{rows}.requires_grad_(); y = (x * x).tanh().sum()",
            "torch.autograd.grad(y, x, retain_graph=True)",
        ),
    ]


def hundred_statements() -> list[Statement]:
    """The twelve, at nine sizes."""
    every = [
        each._replace(name=f"{each.name}_{scale}")
        for scale in (8, 7, 9, 6, 10, 5, 11, 4, 12)
        for each in statements(scale)
    ]
    return every[:100]


def planted(statement: Statement, repeats: int) -> Statement:
    """It runs `repeats` times in a step, and once more where EXTRA_WORK=1: real, known work."""
    return Statement(
        f"{statement.name}_x{repeats}",
        f"{statement.setup}\nimport os; times = [0] * ({repeats} + int(os.environ['EXTRA_WORK']))",
        f"for _ in times:\n    {statement.stmt}",
    )


def bad_neighbours() -> list[dict[str, object]]:
    """Cases that harm others where EXTRA_WORK=1, and operators to share a process with them.

    There are enough that stream through memory for one to be in the other lane most of the time.
    """
    setup = "import os; x = torch.ones(1 << (24 if os.environ['EXTRA_WORK'] == '1' else 10))"
    return [
        *({"name": f"streams_{n}", "setup": setup, "stmt": "x.mul_(1); 0"} for n in range(4)),
        {"workload": "sinh", "params": {"size": [1, 2, 3, 4]}},  # see spoiling/sitecustomize.py
        *({"workload": each} for each in ("add", "gelu", "cumsum", "matmul", "erf", "conv2d")),
    ]


def write_suite(chosen: Iterable[Statement], path: Path, more: Iterable[object] = ()) -> Path:
    path.write_text(yaml.safe_dump({"cases": [*(each._asdict() for each in chosen), *more]}))
    return path
