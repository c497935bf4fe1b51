"""Suites, ours and the user's, as lists of cases."""

import math
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path
from textwrap import dedent
from typing import Any

from torchrig.bundled import PACKAGE
from torchrig.catalog.models import HUBS, hub_folder, hub_model
from torchrig.catalog.programs import SERIES_KEYS
from torchrig.catalog.workloads import WORKLOADS
from torchrig.errors import InputError, unknown
from torchrig.plan.axis_names import statement_reads, with_parameters
from torchrig.plan.cases import Case, Value, default_case, statement_case
from torchrig.plan.folders import Folder
from torchrig.plan.generation import generation_case
from torchrig.plan.models import model_cases
from torchrig.plan.operators import gpu_operator_cases, operator_cases
from torchrig.plan.output_rules import output_rules
from torchrig.plan.programs import program_case
from torchrig.results.document import CONFORMANCE
from torchrig.yamlfiles import read_yaml

MAX_CASES = 100_000
OPERATORS, MODELS = "operators", "models"
GPU_TAG, CPU_TAG = "gpu", "cpu"
_FOLDER = PACKAGE / "catalog" / "suites"
BUILT_IN = {path.stem: path for path in sorted(_FOLDER.glob("*.yaml"))}
_TABLES = {OPERATORS: operator_cases, MODELS: model_cases}
SUITES = (*BUILT_IN, *_TABLES, CONFORMANCE)  # the last has its cases from an environment
# Keys of an entry that mean nothing without another.
_OWNERS = dict.fromkeys((*SERIES_KEYS, "compare", "prepare"), "command")
_OWNERS |= {"prompts": "task", "task": "workload"}


@dataclass(frozen=True)
class Suite:
    """`name` is as the user gave it, and `source` the text of a user's file.

    `files` go to every environment, by name. Its programs and tests run in a copy of `folder`.
    """

    name: str | None
    cases: tuple[Case, ...]
    source: str | None = None
    files: Mapping[str, Path] = field(default_factory=dict)
    folder: Folder | None = None


def load_suite(name: str, targets: Collection[str] = ()) -> Suite:
    """`targets` are those of the environments. A built-in suite has more cases for a GPU."""
    suite = _load(name)
    if "cuda" not in targets or name not in SUITES or not (for_gpu := _gpu_selection(name)):
        return suite
    # A CPU would take minutes over some of them, so beside one only their tag selects them.
    alone, ids = set(targets) == {"cuda"}, {case.id for case in suite.cases}
    added = [
        replace(case, tags=frozenset({GPU_TAG, *(case.tags if alone else ())}), optional=not alone)
        for case in for_gpu
        if case.id not in ids
    ]
    usual = {case.id for case in for_gpu}
    cases = [_beside_gpus(case, case.id in usual) if alone else case for case in suite.cases]
    return replace(suite, cases=(*cases, *added))


def _beside_gpus(case: Case, usual: bool) -> Case:
    """One that is usual only on a CPU gets a tag that says so."""
    tags = case.tags if usual or case.optional else case.tags | {CPU_TAG}
    return replace(case, tags=tags, optional=not usual)


def _gpu_selection(name: str) -> tuple[Case, ...]:
    if name == OPERATORS:
        return tuple(gpu_operator_cases())
    path = _FOLDER / "cuda" / f"{name}.yaml"
    return _load(str(path)).cases if path.exists() else ()


def _load(name: str) -> Suite:
    if name == CONFORMANCE:
        raise InputError(f"The suite {name} has nothing to time. Use `torchrig check {name}`.")
    if name in _TABLES:
        return Suite(name, tuple(_TABLES[name]()))
    if name.startswith(HUBS):
        return Suite(name, (_base_case({"workload": name}, frozenset()),))
    path = BUILT_IN.get(name, Path(name))
    if not os.path.exists(path):
        siblings = [str(each) for each in path.parent.glob("*.y*ml")]
        raise unknown("suite or file", name, [*SUITES, *siblings])
    file = read_yaml(path, "suite")
    optional = frozenset(file.data.get("optional_tags", ()))
    cases: dict[str, Case] = {}
    for index, entry in enumerate(file.data["cases"]):
        try:
            for case in _expand(entry, MAX_CASES - len(cases)):
                if case.id in cases:
                    raise InputError(f"The case '{case.id}' appears twice.")
                cases[case.id] = replace(case, optional=bool(case.tags & optional))
        except InputError as error:
            raise file.error(("cases", index), error) from error
    return Suite(name, tuple(cases.values()), None if name in BUILT_IN else file.text)


