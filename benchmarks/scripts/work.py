"""A program of some tenths of a second. It does so many percent more where EXTRA_WORK=1."""

import os
import sys

kind, percent = sys.argv[1], float(sys.argv[2]) * int(os.environ["EXTRA_WORK"])
if kind == "forks":
    os.fork()
memory = bytearray(16 << 20 if kind == "memory" else 0)
for _ in range(round(200 * (1 + percent / 100))):
    memory.count(1, 0, 4 << 20) if memory else sum(range(80_000))
if kind == "forks":
    try:  # noqa: SIM105  (an import would add to the part that does not grow)
        os.wait()
    except ChildProcessError:
        pass
