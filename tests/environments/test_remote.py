"""An engine that is reached over TCP with mutual TLS, through a link that a test can cut."""

import os
import socket
import socketserver
import subprocess
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest
import requests.certs

from rig import containers, journalled, quick_output, saved_result, start, torchrig, wait_until
from torchrig.environments.runtimes.docker.engine import connect

pytestmark = [pytest.mark.docker, pytest.mark.torch]


class Link(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.ends, self.up = [], True

    def finish_request(self, request, _address):
        if self.up:
            with socket.create_connection(("127.0.0.1", os.environ["TORCHRIG_TEST_PORT"])) as far:
                self.ends += [request, far]
                threading.Thread(target=self.copy, args=(far, request), daemon=True).start()
                self.copy(request, far)

    def copy(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self):
        self.up = False
        for end in self.ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def link(image):
    with Link() as server:
        threading.Thread(target=server.serve_forever).start()
        server.tls = Path(os.environ["TORCHRIG_TEST_ENGINE"], "tls")
        server.address = f"tcp://127.0.0.1:{server.server_address[1]}"
        yield server
        server.shutdown()


def test_files_are_copied_and_a_dropped_connection_leaves_a_run_to_resume(engine, link, here):
    (here / "my data").mkdir()
    (here / "my data/n.txt").write_text("7")
    setup = "import os; assert open('my data/n.txt').read() == '7' and not os.access('my data', 2)"
    setup += "; import time; time.sleep(1)"  # so that the link is cut before the run has ended
    arguments = ("timeit", "-s", setup, "0", "--files", "my data", "--rounds", 4, "--out", "out")
    remote = {"DOCKER_HOST": link.address, "DOCKER_TLS_VERIFY": "1", "DOCKER_CERT_PATH": link.tls}
    remote["REQUESTS_CA_BUNDLE"] = requests.certs.where()  # as on many a company's laptop
    with start(*arguments, env=remote) as host:
        wait_until(lambda: journalled(here / "out"))
        assert [each["Type"] for each in containers(engine)[0]["Mounts"]] == ["volume"]
        link.cut()
        _, err = host.communicate(timeout=120)
    assert (host.returncode, "--resume" in err) == (3, True), err
    wait_until(lambda: not containers(engine) and not engine.volumes.list(), 30)
    assert (
        "--runtime venv measures here" in torchrig(*arguments, "--resume", env=remote, code=3).err
    )

    link.up = True
    torchrig(*arguments, "--resume", env=remote)
    (measurement,) = saved_result(here / "out")["cases"][0]["measurements"]
    assert (measurement["status"], len(measurement["rounds"])) == ("ok", 4)
    assert (containers(engine), engine.volumes.list()) == ([], [])


def test_the_current_context_is_used(link, image, here, monkeypatch):
    monkeypatch.delenv("DOCKER_HOST")
    monkeypatch.setenv("DOCKER_CONFIG", str(here))
    files = ",".join(f"{name}={link.tls}/{name}.pem" for name in ("ca", "cert", "key"))
    for words in (["create", "far", "--docker", f"host={link.address},{files}"], ["use", "far"]):
        subprocess.run(["docker", "context", *words], check=True, capture_output=True)
    assert torchrig("build").out == f"cpu: {image}\n"
    assert link.ends


def test_what_a_command_prints_at_once_is_not_lost(link, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", link.address)
    monkeypatch.setenv("DOCKER_TLS_VERIFY", "1")
    monkeypatch.setenv("DOCKER_CERT_PATH", str(link.tls))
    with closing(connect()) as client:
        assert quick_output(client, "echo", "there") == b"there\n"
