"""Time a case's imports, and tell its own from those that torch makes on first use."""

from __future__ import annotations

import builtins
import resource
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from time import perf_counter_ns
from typing import Any, Callable, ContextManager

from torchrig.protocol import PRELOADABLE
from torchrig.worker import machine

_TORCHS = ("torch", "torchvision")
_COLD_BLOCKS = 2048  # of 512 bytes, read from the disk or written as bytecode

torch_ns: int | None = None  # what importing torch took in this interpreter


def load_torch() -> bool:
    """Time it, less any wait for a core. Returns whether it had to use the disk."""
    global torch_ns
    blocks, started = _disk_blocks(), perf_counter_ns() - machine.waited_ns()
    import_module("torch")
    torch_ns = perf_counter_ns() - machine.waited_ns() - started
    return _disk_blocks() - blocks > _COLD_BLOCKS


def _disk_blocks() -> int:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_inblock + usage.ru_oublock


class ImportTimer:
    """Sees every `import` statement of this thread while it is `watching`.

    Torch's modules are kept out of `own_ns`, since the parent may have loaded them for another
    case. They load inside `around_torchs`, and `slow` names the preloadable ones that were wanted.
    """

    def __init__(self, around_torchs: Callable[[], ContextManager[None]]) -> None:
        self.own_ns = 0
        self.slow: set[str] = set()
        self._around_torchs, self._real = around_torchs, builtins.__import__
        self._thread: int | None = None
        self._in_own = self._in_torchs = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        ours = builtins.__import__ = self._import
        self._thread = threading.get_ident()
        try:
            yield
        finally:
            self._thread = None
            if builtins.__import__ is ours:  # the case may have put its own on top
                builtins.__import__ = self._real

    @contextmanager
    def own(self) -> Iterator[None]:
        nested, self._in_own, started = self._in_own, True, perf_counter_ns()
        try:
            yield
        finally:
            self._in_own = nested
            self.own_ns += 0 if nested else perf_counter_ns() - started

    @contextmanager
    def _torchs(self) -> Iterator[None]:
        self._in_torchs, started = True, perf_counter_ns()
        try:
            with self._around_torchs():
                yield
        finally:
            self._in_torchs = False
            self.own_ns -= perf_counter_ns() - started if self._in_own else 0

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        arguments = name, globals, locals, fromlist, level
        if self._thread != threading.get_ident():
            return self._real(*arguments)
        if not level and name.startswith(PRELOADABLE):
            self.slow.update(filter(name.startswith, PRELOADABLE))
        importer = str((globals or {}).get("__name__", ""))
        is_torchs = importer.partition(".")[0] in _TORCHS or name.partition(".")[0] in _TORCHS
        if self._in_torchs or (is_torchs and not level and name in sys.modules):
            return self._real(*arguments)
        with self._torchs() if is_torchs else self.own():
            return self._real(*arguments)

    # Under importlib's file name, torch.compile leaves this frame alone and warnings look past it.
    _import.__code__ = _import.__code__.replace(co_filename="<frozen importlib._bootstrap>")
