"""Several instances of one case, under torchrun or poprun, that answer as one session.

The instances need no collective: each takes its requests from a socket, and the slowest one
sets a block's time.
"""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from torchrig import protocol
from torchrig.protocol import (
    DONE,
    Block,
    Build,
    Done,
    Failure,
    Open,
    Opened,
    Profile,
    Profiled,
    Release,
    Reply,
    Sample,
    Sampled,
    Sustain,
    Sustained,
    Timed,
    ToChild,
)
from torchrig.worker.devices import DEVICES
from torchrig.worker.failures import Failed
from torchrig.workloads.interface import Unsupported

_SCRIPT = """\
import socket, sys
sys.path[0] = {root!r}
from torchrig.worker.serving import serve
link = socket.socket(socket.AF_UNIX)
link.connect({address!r})
serve(link.dup().detach(), link.detach(), instance=True)
"""
_POLL_SECONDS = 0.2
_EXIT_SECONDS = 30
_OUTPUT_KEPT = 4000  # characters


class InstanceGroup:
    def __init__(self) -> None:
        self._links: list[IO[bytes]] = []

    def open(self, request: Open) -> Opened:
        self._launch(request.build)
        replies = self._ask(request)
        ranks = {link: reply["conditions"]["rank"] for link, reply in zip(self._links, replies)}
        self._links.sort(key=ranks.__getitem__)
        whole = min(replies, key=lambda reply: reply["conditions"]["rank"])
        conditions, count = whole["conditions"], len(replies)
        conditions["step_ns"] = max(reply["conditions"]["step_ns"] for reply in replies) / count
        conditions["repeats"] *= count
        conditions["loaded"] = []  # these are not forks, so the parent's imports don't help them
        whole["start"] = {"values": {}, "peak": None, "slow_imports": []}
        if first := whole["first_call"]:
            firsts = [reply["first_call"] for reply in replies if reply["first_call"]]
            first["first_call_ns"] = max(each["first_call_ns"] for each in firsts)
            first["costs"] = _greatest([each["costs"] for each in firsts])
        return whole

    def block(self, request: Block) -> Timed:
        replies = self._ask(request)
        return {
            "status": "ok",
            "ns": max(reply["ns"] for reply in replies),
            "page_faults": sum(reply["page_faults"] for reply in replies),
            "readings": [each for reply in replies for each in reply["readings"]],
            "graphs": replies[0]["graphs"],
        }

    def sample(self, request: Sample) -> Sampled:
        replies = self._ask(request)
        values = _greatest([reply["values"] for reply in replies])
        if peaks := [reply["peak"]["bytes"] for reply in replies if reply["peak"]]:
            values["peak_host_memory"] = max(peaks)
        return {"status": "ok", "values": values, "peak": None}

    def sustain(self, _request: Sustain) -> Sustained:
        raise Unsupported("several instances have no sustained run")

    def profile(self, _request: Profile) -> Profiled:
        raise Unsupported("several instances can't be profiled")

    def release(self, request: Release) -> Done:
        with suppress(Failed):
            self._ask(request)
        for link in self._links:
            with suppress(OSError):
                link.close()
        with suppress(subprocess.TimeoutExpired):
            self._launcher.wait(_EXIT_SECONDS)
        return DONE

    def _launch(self, build: Build) -> None:
        folder = Path(tempfile.mkdtemp(dir=build["scratch"]))
        address, script, self._log = str(folder / "link"), folder / "instance.py", folder / "log"
        script.write_text(_SCRIPT.format(root=sys.path[0], address=address))
        command = [*DEVICES[build["target"]].launcher(build["options"]), str(script)]
        with socket.socket(socket.AF_UNIX) as door, self._log.open("wb") as log:
            door.bind(address)
            door.listen(build["options"]["instances"])
            door.settimeout(_POLL_SECONDS)
            # The launchers leave folders of logs in the temporary one.
            variables = {**os.environ, "TMPDIR": str(folder)}
            self._launcher = subprocess.Popen(command, stdout=log, stderr=log, env=variables)
            while len(self._links) < build["options"]["instances"]:
                if self._launcher.poll() is not None:
                    raise Failed(self._lost("the launcher ended before every instance had started"))
                with suppress(socket.timeout), door.accept()[0] as link:
                    self._links.append(link.makefile("rwb"))  # type: ignore[arg-type]

    def _ask(self, request: ToChild[Reply]) -> list[Reply]:
        for link in self._links:
            with suppress(OSError):
                protocol.send(link, request)
        replies = [self._reply(link) for link in self._links]
        for reply in replies:
            if reply["status"] != "ok":
                raise Failed(reply)
        return replies

    def _reply(self, link: IO[bytes]) -> Any:
        with suppress(OSError):
            if reply := protocol.receive(link):
                return reply
        return self._lost("an instance ended without an answer")

    def _lost(self, reason: str) -> Failure:
        printed = self._log.read_text(errors="replace")[-_OUTPUT_KEPT:]
        return {"status": "crashed", "reason": reason, "traceback": printed}


def _greatest(figures: list[dict[str, float]]) -> dict[str, float]:
    return {name: max(each.get(name, 0) for each in figures) for name in figures[0]}
