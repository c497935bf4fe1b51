"""operator_benchmark's tests and filters, as suites."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torchrig.catalog.axes import AXIS_NAMES
from torchrig.catalog.workload import Workload
from torchrig.compat.ops.causes import NEEDS_CUDA
from torchrig.errors import InputError, unknown
from torchrig.plan.axis_names import is_the_axis
from torchrig.plan.cases import Case, Value, default_case, spell
from torchrig.plan.operators import LONG
from torchrig.plan.siblings import Script, read_script
from torchrig.plan.suites import Suite
from torchrig.yamlfiles import read_scalar

KIND = "op_bench"
# From a file's definition: the tests that the environments find in it, or None if none can run it.
Lister = Callable[[dict[str, Any]], list[dict[str, Any]] | None]


@dataclass(frozen=True)
class Test:
    """A case in operator_benchmark's words."""

    name: str
    module: str
    tag: str
    config: dict[str, str]
    backward: bool

    @classmethod
    def of(cls, case: Case) -> "Test":
        if case.kind == KIND:
            return cls(**{key: case.workload.entry[key] for key in cls.__annotations__})
        config = {key: spell(value) for key, value in case.named_params.items()}
        tag = LONG if case.optional else "short"
        return cls(case.id, case.workload.name, tag, config, case.axes["pass"] != "forward")

    @property
    def input_config(self) -> str:
        return ", ".join(f"{key}: {value}" for key, value in self.config.items()).replace("'", "")


@dataclass(frozen=True)
class Filters:
    """None lets everything through."""

    tag: str | None = None
    operators: Sequence[str] | None = None
    letters: frozenset[str] | None = None
    name: str | None = None
    forward_only: bool = False
    device: str | None = None

    def keep(self, test: Test) -> bool:
        return (
            self.tag in (None, test.tag)
            and self.name in (None, test.name)
            and (self.operators is None or test.module in self.operators)
            and (self.letters is None or test.module[:1].lower() in self.letters)
            and not (self.forward_only and test.backward)
            and (self.device is None or "device" not in test.config or self.device in test.name)
        )


def scripts_in(paths: Sequence[Path]) -> list[Script]:
    """A folder stands for the files named *_test.py under it."""
    files: list[Path] = []
    for path in paths:
        if not path.exists():
            raise unknown("file or folder", str(path), map(str, path.parent.glob("*.py")))
        found = sorted(path.rglob("[!.]*_test.py")) if path.is_dir() else [path]
        if not found:
            raise InputError(f"There is no file named *_test.py under {path}. Name your files.")
        files += found
    return [read_script(path) for path in dict.fromkeys(files)]


def file_suites(scripts: Iterable[Script], lister: Lister) -> list[Suite]:
    """A suite for each file that defines tests, so that a case loads no more than it needs."""
    by_file: dict[Path, dict[tuple[str, int], dict[str, Any]]] = {}
    for script in scripts:
        tests = lister(_definition(script))
        for test in [_unloadable(script)] if tests is None else tests:
            origin = script.paths.get(test["origin"], script.paths[script.file]).resolve()
            by_file.setdefault(origin, {}).setdefault((test["key"], test["gradient"]), test)
    suites, seen = [], Counter[str]()
    for path, listed in by_file.items():
        definition = _definition(read_script(path))
        cases = tuple(_cases(definition, list(listed.values()), seen))
        suites.append(Suite(os.path.relpath(path), cases))
    return suites


def filtered(suites: Sequence[Suite], filters: Filters, mode: str | None) -> list[Suite]:
    kept = []
    for suite in suites:
        cases = [case for case in suite.cases if is_unloadable(case) or filters.keep(Test.of(case))]
        if mode:
            cases = [case.with_values({"mode": mode}) for case in cases]
        if cases:
            kept.append(replace(suite, cases=tuple(cases)))
    if kept:
        return kept
    tests = [Test.of(case) for suite in suites for case in suite.cases]
    names, modules = {test.name for test in tests}, {test.module for test in tests}
    if not tests:
        tagged = f" with the tag '{filters.tag}'. Try --tag-filter all" if filters.tag else ""
        raise InputError(f"There is no test{tagged}.")
    if filters.name and filters.name not in names:
        if "_cuda" in filters.name and not any("_cuda" in name for name in names):
            raise InputError(f"'{filters.name}' names a CUDA test, and there is none. {NEEDS_CUDA}")
        raise unknown("test", filters.name, names)
    if filters.operators and modules.isdisjoint(filters.operators):
        raise unknown("operator", filters.operators[0], modules)
    raise InputError("No test passes all the filters. --list-tests shows the tests.")


def is_unloadable(case: Case) -> bool:
    return case.workload.entry.get("key") == ""


def _definition(script: Script) -> dict[str, Any]:
    return {"kind": KIND, "file": script.file, "sources": dict(sorted(script.sources.items()))}


def _unloadable(script: Script) -> dict[str, Any]:
    """It stands for the file's tests, so that the error is a finding and trips a gate."""
    name = dict.fromkeys(("origin", "name", "module"), script.file)
    return {**name, "key": "", "gradient": 0, "tag": "", "config": {}, "backward": False}


def _cases(
    definition: dict[str, Any], tests: Sequence[dict[str, Any]], seen: Counter[str]
) -> Iterator[Case]:
    """Ids are the names that an imported CSV has, so that the two can be merged."""
    axes = _configured_axes(tests)
    for test in tests:
        name = test["name"] + "_BACKWARD" * test["backward"]
        seen[name] += 1
        name += f" #{seen[name]}" if seen[name] > 1 else ""
        case = default_case(Workload(name, KIND, definition, {}, entry=test))
        values = {
            k: read_scalar(v) for k, v in test["config"].items() if (test["module"], k) in axes
        }
        yield replace(case.with_values(values), tags=frozenset({test["tag"]}))


def _configured_axes(tests: Iterable[dict[str, Any]]) -> set[tuple[str, str]]:
    """Each operator with those of its parameters that are axes, as `mode=["compile"]` is."""
    values: dict[tuple[str, str], list[Value]] = {}
    for test in tests:
        for name in test["config"].keys() & AXIS_NAMES:
            values.setdefault((test["module"], name), []).append(read_scalar(test["config"][name]))
    return {key for key, given in values.items() if is_the_axis(key[1], given)}
