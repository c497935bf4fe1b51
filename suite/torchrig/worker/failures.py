"""An exception in a child, as the reply that the host gets."""

from __future__ import annotations

import os
import re
import traceback

from torchrig.protocol import Failure, FailureStatus
from torchrig.workloads.interface import Missing, Unsupported

_NO_KERNEL = re.compile(
    r"not implemented for '|Could not run '.*' with arguments from"
    r"|No available kernel|No viable backend"  # of attention, among those that a case allows
)
# The target cuda looks for its GPU first, so a case that meets these has another target.
_NO_GPU = re.compile(r"Found no NVIDIA driver|No CUDA GPUs are available")
NO_MEMORY = re.compile(r"can't allocate memory|out of memory|std::bad_alloc|_STATUS_ALLOC_FAILED")
_TEXT_KEPT = 8000  # characters of a reason or a traceback
_OUR_CODE = os.path.dirname(os.path.dirname(__file__))


class Failed(Exception):
    """Carries a reply that is already made."""

    def __init__(self, reply: Failure) -> None:
        self.reply = reply


def failure_of(error: BaseException) -> Failure:
    if isinstance(error, Failed):
        return error.reply
    if isinstance(error, Missing):
        return {"status": "missing", "reason": str(error)}
    if isinstance(error, Unsupported):
        return {"status": "unsupported", "reason": str(error)}
    status: FailureStatus = "failed"
    if isinstance(error, RuntimeError) and _NO_KERNEL.search(str(error)):
        status = "unsupported"
    elif isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and NO_MEMORY.search(str(error))
    ):
        status = "out_of_memory"
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [
        frame
        for frame in summary.stack
        if not frame.filename.startswith((_OUR_CODE, "<frozen importlib"))
    ]
    headline = str(error).strip().partition("\n")[0]
    if no_gpu := _NO_GPU.match(headline):
        headline = f"{no_gpu[0]}. A case gets a GPU with target=cuda in -e."
    return {
        "status": status,
        "reason": f"{type(error).__name__}: {headline}".rstrip(": ")[:_TEXT_KEPT],
        "traceback": "".join(summary.format())[-_TEXT_KEPT:],
    }
