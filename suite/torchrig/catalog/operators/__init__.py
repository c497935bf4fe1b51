"""Operators, a row each. `table.py` says what a row holds."""

from torchrig.catalog.operators import algebra, arrangement, elementwise, layers, machinery, rows

OPERATORS = tuple(
    row
    for part in (elementwise, rows, algebra, layers, arrangement, machinery)
    for row in part.ROWS
)
GPU_OPERATORS = layers.GPU_ROWS
