"""Installed as users install it, in a fresh venv outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from rig import ROOT, find_python, lacking
from torchrig import __version__

pytestmark = pytest.mark.installs

NOBODY = 65534


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder():
    """Not pytest's own, which other users can't enter."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture(scope="module")
def sources(folder):
    copy = folder / "checkout"
    for name in ("suite", "docker", "schemas"):
        shutil.copytree(ROOT / name, copy / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    for words in (["init"], ["add", "."], ["commit", "-m", "copy"]):
        call("git", "-c", "user.name=test", "-c", "user.email=test@invalid", *words, cwd=copy)
    call(find_uv_bin(), "build", "--python", sys.executable, "--out-dir", folder, cwd=copy)
    return {"wheel": next(folder.glob("*.whl")), "git": f"git+{copy.as_uri()}"}


@pytest.fixture(scope="module")
def installed(folder, sources):
    def install(source, python):
        venv = folder / f"{source}-{Path(python).name}"
        if not venv.exists():
            call(find_uv_bin(), "venv", "--python", python, venv, cwd=folder)
            call(find_uv_bin(), "pip", "install", "--python", venv, sources[source], cwd=folder)
        return venv / "bin/torchrig"

    return install


def run_quick(command, runtime, **options):
    flags = ("--rounds", 1, "--format", "json")
    result = json.loads(call(command, "run", "quick", *runtime, *flags, **options))
    assert {m["status"] for case in result["cases"] for m in case["measurements"]} == {"ok"}
    assert result["environments"][0]["runtime"] == runtime[1]


@pytest.mark.torch
def test_from_a_git_url_on_python_3_13(installed, runtime, here):
    run_quick(installed("git", find_python("3.13")), runtime)


@pytest.mark.torch
def test_from_a_wheel_on_the_systems_python_as_an_ordinary_user(installed, runtime, folder):
    if os.geteuid():
        lacking("changing to another user needs root")
    home = Path(tempfile.mkdtemp(dir=folder))
    os.chown(home, NOBODY, NOBODY)
    socket = os.environ["DOCKER_HOST"].removeprefix("unix://")
    groups = [os.stat(socket).st_gid] if "docker" in runtime else []
    env = {**os.environ, "HOME": str(home), "PATH": os.defpath}
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": groups}
    run_quick(installed("wheel", "/usr/bin/python3"), runtime, cwd=home, env=env, **user)
    shutil.rmtree(home)


def test_from_a_wheel_on_python_3_12(installed, here):
    command = installed("wheel", find_python("3.12"))
    assert __version__ in call(command, "--version")
    call(command, "report", ROOT / "results/reference", "-o", "report.html")
    assert "Largest changes" in (here / "report.html").read_text()
    assert "resnet18" in call(command, "run", "--dry-run")


def test_bash_completes_commands_flags_and_choices(installed):
    path = f"{installed('wheel', find_python('3.12')).parent}:{os.defpath}"
    script = """
    eval "$(_TORCHRIG_COMPLETE=bash_source torchrig)"
    COMP_WORDS=(torchrig "$@") COMP_CWORD=$#
    _torchrig_completion torchrig && echo "${COMPREPLY[@]}"
    """

    def completed(*words):
        return call("bash", "-c", script, "bash", *words, env={"PATH": path}).split()

    assert completed("rep") == ["report", "reproduce"]
    assert completed("run", "--fail") == ["--fail-on"]
    assert completed("run", "--runtime", "d") == ["docker"]
