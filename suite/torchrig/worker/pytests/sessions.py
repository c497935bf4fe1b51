"""Sessions of pytest in a process of its own. A crash or a hang costs one test."""

from __future__ import annotations

import json
import os
import platform
import re
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from torchrig import protocol
from torchrig.catalog.programs import NOT_COLLECTED, PYTEST_ARCHIVE
from torchrig.protocol import Build, Failure, Tested
from torchrig.worker.failures import Failed
from torchrig.worker.programs import printed
from torchrig.worker.programs.launching import launch, variables_for
from torchrig.worker.programs.workspace import Workspace

_PLUGIN = Path(__file__).with_name("plugin.py")
_MOST_WARNINGS = 100  # of one test
_OWN_FRAME = re.compile(r'\n  File ".*/(_pytest/|pluggy/|pytests/plugin\.py).*')

Event = Any


def find_pytest(_request: protocol.FindPytest) -> protocol.Pytest:
    python = ".".join(platform.python_version_tuple()[:2])
    return {"status": "ok", "python": python, "installed": bool(find_spec("pytest"))}


def added_path(build: Build) -> list[str]:
    """Where the pytest is that the host has sent, if the environment lacks one."""
    archive, added = Path(build["files"], PYTEST_ARCHIVE), Workspace(f"{build['scratch']}/pytest")
    if archive.exists() and not added.home.exists():
        unfinished = Workspace(tempfile.mkdtemp(dir=build["scratch"]))
        unfinished.unpack(archive)
        try:
            unfinished.home.rename(added.home)
        except OSError:  # another lane was quicker
            unfinished.remove()
    return [str(added.folder)] * archive.exists()


def workspace_of(build: Build) -> Workspace:
    """An arm keeps its copy, as a user does who runs the tests again."""
    code = build["definition"]["folder"]
    place = f"{build['scratch']}/kept/{build['arm'].encode().hex()[-100:]}-{code}"
    return Workspace.kept(build["scratch"], build["files"], code, place)


def list_pytests(request: protocol.ListPytests) -> protocol.Listing:
    """A file that can't be collected is listed in place of its tests."""
    events, failure = _session(request.build, request.paths, None, request.most_seconds)
    found = next((each["collected"] for each in events if "collected" in each), None)
    if found is None:
        raise Failed(failure)
    broken = [each for each in events if "uncollected" in each]
    found += [
        {
            "node": each["uncollected"],
            "file": each["uncollected"].partition("::")[0],
            "ending": each,
        }
        for each in broken
    ]
    return {"status": "ok", "found": found}


def run_pytests(request: protocol.RunPytests) -> protocol.AllTested:
    waiting, tested = dict(request.files), {}
    while waiting:
        events, failure = _session(request.build, request.paths, waiting, request.most_seconds)
        ended = _endings(events, waiting, failure)
        _add_warnings(events, ended, waiting)
        tested.update(ended)
        waiting = {node: file for node, file in waiting.items() if node not in ended}
    return {"status": "ok", "tests": tested}


def _session(
    build: Build, paths: list[str], chosen: dict[str, str] | None, most_seconds: float
) -> tuple[list[Event], Failure]:
    """The events, and the failure of what they leave unfinished."""
    workspace = workspace_of(build)
    with tempfile.TemporaryDirectory(dir=workspace.home) as folder:
        logs, order, events = Path(folder), Path(folder, "order"), Path(folder, "events")
        told = {"paths": paths, "chosen": chosen, "events": str(events), "path": added_path(build)}
        order.write_text(json.dumps({**told, "flags": ["--collect-only"] * (chosen is None)}))
        events.touch()
        words, variables = (
            [sys.executable, str(_PLUGIN), str(order)],
            variables_for(build, workspace),
        )
        ended = launch(words, workspace, variables, logs, most_seconds, events)
        failure = printed.failure_of(ended, logs, most_seconds)
        for key in ("reason", "traceback"):
            failure[key] = failure[key].replace(f"{workspace.folder}{os.sep}", "")
        failure["traceback"] = _OWN_FRAME.sub("", failure["traceback"])
        return [json.loads(line) for line in events.read_text().split("\n")[:-1]], failure


def _endings(events: list[Event], waiting: dict[str, str], failure: Failure) -> dict[str, Tested]:
    """Of one test at least, so that the sessions come to an end."""
    ended: dict[str, Any] = {}
    for event in events:
        if (node := event.get("ended")) and ended.get(node, {}).get("status") != "failed":
            ended[node] = _failure(event)
        elif "uncollected" in event:
            ended.update(dict.fromkeys(_under(event["uncollected"], waiting), _failure(event)))
        elif node := event.get("finished"):
            ended.setdefault(node, {"status": "ok", "warnings": []})
    collected = next((each["collected"] for each in events if "collected" in each), None)
    started = [each["started"] for each in events if "started" in each]
    if collected is None:  # it ended while importing a file, or before that
        last = [each["collecting"] for each in events if "collecting" in each][-1:]
        lost = [node for each in last for node in _under(each, waiting) if node not in ended]
        return {**dict.fromkeys(lost or waiting, failure), **ended}
    known = {each["node"] for each in collected}
    for node in waiting.keys() - known - ended.keys():
        ended[node] = {"status": "unsupported", "reason": NOT_COLLECTED}
    for node in started[-1:] if started else known:
        if ended.get(node, {}).get("status") != "failed" and {"finished": node} not in events:
            ended[node] = failure
    if (
        failure["status"] in ("crashed", "timeout")
        and {"finished": (started or [""])[-1]} in events
    ):
        for node in [each for each in started if ended[each]["status"] == "ok"][-1:]:
            ended[node] = {**failure, "reason": f"{failure['reason']} as pytest was exiting"}
    return {node: each for node, each in ended.items() if node in waiting} or dict.fromkeys(
        waiting, failure
    )


def _failure(event: Event) -> Any:
    return {key: event[key] for key in ("status", "reason", "traceback") if key in event}


def _under(parent: str, nodes: dict[str, str]) -> list[str]:
    inside = (f"{parent}::", f"{parent}/")
    return [each for each in nodes if parent in ("", ".", each) or each.startswith(inside)]


def _add_warnings(events: list[Event], ended: dict[str, Tested], files: dict[str, str]) -> None:
    """One that comes as a file is imported goes to that file's first test, or the very first."""
    passed: dict[str, Any] = {n: ended[n] for n in files if n in ended and "warnings" in ended[n]}
    firsts = {files[node]: node for node in reversed(list(passed))}
    tested = set(files.values())
    for event in (each for each in events if "warning" in each):
        fallback = None if event["file"] in tested else next(iter(passed), None)
        node = event["node"] or firsts.get(event["file"]) or fallback
        heard = passed[node]["warnings"] if node in passed else [event["warning"]]
        if event["warning"] not in heard and len(heard) < _MOST_WARNINGS:
            heard.append(event["warning"])
