"""Local packages, indexes, users' environment files and the cache, through real uv.

What is tested here is how packages reach an environment, so the `torch` of these is an empty
wheel that a test builds. Real releases are locked and run in the other tests.
"""

import base64
import subprocess
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from rig import by_id, start, torchrig, wait_until, wheel

pytestmark = pytest.mark.installs

VENV = ("--runtime", "venv")
PASSWORD = "hunter2"


@pytest.fixture
def cache(here, monkeypatch):
    monkeypatch.setenv("TORCHRIG_CACHE_DIR", str(here / "my cache"))
    return here / "my cache"


def built(*arguments):
    found = torchrig("build", *arguments, *VENV, "--format", "json").json
    return Path(found["environments"][0]["location"])


def value(python, module, name="__version__"):
    code = f"import {module}; print({module}.{name})"
    return subprocess.check_output([python, "-c", code], text=True).strip()


class Guarded(SimpleHTTPRequestHandler):
    def send_head(self):
        if (
            self.headers["Authorization"]
            == "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
        ):
            return super().send_head()
        return self.send_error(401)

    def log_message(self, *_):
        pass


@pytest.fixture
def index(here):
    wheel(here / "index" / "torch", "torch", "2.14.1+mine")
    wheel(here / "index" / "torchvision", "torchvision", "0.29.1")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(Guarded, directory=here / "index")
    ) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_index_supplies_packages_and_its_password_is_kept_nowhere(cache, index):
    spec = f"2.14.1,index=http://me:{PASSWORD}@{index}/"
    assert value(built("-e", spec), "torch") == "2.14.1+mine"
    files = [
        path.read_bytes() for path in cache.rglob("*") if path.is_file() and not path.is_symlink()
    ]
    assert not any(PASSWORD.encode() in data for data in files)
    assert index not in next(cache.glob("locks/*.txt")).read_text()
    refused = torchrig("build", "-e", f"{spec},with=torch>3", *VENV, code=2)
    assert "No solution" in refused.err
    assert PASSWORD not in refused.err


def test_a_rebuilt_wheel_of_the_same_version_is_a_new_environment(cache, here):
    pythons = [
        built("-e", f"wheel:{wheel(here / 'my build', 'torch', '2.14.1', f'N = {n}')}")
        for n in (1, 2)
    ]
    assert [value(python, "torch", "N") for python in pythons] == ["1", "2"]
    for lock in cache.glob("locks/*.txt"):
        assert "torch @ ${TORCHRIG_WHEELS}/" in lock.read_text()
        assert "file:" not in lock.read_text()


def test_a_torch_that_does_not_import_leaves_no_environment(cache, here):
    broken = wheel(here, "torch", "2.14.1", "raise OSError('libfoo.so is missing')")
    assert "libfoo.so is missing" in torchrig("build", "-e", f"wheel:{broken}", *VENV, code=3).err
    assert not list(cache.glob("venvs/*"))


def test_a_users_file_gets_a_lock_that_must_stay_true_to_it(cache, here):
    path, lock = here / "environments.yaml", here / "locks" / "mine.txt"
    flags = ("-e", "mine", "--environments", path, *VENV)
    env = {"UV_DEFAULT_INDEX": str(here / "index")}
    for version in ("2.14.1", "2.15.0"):
        wheel(here / "index" / "torch", "torch", version)
    links = "".join(f'<a href="{each.name}">x</a>' for each in (here / "index" / "torch").iterdir())
    (here / "index" / "torch" / "index.html").write_text(links)
    path.write_text("environments: {mine: {requirements: [torch==2.14.1]}}")
    torchrig("build", *flags, env=env)
    assert "\ntorch==2.14.1 " in lock.read_text()
    path.write_text("environments: {mine: {requirements: [torch==2.15.0]}}")
    assert "Renew it with `torchrig lock`" in torchrig("build", *flags, env=env, code=2).err
    assert torchrig("lock", *flags, env=env).out == f"mine: {lock}\n"
    head, _, digest = lock.read_text().partition("sha256:")
    lock.write_text(f"{head}sha256:{'0' * 64}{digest[64:]}")
    assert "not the one that was locked" in torchrig("build", *flags, env=env, code=3).err
    assert len(list(cache.glob("venvs/*"))) == 1


