"""What `upgrade` runs: a project's tests, its benchmarks, and what [tool.torchrig] lists."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torchrig.errors import InputError, unknown

_TABLE = "[tool.torchrig]"
_LISTS = ("tests", "benchmarks", "check", "run")
_MOST_BYTES = 1_000_000  # of a file that is looked into
_WORKLOAD = re.compile(rb"^\s*@(\w+\.)?workload\b", re.MULTILINE)
_TIMED_TEST = re.compile(rb"^\s*def test\w*\((?:[^()]*[\s,])?benchmark\s*[,):]", re.MULTILINE)
_SUITE = re.compile(rb"^cases\s*:", re.MULTILINE)


class Part(NamedTuple):
    """One run. `subjects` are as `check` takes them or, if it is `timed`, as `run` does."""

    name: str
    subjects: tuple[str, ...]
    timed: bool


def environment_in(settings: Mapping[str, Any]) -> str:
    for key in settings.keys() - {*_LISTS, "environment"}:
        raise unknown(f"key of {_TABLE}", key, [*_LISTS, "environment"])
    if not isinstance(text := settings.get("environment", "project:."), str):
        raise InputError(f'environment in {_TABLE} must be text, such as "project:.,extra=cpu".')
    return text


def parts_of(
    settings: Mapping[str, Any], test_paths: Sequence[str], files: Sequence[Path]
) -> list[Part]:
    """`files` are the project's, as paths from the current folder. `test_paths` are pytest's."""
    listed = {key: _listed(settings, key) for key in _LISTS if key in settings}
    tests = listed["tests"] if "tests" in listed else _tests(test_paths, files)
    benchmarks = listed["benchmarks"] if "benchmarks" in listed else _benchmarks(files)
    parts = [
        Part("tests", _distinct([*tests, *listed.get("check", ())]), timed=False),
        Part("benchmarks", _distinct([*benchmarks, *listed.get("run", ())]), timed=True),
    ]
    return [part for part in parts if part.subjects]


def _listed(settings: Mapping[str, Any], key: str) -> list[str]:
    value = [settings[key]] if isinstance(settings[key], str) else settings[key]
    if not isinstance(value, list) or not all(isinstance(each, str) and each for each in value):
        raise InputError(f"{key} in {_TABLE} must be a list of files, folders or suites.")
    if key != "benchmarks":
        return value
    # `run` takes a folder for pytest's, and would miss its files of workloads.
    inside = {each: _benchmarks(sorted(Path(each).rglob("*")), True) for each in value}
    return [name for each, found in inside.items() for name in found or [each]]


def _tests(test_paths: Sequence[str], files: Sequence[Path]) -> list[str]:
    named = [str(path) for each in test_paths for path in _matches(each)]
    tests = [path for path in files if path.match("test_*.py") or path.match("*_test.py")]
    # Each subject costs a start of pytest, so a folder stands for its files.
    return named or sorted({path.parts[0] for path in tests})


def _matches(pattern: str) -> Iterable[Path]:
    if os.path.exists(pattern):
        return [Path(pattern)]
    return () if os.path.isabs(pattern) or not pattern else sorted(Path().glob(pattern))


def _benchmarks(files: Iterable[Path], is_listed: bool = False) -> list[str]:
    """Any YAML file may have a key `cases`, so one counts only in a folder of benchmarks."""
    found = []
    for path in files:
        is_yaml = path.suffix in (".yaml", ".yml") and (
            is_listed or path.parts[0].startswith("bench")
        )
        if (is_yaml or path.suffix == ".py") and path.is_file():
            text = path.read_bytes() if path.stat().st_size < _MOST_BYTES else b""
            marks = [_SUITE] if is_yaml else [_TIMED_TEST, *[_WORKLOAD] * (b"torchrig" in text)]
            found += [str(path)] * any(mark.search(text) for mark in marks)
    return found


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(os.path.normpath(e) if os.path.exists(e) else e for e in names))
