"""What torch.profiler recorded, as rows and as a trace. A program's hook loads this by itself."""

from __future__ import annotations

import base64
import gzip
import tempfile
from pathlib import Path
from typing import Any


def recording(on_gpu: bool) -> Any:
    from torch.profiler import ProfilerActivity, profile

    activities = [ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * on_gpu]
    return profile(activities=activities, record_shapes=True)


def operators(recorded: Any, on_gpu: bool, steps: int) -> list[list[Any]]:
    """Times are nanoseconds for one step. On a GPU an operator's is that of its kernels."""
    from torch.autograd import DeviceType

    return [
        [each.key, _shapes(each.input_shapes), each.count / steps, _own(each, on_gpu) / steps]
        for each in recorded.key_averages(group_by_input_shape=True)
        if each.device_type == DeviceType.CPU  # a kernel is also listed by itself
    ]


def packed_trace(recorded: Any, scratch: str) -> str:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        path = Path(folder, "trace.json")
        recorded.export_chrome_trace(str(path))
        return base64.b64encode(gzip.compress(path.read_bytes())).decode()


def _own(event: Any, on_gpu: bool) -> float:
    """Without the operators that it calls, so that the times add up."""
    renamed = hasattr(event, "self_device_time_total")  # in torch 2.4
    clock = "cpu" if not on_gpu else "device" if renamed else "cuda"
    return float(getattr(event, f"self_{clock}_time_total")) * 1e3


def _shapes(shapes: Any) -> str:
    """An argument that is no tensor has an empty one."""
    return ", ".join(str(each) for each in shapes or () if each)