def hub_repositories(cases: Iterable[Case]) -> dict[str, str]:
    """Those that the cases read, each with its folder among the files that the host sends."""
    return {name: hub_folder(name) for name in map(repository_of, cases) if name}


def repository_of(case: Case) -> str | None:
    name: str | None = case.workload.definition.get("arguments", {}).get("repository")
    return name


def entry_suite(name: str | None, entry: dict[str, Any]) -> Suite:
    """The cases of one entry, which flags have given in place of a file."""
    return Suite(name, tuple(_expand(entry, MAX_CASES)))


def statement_suite(setup: str, statements: tuple[str, ...]) -> Suite:
    """What `timeit` measures: a case for each statement, named by its text."""
    cases = (
        statement_case(stmt.strip(), dedent(setup), dedent(stmt), frozenset())
        for stmt in statements
    )
    return Suite(None, tuple(cases))


def _expand(entry: dict[str, Any], room: int) -> list[Case]:
    grid = {
        name: values if isinstance(values, list) else [values]
        for name, values in entry.get("params", {}).items()
    }
    base = _base_case(entry, frozenset(grid))
    if base.kind == "program":
        text = " ".join(base.definition["command"])
        if unused := [name for name in grid if f"{{{name}}}" not in text and name != "threads"]:
            raise InputError(f"The command does not use '{unused[0]}'. Put {{{unused[0]}}} in it.")
    if base.kind == "statement":
        base = with_parameters(base, grid, partial(statement_reads, base))
    base = replace(
        base,
        output_rules=output_rules(entry),
        allocator=entry.get("allocator", base.allocator),
        tags=frozenset({base.workload.family, *entry.get("tags", ())}),
        captions={key: entry[key] for key in ("label", "sub_label", "description") if key in entry},
    )
    return combinations(base, grid, room)


def combinations(base: Case, grid: Mapping[str, list[Value]], room: int) -> list[Case]:
    if math.prod(map(len, grid.values())) > room:
        raise InputError(f"The suite has more cases than the limit of {MAX_CASES:,}.")
    return [base.with_values(dict(zip(grid, row, strict=True))) for row in product(*grid.values())]


def _base_case(entry: dict[str, Any], params: frozenset[str]) -> Case:
    for key, owner in _OWNERS.items():
        if key in entry and owner not in entry:
            raise InputError(f"A case with '{key}' needs '{owner}' too.")
    if "command" in entry:
        if others := entry.keys() & {"workload", "setup", "stmt", "allocator"}:
            raise InputError(f"A case with 'command' can't also have '{min(others)}'.")
        return program_case(entry)
    if "workload" not in entry:
        if missing := [key for key in ("name", "stmt") if key not in entry]:
            raise InputError(
                f"A case needs 'workload', 'command', or 'name' and 'stmt': no '{missing[0]}'."
            )
        return statement_case(entry["name"], entry.get("setup", ""), entry["stmt"], params)
    if extra := [key for key in ("name", "setup", "stmt") if key in entry]:
        raise InputError(f"A case with 'workload' can't also have '{extra[0]}'.")
    if entry["workload"] in HUBS:
        raise InputError(f"The name of a model must follow '{entry['workload']}'.")
    if "task" in entry:
        return generation_case(entry["workload"], entry.get("prompts"))
    if entry["workload"].startswith(HUBS):
        return default_case(hub_model(entry["workload"]))
    if entry["workload"] not in WORKLOADS:
        raise unknown("workload", entry["workload"], WORKLOADS)
    return default_case(WORKLOADS[entry["workload"]])
