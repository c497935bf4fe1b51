"""Keep Ctrl-C and SIGTERM out of the moments in which stopping would lose something."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uninterrupted(drop: bool = False) -> Iterator[None]:
    """A signal takes effect afterwards or, with `drop`, not at all: the run is ending anyway."""
    caught: list[int] = []
    before = {
        number: signal.signal(number, lambda seen, _frame: caught.append(seen))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if caught and not drop:
        signal.raise_signal(caught[0])
