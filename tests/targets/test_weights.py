"""Fetching weights, from a server of the test's own."""

import hashlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest

from torchrig.environments.context import BuildContext
from torchrig.environments.weights import fetch_weights
from torchrig.errors import BuildError

GOOD = f"net-{hashlib.sha256(b'weights').hexdigest()[:8]}.pth"


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in (GOOD, "net-00000000.pth"):
        (tmp_path / name).write_bytes(b"weights")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as site:
        Thread(target=site.serve_forever, args=(0.01,)).start()
        address = f"http://127.0.0.1:{site.server_port}"
        yield lambda name: fetch_weights(f"{address}/{name}", BuildContext(tmp_path / "cache"))
        site.shutdown()


def test_weights_are_fetched_once_into_torchs_own_cache(fetch, tmp_path):
    assert fetch(GOOD) == tmp_path / "home/hub/checkpoints" / GOOD
    (tmp_path / GOOD).unlink()
    assert fetch(GOOD).read_bytes() == b"weights"


@pytest.mark.parametrize(
    ("name", "message"),
    [("net-00000000.pth", "another hash"), ("absent.pth", "404"), ("", "not a file of weights")],
)
def test_a_failed_fetch_keeps_nothing_and_names_the_way_out(fetch, tmp_path, name, message):
    with pytest.raises(BuildError, match=f"(?s){message}.*--random-weights"):
        fetch(name)
    assert list(tmp_path.glob("home/hub/checkpoints/*")) == []
