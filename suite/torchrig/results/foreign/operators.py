"""What operator_benchmark's CSV, JSON and dashboard files have in common."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from torchrig.results.document import TIME
from torchrig.results.foreign.namesakes import Namesakes
from torchrig.results.foreign.readings import Failure, Figure, Import, Reading

BACKWARD = "_BACKWARD"


@dataclass(frozen=True)
class Test:
    name: str
    module: str | None
    backward: bool
    figures: dict[str, tuple[str, Figure | Failure]]  # unit and outcome, by metric


def names_its_pass(name: str) -> bool:
    """An exported case already does, and must come back under the same name."""
    return bool(re.search(rf"{BACKWARD}\b|[\[,](pass|test)=", name))


def case_name(name: str, backward: bool) -> str:
    """As in the CSV, since forward and backward may share a test's name."""
    return name + BACKWARD if backward and not names_its_pass(name) else name


def imported(tests: Sequence[Test]) -> Import:
    readings, names = [], Namesakes()
    for test in tests:
        # The script repeats names by itself: it appends to its CSV, and runs a test once a tag.
        name = names.numbered(case_name(test.name, test.backward))
        params = {"pass": "backward"} if test.backward else {}
        readings += [
            Reading(name, metric, unit, found, workload=test.module, params=params)
            for metric, (unit, found) in test.figures.items()
            # It writes 0 or nothing for the memory figures that it didn't take.
            if metric == TIME or (isinstance(found, Figure) and found.value)
        ]
    warnings = cuda_warning([test.name for test in tests]) + names.warnings()
    return Import("operator_benchmark", readings, warnings=warnings)


def cuda_warning(names: Sequence[str]) -> tuple[str, ...]:
    if not any(re.search(r"_cuda(_|$)", name) for name in names):
        return ()
    return (
        "Some versions of operator_benchmark multiply CUDA forward times by the number of "
        "iterations, and don't synchronise backward ones.",
    )
