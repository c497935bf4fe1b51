"""A GPU for the tests: the stand-in, unless tests/on-gpu names a Python that has one already."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from gpu import stand_in


class Machine:
    """The stand-in, as one test's processes see it."""

    def __init__(self, state, monkeypatch):
        self.state, self._monkeypatch = state, monkeypatch

    def has(self, **settings):
        for name, value in settings.items():
            self._monkeypatch.setenv(f"STAND_IN_{name.upper()}", str(value))

    def contexts(self):
        """The GPU and slice of each that has been started."""
        return sorted(tuple(path.name.split("-")[1:3]) for path in self.state.glob("context-*"))


@pytest.fixture(scope="session")
def driver(cpu_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    stand_in.build(cpu_python, folder)
    return folder


@pytest.fixture
def machine(driver, tmp_path_factory, monkeypatch):
    state = tmp_path_factory.mktemp("state")
    for name, value in stand_in.variables(driver, state).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return Machine(state, monkeypatch)


@pytest.fixture
def python(request, tmp_path_factory, monkeypatch):
    """The spec of a Python whose torch has a GPU. It is lent the host's nvidia-ml-py."""
    lent = tmp_path_factory.mktemp("nvml")
    (lent / "pynvml.py").symlink_to(find_spec("pynvml").origin)
    monkeypatch.setenv("PYTHONPATH", str(lent), prepend=os.pathsep)
    if named := os.environ.get("GPU_PYTHON"):
        return f"python:{Path(named)}"
    request.getfixturevalue("machine")
    return f"python:{request.getfixturevalue('cpu_python')}"


@pytest.fixture
def cuda(python, here):
    return f"{python},target=cuda"
