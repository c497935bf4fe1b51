"""A later run removes a killed host's temporary folder, and no other."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from rig import journalled, start, torchrig, wait_until
from torchrig.environments import temporary
from torchrig.environments.temporary import remove_abandoned, temporary_folder

KILLED = """
import os
from torchrig.environments.temporary import temporary_folder
with temporary_folder() as path:
    (path / "file").touch()
    print(path, flush=True)
    os.kill(os.getpid(), 9)
"""


@pytest.fixture
def parent(here, monkeypatch):
    (here / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(here / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return here / "tmp"


@pytest.fixture
def abandoned(parent):
    done = subprocess.run([sys.executable, "-c", KILLED], capture_output=True, text=True)
    path = Path(done.stdout.strip())
    assert (path / "file").exists()
    return path


def test_only_the_abandoned_folder_goes(parent, abandoned):
    users = parent / "torchrig-results"
    users.mkdir()
    (users / "file").touch()
    link = abandoned.with_name(f"{abandoned.name}-link")
    link.symlink_to(users)
    with temporary_folder() as live:
        remove_abandoned()
        assert set(parent.iterdir()) == {live, users, link}
    assert set(parent.iterdir()) == {users, link}
    assert (users / "file").exists()


@pytest.mark.parametrize("other", [(temporary, "_boot"), (os, "geteuid")], ids=["machine", "user"])
def test_another_machine_or_user_leaves_it(abandoned, monkeypatch, other):
    monkeypatch.setattr(*other, lambda: 12345)
    remove_abandoned()
    assert (abandoned / "file").exists()


def test_a_folder_that_is_removed_before_it_is_locked_is_made_again(parent, monkeypatch):
    make, made = tempfile.mkdtemp, []

    def interrupted(**arguments):
        made.append(make(**arguments))
        if len(made) == 1:
            remove_abandoned()
        return made[-1]

    monkeypatch.setattr(tempfile, "mkdtemp", interrupted)
    with temporary_folder() as path:
        assert list(parent.iterdir()) == [path] == [Path(made[1])]


@pytest.mark.torch
def test_a_killed_runs_folder_lasts_until_the_next_run(here, parent, cpu_python):
    environment = ("-e", f"python:{cpu_python}")
    with start("timeit", "0", *environment, "--rounds", 500, "--out", "out"):
        wait_until(lambda: journalled(here / "out"))
        (folder,) = (each for each in parent.glob("torchrig-*") if not (each / "pipes").exists())
        torchrig("build", *environment)
        assert folder.exists()
    assert folder.exists()
    torchrig("timeit", "0", *environment, "--rounds", 1)
    assert not list(parent.glob("torchrig-*"))
