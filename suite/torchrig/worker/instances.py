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
from typing import IO

from torchrig.worker import wire
from torchrig.worker.devices import DEVICES

_SCRIPT = """\
import socket, sys
sys.path[0] = {root!r}
from torchrig.worker.session import serve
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

    def open(self, request: wire.Message) -> wire.Message:
        if not self._launch(request):
            return self._lost("the launcher ended before every instance had started")
        replies = self._ask(request)
        if failure := _first_failure(replies):
            return failure
        ranks = {link: reply["rank"] for link, reply in zip(self._links, replies)}
        self._links.sort(key=ranks.__getitem__)
        whole, count = min(replies, key=lambda reply: reply["rank"]), len(replies)
        if request["inspect"]:
            whole["first_call_ns"] = max(reply["first_call_ns"] for reply in replies)
            whole["costs"] = {
                name: max(reply["costs"].get(name, 0) for reply in replies)
                for name in whole["costs"]
            }
        return {
            **whole,
            "step_ns": max(reply["step_ns"] for reply in replies) / count,
            "repeats": whole["repeats"] * count,
            "loaded": [],  # these are not forks, so they gain nothing from the parent's imports
        }

    def block(self, request: wire.Message) -> wire.Message:
        replies = self._ask(request)
        return _first_failure(replies) or {
            "ns": max(reply["ns"] for reply in replies),
            "page_faults": sum(reply["page_faults"] for reply in replies),
            "readings": [each for reply in replies for each in reply["readings"]],
        }

    def weigh(self, request: wire.Message) -> wire.Message:
        replies = self._ask(request)
        return _first_failure(replies) or {
            "peaks": {
                name: max(reply["peaks"][name] for reply in replies) for name in replies[0]["peaks"]
            }
        }

    def release(self, request: wire.Message) -> wire.Message:
        self._ask(request)
        for link in self._links:
            with suppress(OSError):
                link.close()
        with suppress(subprocess.TimeoutExpired):
            self._launcher.wait(_EXIT_SECONDS)
        return {}

    def _launch(self, request: wire.Message) -> bool:
        folder = Path(tempfile.mkdtemp(dir=request["scratch"]))
        address, script, self._log = str(folder / "link"), folder / "instance.py", folder / "log"
        script.write_text(_SCRIPT.format(root=sys.path[0], address=address))
        command = [*DEVICES[request["target"]].launcher(request["options"]), str(script)]
        with socket.socket(socket.AF_UNIX) as door, self._log.open("wb") as log:
            door.bind(address)
            door.listen(request["options"]["instances"])
            door.settimeout(_POLL_SECONDS)
            # The launchers leave folders of logs in the temporary one.
            variables = {**os.environ, "TMPDIR": str(folder)}
            self._launcher = subprocess.Popen(command, stdout=log, stderr=log, env=variables)
            while len(self._links) < request["options"]["instances"]:
                if self._launcher.poll() is not None:
                    return False
                with suppress(socket.timeout), door.accept()[0] as link:
                    self._links.append(link.makefile("rwb"))  # type: ignore[arg-type]
        return True

    def _ask(self, request: wire.Message) -> list[wire.Message]:
        for link in self._links:
            with suppress(OSError):
                wire.send(link, request)
        return [self._reply(link) for link in self._links]

    def _reply(self, link: IO[bytes]) -> wire.Message:
        with suppress(OSError):
            if reply := wire.receive(link):
                return reply
        return self._lost("an instance ended without an answer")

    def _lost(self, reason: str) -> wire.Message:
        printed = self._log.read_text(errors="replace")[-_OUTPUT_KEPT:]
        return {"status": "crashed", "reason": reason, "traceback": printed}


def _first_failure(replies: list[wire.Message]) -> wire.Message | None:
    return next((reply for reply in replies if reply["status"] != "ok"), None)
