"""The memory of a tree of real processes."""

import os
import subprocess
import sys
import time

import pytest

from torchrig.worker import process_tree

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux says")
MIB = 1 << 20
HOLDS = "import os, sys; held = bytearray(b'x') * (100 << 20)\n"
# The child stays in its parent's memory until the pipe that it opens has a writer.
STARTS_A_PROGRAM = """
opening = os.POSIX_SPAWN_OPEN, 0, sys.argv[1], os.O_RDONLY, 0
os.posix_spawn("/bin/true", ["true"], {}, file_actions=[opening])
"""
FORKS_AND_WRITES = """
if not os.fork():
    held[::4096] = bytes(len(held[::4096]))
    print(flush=True)
    open(sys.argv[1])
    os._exit(0)
"""
WATCHES = """
import subprocess, sys, time
from torchrig.worker.process_tree import ProgramWatch, descendants
with subprocess.Popen([sys.executable, "-c", *sys.argv[1:]]) as program:
    while not descendants(program.pid):
        time.sleep(0.01)
    (watch := ProgramWatch()).look()
    open(sys.argv[2], "w")
print(watch.peak(0))
"""


@pytest.fixture
def pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    return tmp_path / "pipe"


@pytest.mark.parametrize(("code", "added"), [(STARTS_A_PROGRAM, 0), (FORKS_AND_WRITES, 100)])
def test_a_child_adds_only_memory_of_its_own(pipe, code, added):
    command = [sys.executable, "-c", f"{HOLDS}{code}os.wait()", pipe]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as parent:
        while not process_tree.descendants(parent.pid):
            time.sleep(0.01)
        if added:
            parent.stdout.readline()
        try:
            found = process_tree.added_by_descendants(parent.pid)
        finally:
            pipe.open("w").close()
    assert found == pytest.approx(added * MIB, abs=10 * MIB)


def test_a_program_that_is_starting_another_is_counted_once(pipe):
    peak = subprocess.check_output([sys.executable, "-c", WATCHES, HOLDS + STARTS_A_PROGRAM, pipe])
    assert 100 * MIB < int(peak) < 130 * MIB
