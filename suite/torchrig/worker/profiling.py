"""Steps under torch.profiler: each operator's own time, by the shapes of its inputs."""

from __future__ import annotations

import base64
import gzip
import tempfile
from pathlib import Path
from typing import Any, Callable

from torchrig.protocol import Build, Profile, Profiled
from torchrig.worker.timing import time_block


def profile(
    step: Callable[[], object], synchronize: Callable[[], object], request: Profile, build: Build
) -> Profiled:
    """Times are nanoseconds for one step. On a GPU an operator's is that of its kernels."""
    from torch.autograd import DeviceType
    from torch.profiler import ProfilerActivity
    from torch.profiler import profile as recording

    calls, on_gpu = request.calls, build["target"] == "cuda"
    activities = [ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * on_gpu]
    time_block(step, request.lead_in, synchronize)
    with recording(activities=activities, record_shapes=True) as recorded:
        elapsed = time_block(step, calls, synchronize)
    reply: Profiled = {
        "status": "ok",
        "step_ns": elapsed / calls,
        "operators": [
            [each.key, _shapes(each.input_shapes), each.count / calls, _own(each, on_gpu) / calls]
            for each in recorded.key_averages(group_by_input_shape=True)
            if each.device_type == DeviceType.CPU  # a kernel is also listed by itself
        ],
    }
    if request.trace:
        with tempfile.TemporaryDirectory(dir=build["scratch"]) as folder:
            path = Path(folder, "trace.json")
            recorded.export_chrome_trace(str(path))
            reply["trace"] = base64.b64encode(gzip.compress(path.read_bytes())).decode()
    return reply


def _own(event: Any, on_gpu: bool) -> float:
    """Without the operators that it calls, so that the times add up."""
    renamed = hasattr(event, "self_device_time_total")  # in torch 2.4
    clock = "cpu" if not on_gpu else "device" if renamed else "cuda"
    return float(getattr(event, f"self_{clock}_time_total")) * 1e3


def _shapes(shapes: Any) -> str:
    """An argument that is no tensor has an empty one."""
    return ", ".join(str(each) for each in shapes or () if each)
