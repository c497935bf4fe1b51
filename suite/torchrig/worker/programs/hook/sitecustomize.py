"""Every Python of a program loads this as it starts, except in the runs that are timed.

It keeps the ranks' output apart and notes warnings. On request it disturbs training by about as
much as rounding does, profiles it, or only notes its calls. It leaves nothing of torchrig on the
program's path.
"""

from __future__ import annotations

import atexit
import importlib.util
import json
import os
import sys
import time
import warnings
from contextlib import suppress
from typing import Any, Callable

_HERE = os.path.dirname(__file__)
_TOLD = json.loads(os.environ["TORCHRIG_HOOK"])
_JITTER = 16  # roundings; as much as a sum in another order moves a value, and then some
_HALF_SHARE = 1 / 256  # of the weights in 16 bits, which can only move by a whole rounding
_PROFILE_SECONDS = 2  # then its events are summed up and dropped, or they would fill the memory
_WARNING_KEPT = 2000
_started_ns = time.perf_counter_ns()
_stream = "main"
_noted: set[str] = set()


def _note(**event: Any) -> None:
    if (line := json.dumps(event) + "\n") not in _noted:
        _noted.add(line)
        with suppress(OSError), open(f"{_TOLD['logs']}/{os.getpid()}.events", "a") as file:
            file.write(line)


def _print_to(stream: str) -> None:
    """Ranks print at the same time, so the order of their lines is left to chance."""
    global _stream
    for descriptor, end in ((1, "out"), (2, "err")):
        with suppress(OSError), open(f"{_TOLD['logs']}/{stream}.{end}", "ab") as own:
            _stream = stream
            if os.path.samestat(os.fstat(descriptor), os.stat(f"{_TOLD['logs']}/main.{end}")):
                os.dup2(own.fileno(), descriptor)


def _tell_ranks_apart() -> None:
    from multiprocessing.process import BaseProcess

    def bootstrap(process: Any, *arguments: Any, **keywords: Any) -> Any:
        if _stream == "main" and not process.daemon:  # a pool's workers share work by chance
            _print_to(f"process {process._identity[-1]}")
        return real(process, *arguments, **keywords)

    real = BaseProcess._bootstrap  # type: ignore[attr-defined]
    BaseProcess._bootstrap = bootstrap  # type: ignore[attr-defined]
    if "LOCAL_RANK" in os.environ and os.environ.get("RANK", "").isdigit():
        _print_to(f"rank {os.environ['RANK']}")


def _listen() -> None:
    """To what Python shows, and to deprecations in any of the program's own files."""
    module: Any = warnings
    show, write = module._showwarnmsg, module._showwarnmsg_impl

    def heard(message: Any) -> None:
        is_own = os.path.abspath(message.filename).startswith(_TOLD["folder"])
        hidden = issubclass(message.category, DeprecationWarning) and not sys.warnoptions
        caught = module._showwarnmsg_impl is not write
        if is_own or not hidden or caught:
            if not caught:
                text, name = str(message.message).strip(), message.category.__name__
                _note(warning={"category": name, "text": text[:_WARNING_KEPT], "during": "step"})
            show(message)

    module._showwarnmsg = heard
    if not sys.warnoptions:
        warnings.simplefilter("default", DeprecationWarning)


def _before(owner: Any, name: str, call: Callable[..., Any]) -> None:
    def both(*arguments: Any, **keywords: Any) -> Any:
        call(*arguments)
        return real(*arguments, **keywords)

    real = getattr(owner, name)
    setattr(owner, name, both)


def _note_precision(torch: Any) -> None:
    def note(dtype: Any) -> None:
        if dtype in (torch.float16, torch.bfloat16):
            _note(dtype=str(dtype).replace("torch.", ""))

    def of_loss(loss: Any, *_: Any) -> None:
        note(getattr(loss, "dtype", None))
        if getattr(loss, "is_cuda", False):  # cuDNN's convolutions use it unless told not to
            _note(dtype="tf32")

    def made(context: Any, *arguments: Any, **keywords: Any) -> None:
        real(context, *arguments, **keywords)
        note(getattr(context, "_enabled", True) and getattr(context, "fast_dtype", None))

    real, torch.autocast.__init__ = torch.autocast.__init__, made
    _before(torch.autograd, "backward", of_loss)


