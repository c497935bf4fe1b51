"""Real environments, built once in torchrig's own cache and shared by every test."""

import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import rig
from made_projects import Index, write
from rig import ROOT, find_python, lacking, torchrig

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# No test may fetch an interpreter, or reach an engine that it wasn't pointed at.
os.environ["UV_PYTHON_DOWNLOADS"] = "never"
os.environ.setdefault("DOCKER_HOST", "unix:///nonexistent/docker.sock")

# A test with none of these markers is `fast`.
NEEDS = ("apptainer", "browser", "cuda", "docker", "installs", "podman", "slow", "slurm", "torch")
BUILT = {"cpu_python", "engine", "runtime"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs all the tests of a file, and one all those that use the engine."""
    for item in items:
        group = "docker" if item.get_closest_marker("docker") else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
        if not any(map(item.get_closest_marker, NEEDS)):
            assert not BUILT & {*item.fixturenames}, f"{item.nodeid} must be marked torch or docker"
            item.add_marker(pytest.mark.fast)


@pytest.fixture(autouse=True)
def fast_tests_call_the_command_in_process(request, monkeypatch):
    if request.node.get_closest_marker("fast"):
        monkeypatch.setattr(rig, "in_process", True)


@pytest.fixture(scope="session")
def cpu_python():
    return Path(torchrig("build", "--runtime", "venv").out.partition(": ")[2].strip())


@pytest.fixture(scope="session")
def python38():
    return find_python("3.8")


@pytest.fixture(scope="session")
def engine():
    from torchrig.environments.runtimes.docker.engine import connect
    from torchrig.errors import BuildError

    if "TORCHRIG_BASE_IMAGE" not in os.environ:
        lacking("no Docker engine for tests: run `.ci/with-docker make test`")
    try:
        return connect()
    except BuildError as error:
        return lacking(f"{error}: run `.ci/with-docker make test`")


@pytest.fixture(scope="session")
def image(engine):
    return torchrig("build", "--runtime", "docker").out.partition(": ")[2].strip()


@pytest.fixture(params=["venv", pytest.param("docker", marks=pytest.mark.docker)])
def runtime(request):
    """The flag of each runtime, with `cpu` built in it."""
    request.getfixturevalue("image" if request.param == "docker" else "cpu_python")
    return "--runtime", request.param


@pytest.fixture(scope="session")
def base_archive():
    """The root folder of the engine's base image."""
    if "TORCHRIG_TEST_ENGINE" not in os.environ:
        lacking("no base image for tests: run `.ci/with-docker make test`")
    return Path(os.environ["TORCHRIG_TEST_ENGINE"], "base.tar")


@pytest.fixture(scope="module")
def slurm(cpu_python):
    if os.geteuid() or not shutil.which("slurmctld"):
        lacking("Slurm's tests need root, and the packages that .ci/with-slurm names")
    command = [ROOT / ".ci/with-slurm", "sh", "-c", "echo $$ $SLURM_CONF; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:
        pid, conf = it.stdout.readline().split()
        inside = ("nsenter", f"--net=/proc/{pid}/ns/net", "env", f"SLURM_CONF={conf}")
        yield SimpleNamespace(
            inside=inside, call=lambda *words: subprocess.check_output([*inside, *words], text=True)
        )


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def own_index(tmp_path, monkeypatch):
    """An empty index in place of the usual one, empty caches, and a folder `my work` to be in."""
    made = Index(tmp_path / "index")
    monkeypatch.setenv("UV_DEFAULT_INDEX", made.address)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("TORCHRIG_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(rig, "in_process", True)
    monkeypatch.chdir(write(tmp_path / "my work", {"README": ""}))
    return made
