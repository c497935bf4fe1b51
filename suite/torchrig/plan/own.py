"""A user's Python file as a suite."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from torchrig.catalog.marking import PATHS
from torchrig.catalog.workload import Workload
from torchrig.errors import InputError
from torchrig.plan.cases import Case, default_case
from torchrig.plan.siblings import Script
from torchrig.plan.suites import MAX_CASES, Suite, combinations

# From a file's definition and paths: the workloads that the environments find in it.
Lister = Callable[[dict[str, Any], dict[str, str]], list[dict[str, Any]]]


def own_suite(name: str, script: Script, lister: Lister) -> Suite:
    definition = {"kind": "model", "builder": "own", "file": script.file}
    file: dict[str, Any] = {**definition, "sources": dict(sorted(script.sources.items()))}
    paths = {key: str(Path(path).resolve()) for key, path in script.paths.items()}
    cases: dict[str, Case] = {}
    for found in lister(file, paths):
        try:
            for case in combinations(
                _base(found, file, paths), found["grid"], MAX_CASES - len(cases)
            ):
                cases.setdefault(case.id, case)
        except InputError as error:
            raise InputError(f"{name}, {found['name']}: {error}") from error
    if not cases:
        raise InputError(f"{name} has no workload. Mark a function with @torchrig.workload.")
    return Suite(name, tuple(cases.values()))


def _base(found: dict[str, Any], file: dict[str, Any], paths: dict[str, str]) -> Case:
    if "threads" in found["defaults"]:
        raise InputError("A parameter can't be named 'threads': torchrig sets those.")
    workload = Workload(
        found["name"],
        "own",
        {**file, "function": found["name"]},
        found["defaults"],
        entry={PATHS: paths},
        extras=("batch",),
    )
    return replace(default_case(workload), tags=frozenset({workload.family}))
