"""The entry point. It imports nothing that takes time before it can handle Ctrl-C."""

import errno
import os
import sys

INTERRUPTED = 130
HOST_FAILED = 4  # Python's own 1 would read as a gate that tripped


def main() -> None:
    try:
        code = _run()
    except KeyboardInterrupt:
        code = INTERRUPTED
    except Exception as error:
        # Python wraps an interruption that comes while a class is being made.
        interrupted = isinstance(error.__cause__, KeyboardInterrupt)
        code = INTERRUPTED if interrupted else HOST_FAILED
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            os.write(2, b"Error: torchrig ran out of memory. Free some, or give it fewer cases.\n")
        elif not interrupted:
            sys.excepthook(type(error), error, error.__traceback__)
    sys.exit(code)


def _run() -> int:
    import signal

    # A shell's background job ignores SIGINT, and must go on doing so.
    ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    numbers = [signal.SIGTERM] if ignored else [signal.SIGTERM, signal.SIGINT]
    # There is nothing to save yet, and an import could swallow an exception.
    for number in numbers:
        signal.signal(number, lambda *_: os._exit(INTERRUPTED))
    from torchrig.cli.group import run

    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    return run()