def _jitter(torch: Any, seed: int) -> None:
    """Alike in every rank, so that replicas stay equal, and with a generator of its own."""
    generator = torch.Generator().manual_seed(seed)

    def noise(like: Any) -> Any:
        drawn = torch.rand(like.shape, generator=generator, device="cpu", dtype=torch.float64)
        rounding = torch.finfo(like.dtype).eps
        if like.element_size() < 4:
            return (1 + rounding * (drawn < _HALF_SHARE) - rounding * (1 - drawn < _HALF_SHARE)).to(
                like
            )
        return (1 + _JITTER * rounding * (2 * drawn - 1)).to(like)

    def backward(tensors: Any, grad_tensors: Any = None, *rest: Any, **keywords: Any) -> Any:
        is_loss = grad_tensors is None and isinstance(tensors, torch.Tensor)
        if is_loss and tensors.numel() == 1 and tensors.is_floating_point():
            grad_tensors = noise(tensors)
            _note(jittered=True)
        return real(tensors, grad_tensors, *rest, **keywords)

    def after_step(optimizer: Any, *_: Any) -> None:
        for weight in (each for group in optimizer.param_groups for each in group["params"]):
            if weight.grad is not None and weight.is_floating_point():
                weight.data.mul_(noise(weight))
                _note(jittered=True)

    real, torch.autograd.backward = torch.autograd.backward, backward
    sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(after_step)


def _of_the_worker(name: str) -> Any:
    spec: Any = importlib.util.spec_from_file_location(name, f"{_HERE}/../../{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class _Profiler:
    def __init__(self, torch: Any) -> None:
        self._torch, self._pid, self._own_ns = torch, os.getpid(), 0
        self._rows: dict[tuple[str, str], list[float]] = {}
        self._trace: dict[str, str] = {}
        self._profiles = _of_the_worker("profiles")
        self._begin()
        _before(torch.autograd, "backward", self._sum_up_if_due)
        atexit.register(self._report)

    def _begin(self) -> None:
        started = time.perf_counter_ns()
        self._recorded = self._profiles.recording(self._torch.cuda.is_available())
        self._recorded.start()
        self._due = time.monotonic() + _PROFILE_SECONDS
        self._own_ns += time.perf_counter_ns() - started

    def _sum_up_if_due(self, *_: Any) -> None:
        if time.monotonic() > self._due and os.getpid() == self._pid:
            self._sum_up()
            self._begin()

    def _sum_up(self) -> None:
        started = time.perf_counter_ns()
        self._recorded.stop()
        if _TOLD["trace"] and not self._trace:
            self._trace["trace"] = self._profiles.packed_trace(self._recorded, _TOLD["logs"])
        on_gpu = self._torch.cuda.is_initialized()
        for name, shapes, calls, ns in self._profiles.operators(self._recorded, on_gpu, 1):
            row = self._rows.setdefault((name, shapes), [0, 0])
            row[:] = row[0] + calls, row[1] + ns
        self._own_ns += time.perf_counter_ns() - started

    def _report(self) -> None:
        if os.getpid() != self._pid:
            return
        try:
            self._sum_up()
        except Exception as error:
            _note(unprofiled=f"the profiler failed, as it does beside a program's own: {error}")
            return
        elapsed = time.perf_counter_ns() - _started_ns - self._own_ns
        rows = [[*key, *row] for key, row in self._rows.items()]
        profile = {"status": "ok", "step_ns": elapsed, "operators": rows, **self._trace}
        _note(profile=profile, stream=_stream)


def _with_torch(torch: Any) -> None:
    if "calls" in _TOLD:
        _of_the_worker("calls").listen(_TOLD["calls"])
        return
    _note(torch=torch.__file__)
    if not hasattr(torch, "autograd"):
        return  # a file of that name, which the worker will object to
    if _TOLD["profile"]:
        _Profiler(torch)
        return
    _note_precision(torch)
    if _TOLD["jitter"]:
        _jitter(torch, _TOLD["jitter"])


class _AfterTorch:
    """Torch is imported when the program says, since it may set variables first."""

    _searching = False

    def find_spec(self, name: str, *_: Any) -> Any:
        if name != "torch" or self._searching:
            return None
        self._searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._searching = False

        def execute(module: Any) -> None:
            real(module)
            _with_torch(module)

        if spec and spec.origin:
            real, spec.loader.exec_module = spec.loader.exec_module, execute
        return spec


def _load_the_environments_own() -> None:
    sys.path[:] = [each for each in sys.path if each != _HERE]
    ours = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, ours)


if "calls" not in _TOLD:
    _note(started=True)
    _tell_ranks_apart()
    _listen()
sys.meta_path.insert(0, _AfterTorch())
_load_the_environments_own()