def test_offline_uses_the_cache_and_clean_removes_only_what_is_ours(cache, here):
    specs = [f"wheel:{wheel(here, 'torch', version)}" for version in ("2.14.1", "2.15.0")]
    first, second = (built("-e", spec) for spec in specs)
    (cache / "venvs" / "users-own").mkdir()
    assert built("-e", specs[0], "--offline") == first
    empty = {"UV_CACHE_DIR": str(here / "empty")}
    assert "without --offline" in torchrig("build", "--offline", *VENV, env=empty, code=3).err
    assert torchrig("clean", "--dry-run", *VENV).out.count("Would remove") == 2
    torchrig("clean", "-e", specs[0], *VENV)
    assert (first.exists(), second.exists()) == (False, True)
    torchrig("clean", *VENV)
    assert [path.name for path in cache.glob("venvs/*")] == ["users-own"]


@pytest.mark.torch
def test_a_local_package_is_measured_and_pinned_by_its_hash(here, cpu_python):
    (here / "my package").mkdir()
    (here / "my package" / "mine.py").write_text("def double(x):\n    return 2 * x\n")
    (here / "my package" / "pyproject.toml").write_text(
        '[project]\nname = "mine"\nversion = "1.0"\n'
    )
    arguments = ("-e", "cpu", "-e", "cpu,label=mine,with=./my package", *VENV)
    stmt = "mine.double(torch.ones(3))"
    try:
        done = torchrig(
            "timeit", "-s", "import mine", stmt, *arguments, "--rounds", 1, "--out", "out"
        )
        assert "Building" not in torchrig("build", *arguments).err
    finally:
        torchrig("clean", *arguments[2:])
    result = torchrig("report", "out", "--format", "json").json
    assert [each["status"] for each in by_id(result)[stmt]["measurements"]] == ["failed", "ok"]
    (artifact,) = result["environments"][1]["artifacts"]
    assert f"--hash=sha256:{artifact['sha256']}" in result["environments"][1]["lock"]
    assert "1.0" in done.out.partition("what differs")[2].partition("mine  ")[2]


@pytest.mark.torch
def test_another_torch_on_the_path_is_refused(here, cpu_python):
    with zipfile.ZipFile(wheel(here, "torch", "2.1.0")) as archive:
        archive.extract("torch-2.1.0.dist-info/METADATA", here / "shadow")
    done = torchrig("timeit", "0", *VENV, env={"PYTHONPATH": str(here / "shadow")}, code=3)
    assert "check PYTHONPATH" in done.err


def test_a_failed_download_has_its_remedy_and_leaves_no_environment(cache, index, here):
    spec = f"2.14.1,index=http://me:{PASSWORD}@{index}/"
    torchrig("lock", "-e", spec, *VENV)
    next((here / "index" / "torch").iterdir()).write_bytes(b"cut short")
    done = torchrig("build", "-e", spec, *VENV, env={"UV_CACHE_DIR": str(here / "uv")}, code=3)
    assert "Check the network" in done.err
    assert not list(cache.glob("venvs/*"))


def test_two_builds_at_once_make_one_whole_environment(cache, here):
    slow = wheel(here, "torch", "2.14.1", "import time; time.sleep(2)")
    arguments = ("build", "-e", f"wheel:{slow}", *VENV)
    with start(*arguments) as first, start(*arguments) as second:
        (out, err), (other_out, other_err) = first.communicate(), second.communicate()
    assert (out, (err + other_err).count("Building a venv")) == (other_out, 1)
    assert value(out.partition(": ")[2].strip(), "torch") == "2.14.1"


def test_what_a_killed_build_left_is_never_used(cache, here):
    began = here / "began"
    code = f"import os, time\nif not os.path.exists({str(began)!r}):\n"
    code += f"    open({str(began)!r}, 'w'); time.sleep(2)"
    arguments = ("build", "-e", f"wheel:{wheel(here, 'torch', '2.14.1', code)}", *VENV)
    with start(*arguments):
        wait_until(began.exists)
    assert list(cache.glob("venvs/*"))
    assert "Building a venv" in torchrig(*arguments).err
