"""The slow imports that a built-in case is known to cause, which its parent can make in advance.

Those of other cases are found in their first round, at the price of importing them several times.
"""

from collections.abc import Iterator

from torchrig.plan.cases import Case
from torchrig.protocol import DYNAMO, SYMBOLIC_SHAPES, TORCHVISION


def known_imports(case: Case) -> Iterator[str]:
    if case.kind in ("generation", "conformance"):
        yield from (SYMBOLIC_SHAPES, DYNAMO)
    if not case.is_built_in:
        return
    definition, pass_ = case.workload.definition, str(case.axes["pass"])
    vision = case.kind == "model" and "model" in definition["arguments"]  # names torchvision's
    optimizes = pass_ == "train" or "torch.optim" in definition.get("setup", "")
    if pass_.startswith("backward") or optimizes or vision:
        yield SYMBOLIC_SHAPES
    if optimizes or vision:
        yield DYNAMO
    if vision:
        yield TORCHVISION
