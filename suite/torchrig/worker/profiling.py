"""Steps under torch.profiler: each operator's own time, by the shapes of its inputs."""

from __future__ import annotations

from typing import Callable

from torchrig.protocol import Build, Profile, Profiled
from torchrig.worker import profiles
from torchrig.worker.timing import time_block


def profile(
    step: Callable[[], object], synchronize: Callable[[], object], request: Profile, build: Build
) -> Profiled:
    calls, on_gpu = request.calls, build["target"] == "cuda"
    recorded = profiles.recording(on_gpu)
    time_block(step, request.lead_in, synchronize)
    with recorded:
        elapsed = time_block(step, calls, synchronize)
    rows = profiles.operators(recorded, on_gpu, calls)
    reply: Profiled = {"status": "ok", "step_ns": elapsed / calls, "operators": rows}
    if request.trace:
        reply["trace"] = profiles.packed_trace(recorded, build["scratch"])
    return reply
