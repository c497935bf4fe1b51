"""With ARM=new, each case has the cost that its name says, and each `twin` has none."""

import functools
import gc
import itertools
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import torch

import torchrig

NEW = os.environ.get("ARM") == "new"
KEPT = []
case = torchrig.workload()


def busy(milliseconds):
    end = time.thread_time() + milliseconds / 1e3
    while time.thread_time() < end:
        pass
    return 0


def forked(work):
    """A step that makes a round trip to a fork, which has done `work`."""
    (asked, ask), (answered, answer) = os.pipe(), os.pipe()
    if not os.fork():
        KEPT.append(work())
        while os.read(asked, 1):
            os.write(answer, b"!")
        os._exit(0)
    return lambda: os.write(ask, b"?") and os.read(answered, 1)


@case
def stalls():
    calls = itertools.count(1)
    return lambda: time.sleep(0.06) if NEW and not next(calls) % 50 else busy(0.1) or None


@case
def collects():
    calls = itertools.count(1)
    return lambda: (NEW and not next(calls) % 40 and gc.collect(), busy(0.1))[1]


@case
def moves_work_to_a_thread():
    pool = ThreadPoolExecutor(1)
    return lambda: (pool.submit(busy, 0.6) if NEW else busy(0.2), 0)[1]


@case
def pauses_once_and_moves_work_to_a_thread():
    step, calls = moves_work_to_a_thread(), itertools.count()
    return lambda: (next(calls) == 4 and time.sleep(0.4), step())[1]  # as the threads are watched


@case
def moves_operators_to_a_thread():
    pool, x = ThreadPoolExecutor(1), torch.rand(200, 200)
    return lambda: (pool.submit(lambda: [x @ x for _ in range(4)] and 0) if NEW else x @ x, 0)[1]


@case
def piles_up_blocking_work():
    pool = ThreadPoolExecutor(1)
    return lambda: (pool.submit(time.sleep, 0.003) if NEW else time.sleep(0.001), 0)[1]


@case
def twin_overlaps_blocking_work():
    pool = ThreadPoolExecutor(1)

    def step():
        pool.submit(time.sleep, 0.001) if NEW else time.sleep(0.001)
        time.sleep(0.008)  # as an operator does, and unlike `busy`, this lets go of the GIL

    return step


@case
def leaks_tensors():
    return lambda: KEPT.append(torch.ones(300)) if NEW else torch.ones(300).tolist().clear()


@case
def leaks_small_objects():
    def step():
        made = [float(n) + 0.5 for n in range(50)]
        KEPT.extend(made * NEW)

    return step


@case
def peaks_while_loading():
    torch.ones(30_000_000 if NEW else 1)
    return lambda: busy(0.02)


@case
def holds_memory_in_a_fork():
    return forked(lambda: b"x" * (100_000_000 if NEW else 1))


@case
def holds_memory_in_a_program():
    code = f"import sys; kept = b'x' * {100_000_000 * NEW}; print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    KEPT.append(subprocess.Popen([sys.executable, "-S", "-c", code], **pipes))
    KEPT[-1].stdout.readline()
    return lambda: busy(0.02)


@case
def starts_slowly():
    calls = itertools.count()
    return lambda: time.sleep(0.3 * NEW) if not next(calls) else busy(0.02) or None


@case
def is_slow_in_its_second_call():
    calls = itertools.count()
    return lambda: time.sleep(0.3 * NEW) if next(calls) == 1 else busy(0.02) or None


@case
def twin_polls_by_the_clock():
    def poll():
        while True:
            time.sleep(0.008 + busy(2))

    threading.Thread(target=poll, daemon=True).start()
    return lambda: busy(0.1)


@case
def twin_fills_a_cache():
    calls, cached = itertools.count(), functools.lru_cache(None)(lambda _: torch.ones(2000))
    return lambda: (cached(next(calls) % 600 * NEW), busy(0.1))[1]


@case
def twin_makes_garbage():
    def step():
        cycle = [torch.ones(1000)]
        cycle.append(cycle if NEW else None)
        return busy(0.1)

    return step


@case
def twin_shares_pages_with_forks():
    KEPT.append(b"x" * 150_000_000)
    steps = [forked(int) for _ in range(3 if NEW else 1)]
    return steps[0]
