"""The forks that serve an interpreter's lanes."""

import subprocess
import sys

import pytest

DIVIDES = """
import signal, sys
from torchrig.worker import lanes
signal.signal(signal.SIGTERM, signal.SIG_IGN)
def serve(requests, replies):
    signal.alarm(60)  # so that a failure leaves nothing behind
    {}
try:
    lanes.divide([dict(cores=[], gpus=[])] * 2, sys.stdin.buffer, sys.stdout.buffer, serve)
except lanes.HostGone:
    sys.exit(7)
"""


@pytest.mark.parametrize("waiting", ["requests.read()", "while True: replies.write(bytes(9999))"])
def test_a_lane_that_misses_its_signal_still_ends_with_the_host(waiting):
    command = [sys.executable, "-c", DIVIDES.format(waiting)]
    assert subprocess.run(command, input=b"", capture_output=True, timeout=30).returncode == 7
