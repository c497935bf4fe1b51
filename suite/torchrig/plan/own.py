"""A user's Python file as a suite."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from torchrig.catalog.marking import PATHS
from torchrig.catalog.workload import Workload
from torchrig.errors import InputError
from torchrig.plan.axis_names import with_parameters
from torchrig.plan.cases import Case, default_case
from torchrig.plan.output_rules import output_rules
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
                if cases.setdefault(case.id, case).output_rules != case.output_rules:
                    raise InputError("Its tolerance or ignore differs between the environments.")
        except InputError as error:
            raise InputError(f"{name}, {found['name']}: {error}") from error
    if not cases:
        raise InputError(f"{name} has no workload. Mark a function with @torchrig.workload.")
    return Suite(name, tuple(cases.values()))


def _base(found: dict[str, Any], file: dict[str, Any], paths: dict[str, str]) -> Case:
    defaults = found["defaults"]
    tuples = {"tuples": found["tuples"]} if found["tuples"] else {}
    workload = Workload(
        found["name"],
        "own",
        {**file, "function": found["name"], **tuples},
        defaults,
        entry={PATHS: paths},
        extras=("batch", *found["lists"]),
    )
    grid = {name: found["grid"].get(name, [value]) for name, value in defaults.items()}
    case = with_parameters(default_case(workload), grid, lambda name: name not in found["unread"])
    return replace(
        case.with_values({name: defaults[name] for name in case.linked}),
        tags=frozenset({workload.family}),
        output_rules=output_rules(found["rules"]),
    )
