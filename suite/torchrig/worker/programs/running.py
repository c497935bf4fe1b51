"""One run of a program, for its time, for what it gives, or under the profiler."""

from __future__ import annotations

import glob
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import torch

from torchrig import protocol
from torchrig.catalog.programs import command_of, prepared_archive
from torchrig.worker.failures import Failed
from torchrig.worker.programs import printed, saved
from torchrig.worker.programs.launching import Ended, hooked, launch, variables_for
from torchrig.worker.programs.workspace import Workspace
from torchrig.workloads.interface import Missing

_MOST_WARNINGS = 100
# Follows a command with a pipe, so that `python train.py | tee log` fails if Python does. 141 is of
# a writer that was cut off, such as `yes`, for which pipefail would skip what comes after `&&`.
_OF_THE_PIPELINE = """

set -- $? "${PIPESTATUS[@]}"
for code in "${@:1:$# - 1}"; do case $code in 0 | 141) ;; *) exit $code ;; esac; done
exit $1
"""


def prepare(request: protocol.Prepare) -> protocol.Packed:
    build = request.build
    workspace = Workspace.new(build["scratch"], build["files"], build["definition"]["folder"])
    try:
        words = ["/bin/sh", "-c", build["definition"]["prepare"]]
        _run(words, workspace, variables_for(build, workspace), request.most_seconds)
        archive = Path(build["scratch"], "prepared.tar")
        count = workspace.pack_written(archive)
    finally:
        workspace.remove()
    return {"status": "ok", "path": str(archive), "size": archive.stat().st_size, "files": count}


def run_program(request: protocol.RunProgram) -> protocol.Ran:
    build, definition = request.build, request.build["definition"]
    workspace = Workspace.new(build["scratch"], build["files"], definition["folder"])
    try:
        if "prepare" in definition:
            workspace.unpack(Path(build["files"], prepared_archive(definition)))
        logs, variables = workspace.home / "logs", variables_for(build, workspace)
        if request.purpose != "time":
            variables.update(hooked(variables, _told(request, workspace)))
        words = command_of(definition, build["params"])
        ended = _run(words, workspace, variables, request.most_seconds)
        events = _events(logs)
        _require_own_torch(events)
        ran: protocol.Ran = {
            "status": "ok",
            "ns": ended.ns,
            "cpu_ns": ended.cpu_ns,
            "peak": ended.peak,
            "series": printed.curves(logs, request.patterns),
        }
        if request.purpose == "check":
            ran["left"] = _left(request, workspace, events)
        if request.purpose == "profile":
            ran["profile"] = _profile(events, logs)
        return ran
    finally:
        workspace.remove()


def _run(
    words: list[str], workspace: Workspace, variables: dict[str, str], most_seconds: float
) -> Ended:
    program, logs = words[0], workspace.home / "logs"
    place = str(workspace.folder / program) if "/" in program else program
    if program in ("python", "python3"):
        words = [sys.executable, *words[1:]]
    elif words[:2] == ["/bin/sh", "-c"] and "|" in "".join(words[2:3]):
        words = ["bash", "-c", words[2] + _OF_THE_PIPELINE, *words[3:]]
    elif not shutil.which(place, path=variables["PATH"]):
        raise Missing(f"there is no program {program}")
    try:
        ended = launch(words, workspace, variables, logs, most_seconds)
    except OSError as error:
        raise Missing(f"{program} can't be started: {error.strerror}") from error
    if spoilt := workspace.spoilt_data():
        raise Missing(
            f"it has changed {spoilt[0]}, and what is under --files must only be read. "
            "Keep what the program writes out of that folder"
        )
    if ended.code:
        failure = printed.failure_of(ended, logs, most_seconds)
        if "can't open file" in failure["reason"] or (ended.code, program) == (127, "/bin/sh"):
            failure["status"] = "missing"
        failure["reason"] = failure["reason"].replace(f"{workspace.folder}/", "")
        failure["traceback"] = failure["traceback"].replace(f"{workspace.folder}/", "")
        raise Failed(failure)
    return ended


def _told(request: protocol.RunProgram, workspace: Workspace) -> dict[str, Any]:
    told = {"logs": str(workspace.home / "logs"), "folder": str(workspace.folder)}
    asked = {"jitter": request.jitter, "profile": request.purpose == "profile"}
    return {**told, **asked, "trace": request.trace}


def _events(logs: Path) -> list[dict[str, Any]]:
    """A process that was ended may have left half a line."""
    texts = (path.read_text() for path in sorted(logs.glob("*.events")))
    return [json.loads(line) for text in texts for line in text.split("\n")[:-1]]


def _require_own_torch(events: list[dict[str, Any]]) -> None:
    for other in {each["torch"] for each in events if "torch" in each}:
        if not os.path.samefile(other, torch.__file__):
            raise Missing(
                f"it imports the torch in {os.path.dirname(other)}, which is not this "
                "environment's. Start it with plain `python`, and add its packages with --with"
            )


def _left(
    request: protocol.RunProgram, workspace: Workspace, events: list[dict[str, Any]]
) -> protocol.Left:
    heard = [each["warning"] for each in events if "warning" in each]
    heard += printed.libtorch_warnings(workspace.home / "logs")
    heard += printed.tracebacks(workspace.home / "logs")
    warnings = list({(each["category"], each["text"]): each for each in heard}.values())
    left: protocol.Left = {
        "leaves": {},
        "checkpoints": [],
        "written": [],
        "warnings": warnings[:_MOST_WARNINGS] if events else None,
        "used_torch": any("torch" in each for each in events),
        "jittered": any("jittered" in each for each in events),
        "dtypes": sorted({each["dtype"] for each in events if "dtype" in each}),
    }
    for pattern in request.build["definition"].get("compare", ()):
        for path in _written(workspace, pattern):
            name = str(path.relative_to(workspace.folder))
            left["leaves"].update(saved.leaves_of(path, name, workspace.home, Path(request.values)))
            left["checkpoints"] += [name] * saved.is_checkpoint(path)
            left["written"] += [pattern] * (pattern not in left["written"])
    return left


def _written(workspace: Workspace, pattern: str) -> list[Path]:
    """A file that was in the user's folder all along would agree with itself."""
    found = glob.glob(os.path.join(glob.escape(str(workspace.folder)), pattern), recursive=True)
    paths = [Path(each) for each in sorted(found)] or [workspace.folder / pattern]
    inside = [each for path in paths for each in workspace.written(path)]
    return list(dict.fromkeys([*filter(workspace.is_written, paths), *inside]))


def _profile(events: list[dict[str, Any]], logs: Path) -> protocol.Profiled:
    """Of the first process that did a fair part of the work: a launcher does none."""
    order = printed.streams(logs)
    found = sorted((e for e in events if "profile" in e), key=lambda e: order.index(e["stream"]))
    work = [sum(row[3] for row in each["profile"]["operators"]) for each in found]
    if not any(work):
        why = next((each["unprofiled"] for each in events if "unprofiled" in each), None)
        raise RuntimeError(
            why or "no Python of the program ran an operator and then ended in order"
        )
    profile: protocol.Profiled = next(
        each["profile"] for each, ns in zip(found, work) if 2 * ns >= max(work)
    )
    return profile
