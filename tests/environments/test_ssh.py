"""An engine at an ssh:// address, behind a server of the test's own."""

import os
import re
import socket
import socketserver
import threading
from contextlib import closing, suppress

import paramiko
import pytest

from rig import quick_output, torchrig
from torchrig.environments.runtimes.docker.engine import connect

KEY = paramiko.ECDSAKey.generate()  # the server's and the user's


class Rules(paramiko.ServerInterface):
    def __init__(self, server):
        self._server = server

    def get_allowed_auths(self, _user):
        return "publickey"

    def check_auth_publickey(self, _user, _key):
        refuses = self._server.fault == "refuses the user"
        return paramiko.AUTH_FAILED if refuses else paramiko.AUTH_SUCCESSFUL

    def check_channel_request(self, *_):
        return paramiko.OPEN_SUCCEEDED

    def check_channel_exec_request(self, channel, _command):
        if self._server.fault is None:
            far = socket.socket(socket.AF_UNIX)
            far.connect(self._server.engine)
            for ends in ((channel, far), (far, channel)):
                threading.Thread(target=copy, args=ends, daemon=True).start()
        elif self._server.fault == "has no docker":
            channel.shutdown_write()
        return self._server.fault != "runs no command"


def copy(source, sink):
    with suppress(OSError, EOFError), closing(sink):
        while data := source.recv(1 << 16):
            sink.sendall(data)


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    fault = None

    def finish_request(self, request, _address):
        if self.fault != "hangs up":
            with suppress(paramiko.SSHException, EOFError), paramiko.Transport(request) as link:
                link.add_server_key(KEY)
                link.start_server(server=Rules(self))
                link.join()


@pytest.fixture
def server(here, monkeypatch):
    with Server(("127.0.0.1", 0), socketserver.BaseRequestHandler) as it:
        threading.Thread(target=it.serve_forever, args=(0.01,)).start()
        port, it.engine = it.server_address[1], os.environ["DOCKER_HOST"].removeprefix("unix://")
        (here / ".ssh").mkdir()
        KEY.write_private_key_file(here / ".ssh/id_ecdsa")
        known = f"[127.0.0.1]:{port} {KEY.get_name()} {KEY.get_base64()}\n"
        (here / ".ssh/known_hosts").write_text(known)
        monkeypatch.setenv("HOME", str(here))
        monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
        monkeypatch.setenv("DOCKER_HOST", f"ssh://me@127.0.0.1:{port}")
        yield it
        it.shutdown()


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("is not known", "not found in known_hosts"),
        ("refuses the user", "Authentication failed"),
        ("hangs up", "SSH protocol banner|Connection reset"),
        ("runs no command", "closed|No existing session"),
        ("has no docker", "closed"),
    ],
)
def test_a_failure_of_ssh_is_a_message_and_exit_3(server, here, fault, said):
    server.fault = fault
    if fault == "is not known":
        (here / ".ssh/known_hosts").unlink()
    err = torchrig("timeit", "0", code=3).err
    assert "No Docker engine answers" in err
    assert re.search(said, err)
    assert f"at ssh://127.0.0.1:{server.server_address[1]}" in err
    assert "Traceback" not in err


@pytest.mark.docker
def test_a_container_is_reached_through_it(engine, server):
    with closing(connect()) as client:
        assert quick_output(client, "echo", "there") == b"there\n"
