"""A batch of samples to its end, however many children that takes."""

from __future__ import annotations

import json
import signal
import tempfile
from dataclasses import replace
from typing import Any, Callable

from torchrig.protocol import Evaluate, Evaluation, Evaluations

_TIMERS = tuple(f"ended by signal {each:d} " for each in (signal.SIGPROF, signal.SIGALRM))
_FAULTS = ("crashed", "timeout", "out_of_memory")


def evaluate_all(request: Evaluate, ask: Callable[[Evaluate], Any]) -> Any:
    """A child logs a line as it is ready and after each sample, so its end blames just one."""
    found: list[Evaluation] = []
    while waiting := request.samples[len(found) :]:
        with tempfile.NamedTemporaryFile(dir=request.build["scratch"]) as log:
            reply = ask(replace(request, samples=waiting, log=log.name))
            lines = log.read().split(b"\n")[:-1]
        found += map(json.loads, lines[1:])
        if reply["status"] == "ok":
            continue
        if not lines or reply["status"] not in _FAULTS:
            return reply
        if len(found) < len(request.samples):
            hangs = reply["status"] == "timeout" or reply["reason"].startswith(_TIMERS)
            reason = f"no end after {request.most_seconds:g} s" if hangs else reply["reason"]
            found.append({"status": "timeout" if hangs else "crashed", "reason": reason})
    return Evaluations(status="ok", found=found)
