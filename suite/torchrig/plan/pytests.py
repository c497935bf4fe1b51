"""A folder, a file or a node id of pytest's as a suite."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from torchrig.catalog.workload import Workload
from torchrig.errors import ADD_A_PACKAGE, InputError
from torchrig.plan.cases import Case, default_case
from torchrig.plan.folders import Folder
from torchrig.plan.suites import SUITES, Suite

_PROJECT_FILES = ("pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg", "setup.py")
_DEFINES_TESTS = re.compile(rb"^\s*(async )?def test|\bTestCase\b", re.MULTILINE)
_MARKS_WORKLOADS = re.compile(rb"^\s*@.*\bworkload\b|torchrig import .*\bworkload\b", re.MULTILINE)


class Target(NamedTuple):
    """`path` is within `root`, and `node` is what followed it after `::`."""

    root: Path
    path: str
    node: str


def is_pytest(name: str) -> bool:
    path = Path(name.partition("::")[0])
    if name in SUITES or "\0" in name or len(name) > 4096:
        return False
    try:
        if "::" in name and path.suffix == ".py":
            return True
        if path.is_dir():
            return bool(name)
        text = path.read_bytes() if path.suffix.lower() == ".py" else b""
    except OSError:
        return False
    return bool(_DEFINES_TESTS.search(text)) and not _MARKS_WORKLOADS.search(text)


def target_of(name: str) -> Target:
    """The root is the current folder, or the project's if that is above it or elsewhere."""
    typed, _, node = name.partition("::")
    path, here = Path(typed).absolute(), Path.cwd()
    if not path.exists():
        raise InputError(f"There is no file {typed}.")
    path = path.parent.resolve() / path.name if path.name != ".." else path.resolve()
    folder = path if path.is_dir() else path.parent
    marked = (p for p in (folder, *folder.parents) if any((p / n).exists() for n in _PROJECT_FILES))
    root = next(marked, None)
    if path.is_relative_to(here) and (root is None or root.is_relative_to(here)):
        root = here
    elif root is None:
        root = folder
        while (root / "__init__.py").exists() or root.name in ("test", "tests", "benchmarks"):
            root = root.parent
    return Target(root, str(path.relative_to(root)), node)


def pytest_suite(
    name: str, target: Target, folder: Folder, found: Iterable[Mapping[str, Any]], timed: bool
) -> Suite:
    """`found` is what the environments collect. With `timed`, only benchmarks become cases."""
    listed = [each for each in found if _is_chosen(each["node"], target)]
    tests = {each["node"]: each for each in listed if "ending" not in each}
    if timed:
        chosen = {node: each for node, each in tests.items() if each["benchmark"]}
    else:
        chosen = dict(tests)
    # A file that no environment can import must not pass for one that has nothing to compare.
    broken = [e for e in listed if "ending" in e and not any(_holds(e["node"], t) for t in tests)]
    if not chosen:
        raise InputError(_why_none(name, len(tests), broken))
    chosen |= {each["node"]: each for each in broken if each["ending"]["status"] == "failed"}
    kind = "benchmark" if timed else "test"
    cases = (_case(kind, each, target, folder) for each in chosen.values())
    return Suite(name, tuple(cases), folder=folder)


def _is_chosen(node: str, target: Target) -> bool:
    asked = f"{target.path}::{target.node}"
    return not target.node or node in (asked, target.path) or _holds(asked, node)


def _holds(parent: str, node: str) -> bool:
    return parent in ("", ".") or node.startswith((f"{parent}::", f"{parent}/", f"{parent}["))


def _why_none(name: str, tests: int, broken: list[Mapping[str, Any]]) -> str:
    if broken and not tests:
        ending = broken[0]["ending"]
        cause = ending.get("traceback", ending["reason"]).strip()
        remedy = f"\n{ADD_A_PACKAGE}" * ("ModuleNotFound" in cause)
        return f"pytest can collect no test from {name}. In {broken[0]['node']}:\n{cause}{remedy}"
    if tests:
        return (
            f"No test in {name} uses the fixture `benchmark`, so there is nothing to time. "
            f"To compare which tests pass, use `torchrig check {name}`."
        )
    return f"pytest finds no tests in {name}."


def _case(kind: str, found: Mapping[str, Any], target: Target, folder: Folder) -> Case:
    entry = {"node": found["node"], "file": found["file"], "path": target.path}
    definition = {"kind": kind, "folder": folder.code}
    workload = Workload(found["node"] or target.path, kind, definition, {}, entry=entry)
    return replace(default_case(workload), tags=frozenset({kind}))
