"""The releases that a bisection searches, from an index of the test's own."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rig import torchrig
from torchrig.environments.context import BuildContext
from torchrig.errors import BuildError
from torchrig.investigate.search_range import search_range

pytestmark = pytest.mark.installs

PASSWORD = "hunter2"
YANKED = "2.16.4"
VERSIONS = [
    *("2.15.0", "2.16.0", "2.16.1", "2.16.1+cpu", "2.16.2+cpu", "2.16.3", YANKED, "2.16.10"),
    *("2.17.0.dev20270101", "2.17.0rc1", "2.17.0", "3.0.0"),
]


class Index(BaseHTTPRequestHandler):
    """It has a page and no files, so listing must download none."""

    def do_GET(self):
        token = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] != f"Basic {token}":
            return self.send_error(401)
        if self.server.broken or self.path != "/torch/":
            return self.send_error(self.server.broken or 404)
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        for version in self.server.versions:
            name = f"torch-{version}-cp311-cp311-manylinux_2_28_x86_64.whl"
            yanked = 'data-yanked="broken"' * (version == YANKED)
            self.wfile.write(f'<a href="/{name}" {yanked}>{name}</a>'.encode())
        return None

    def log_message(self, *_):
        pass


@pytest.fixture
def index(here, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
        server.broken, server.versions = None, VERSIONS
        server.address = f"http://me:{PASSWORD}@127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("UV_DEFAULT_INDEX", server.address)
        monkeypatch.setenv("UV_CACHE_DIR", str(here / "uv"))
        monkeypatch.setenv("UV_HTTP_RETRIES", "0")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def between(here):
    def labels(good, bad, offline=False):
        context = BuildContext(here / "cache", offline=offline)
        return [spec.label for spec in search_range(good, bad, (), (), {}, context)][1:-1]

    return labels


@pytest.mark.parametrize(
    ("good", "bad", "expected"),
    [
        ("2.16.0", "2.16.3", ["2.16.1", "2.16.2"]),
        ("2.16.3", "2.16.0", ["2.16.2", "2.16.1"]),
        ("2.16.0", "2.16.1", []),
        ("2.16.1", "2.16.2+cpu", []),
        ("2.16.2", YANKED, ["2.16.3"]),
        ("2.16.3", "3.0.0", ["2.16.10", "2.17.0"]),
        ("2.16.3", "2.17.0rc1", ["2.16.10", "2.17.0.dev20270101"]),
        ("2.17.0.dev20270101", "2.17.0", ["2.17.0rc1"]),
        ("2.14.0", "2.16.1", ["2.14.1", "2.15.0", "2.16.0"]),
    ],
)
def test_the_index_gives_the_releases_that_the_table_lacks(index, between, good, bad, expected):
    assert between(good, bad) == expected


def test_the_index_may_be_named_by_the_key_or_by_uvs_own_file(index, between, here, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{index.address}empty/")
    ends = ("--good", f"2.16.0,index={index.address}", "--bad", "2.16.3")
    done = torchrig("bisect", "0", *ends, "--dry-run", "--cache-dir", here / "cache")
    assert "2.16.0, 2.16.1, 2.16.2, 2.16.3" in done.out
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    (here / "uv.toml").write_text(f'[[index]]\nurl = "{index.address}"\ndefault = true\n')
    monkeypatch.setenv("UV_CONFIG_FILE", str(here / "uv.toml"))
    assert between("2.16.0", "2.16.3") == ["2.16.1", "2.16.2"]


def test_the_bad_end_may_come_from_another_index(index, between):
    assert between("2.16.3", f"2.18.0,index={index.address}other/") == ["2.16.10", "2.17.0"]


@pytest.mark.parametrize("status", [401, 403, 404, 500])
def test_an_index_that_does_not_answer_is_never_an_empty_range(index, between, status):
    index.broken = status
    with pytest.raises(BuildError, match="name each one with -e") as caught:
        between("2.16.0", "2.16.3")
    assert PASSWORD not in str(caught.value)
    assert between("2.13.0", "2.14.1") == ["2.14.0"]


def test_offline_uses_only_a_cached_list_that_reaches_the_newer_end(index, between):
    with pytest.raises(BuildError, match="without --offline"):
        between("2.16.0", "2.16.3", offline=True)
    index.versions = VERSIONS[:5]
    assert between("2.16.0", "2.16.2") == between("2.16.0", "2.16.2", offline=True) == ["2.16.1"]
    with pytest.raises(BuildError, match="without --offline"):
        between("2.16.0", "2.16.10", offline=True)
