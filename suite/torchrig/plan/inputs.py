"""The weights and images that cases name in their definitions, and that the host must send."""

from collections.abc import Iterable, Iterator
from typing import Any

from torchrig.plan.cases import Case


def torchvision_models(cases: Iterable[Case]) -> dict[str, bool]:
    """Those that each environment must have, and whether their pretrained weights are wanted."""
    return {
        str(case.params["model"]): arguments["weights"] == "pretrained"
        for case, arguments in _with_weights(cases)
    }


def input_names(cases: Iterable[Case]) -> list[str]:
    names = (
        name for _, each in _with_weights(cases) for name in (each["weights"], *each["images"])
    )
    return list(dict.fromkeys(map(str, names)))


def _with_weights(cases: Iterable[Case]) -> Iterator[tuple[Case, dict[str, Any]]]:
    for case in cases:
        if "weights" in (arguments := case.workload.definition.get("arguments", {})):
            yield case, arguments
