"""Environments share what they have in common, and the cache stays within its limit."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from made_projects import built, commit, printed, project, write
from rig import start, torchrig, wait_until, wheel

pytestmark = pytest.mark.installs

SCRIPT = {"torch-1.0.dist-info/entry_points.txt": "[console_scripts]\nwhere = torch:where\n"}
WHERE = "import sys\ndef where(): print(sys.prefix)"


@pytest.fixture
def work(own_index):
    own_index.add("torch", "1.0", code=WHERE, files=SCRIPT)
    for version in ("1.0", "2.0"):
        own_index.add("six", version, files={f"six/only_in_{version[0]}.py": ""})
    return project(Path.cwd(), "torch", "six==1.0", code="AT = 1")


def file_in(python, pattern):
    return next(python.parents[1].glob(f"lib/*/site-packages/{pattern}"), None)


def test_a_layered_venv_shares_bytecode_and_stands_alone(work, tmp_path):
    first = built("project:.")
    write(work, {"mine/__init__.py": "AT = 2"})
    second = built("project:.,bump=six==2.0")
    assert file_in(first, "torch/__pycache__/*").samefile(file_in(second, "torch/__pycache__/*"))
    assert file_in(second, "six/only_in_1.py") is None
    code = "import mine, six; print(mine.AT, six.__version__)"
    assert printed(first, code) == "1 1.0"
    shutil.rmtree(first.parents[1])
    assert printed(second, code) == "2 2.0"
    assert printed(second, "import torch; print(torch.__file__)").startswith(str(second.parents[1]))
    assert subprocess.check_output(second.with_name("where"), text=True).strip() == str(
        second.parents[1]
    )


def test_a_package_that_is_incomplete_or_another_file_is_not_shared(work, own_index, tmp_path):
    unlisted = wheel(tmp_path, "unlisted", "1")  # its RECORD names no file
    first = built(f"project:.,with={unlisted}")
    file_in(first, "six/only_in_1.py").unlink()
    write(work, {"mine/__init__.py": "AT = 2"})
    printed(built(f"project:.,with={unlisted}"), "import six.only_in_1, unlisted")
    own_index.add("torch", "1.0", code="REBUILT = True")
    write(work, {"requirements.txt": "torch==1.0"})
    assert printed(built("requirements:requirements.txt"), "import torch; print(torch.REBUILT)")


@pytest.fixture
def sized(own_index):
    """Three environments of 10 MB each, as source and bytecode."""
    for n in (1, 2, 3):
        own_index.add("torch", f"{n}.0", code=f"X = '{os.urandom(2_500_000).hex()}'")
        write(Path.cwd(), {f"{n}.txt": f"torch=={n}.0"})
    return [f"requirements:{n}.txt" for n in (1, 2, 3)]


def test_the_limit_drops_what_was_used_longest_ago(sized):
    first, second = built(sized[0]), built(sized[1])
    built(sized[0])
    third = built(sized[2], "--cache-limit", "25MB")
    assert [each.exists() for each in (first, second, third)] == [True, False, True]


def test_shared_files_count_once(sized, own_index):
    own_index.add("six", "1.0")
    first = built(sized[0])
    assert built(f"{sized[0]},with=six", "--cache-limit", "15MB") != first
    assert first.exists()


def test_the_limit_never_drops_what_another_process_uses(sized, own_index, tmp_path):
    began, over = tmp_path / "began", tmp_path / "over"
    waiting = f"import os, time\nopen({str(began)!r}, 'w')\n"
    waiting += f"while not os.path.exists({str(over)!r}): time.sleep(0.1)"
    own_index.add("torch", "4.0", code=waiting)
    first = built(sized[0])
    with start(
        "build", "-e", sized[0], "-e", f"{sized[0]},bump=torch==4.0", "--runtime", "venv"
    ) as other:
        wait_until(began.exists)
        done = torchrig("build", "-e", sized[1], "--runtime", "venv", "--cache-limit", "1MB")
        over.touch()
        assert other.wait() == 0
    assert first.exists()
    assert "What is in use takes" in done.err
    built(sized[1], "--cache-limit", "1MB")
    assert not first.exists()


@pytest.mark.docker
def test_an_edit_adds_one_small_layer_to_an_image(work, engine):
    def image(spec, *flags):
        done = torchrig("build", "-e", spec, "--runtime", "docker", "--format", "json", *flags)
        return done.json["environments"][0]["location"]

    def tags():
        return {tag for each in engine.images.list() for tag in each.tags}

    before = tags()
    commit(work)
    write(work, {"mine/__init__.py": "AT = 2"})
    old, new = image("project:.,rev=HEAD"), image("project:.")
    layers = [engine.images.get(each).attrs["RootFS"]["Layers"] for each in (old, new)]
    assert layers[0][:-2] == layers[1][:-2]
    assert len(tags() - before) == 4
    code = ["python", "-c", "import mine, six; print(mine.AT)"]
    assert engine.containers.run(new, code, remove=True, network_mode="none").strip() == b"2"
    image("project:.", "--cache-limit", "1MB")
    assert (old in tags(), len(tags() - before), before <= tags()) == (False, 3, True)
    torchrig("clean", "-e", "project:.", "--runtime", "docker")
    assert tags() == before


def test_another_python_on_the_path_does_not_come_between_two_arms(work, tmp_path, monkeypatch):
    first = built("project:.")
    (tmp_path / "bin").mkdir()
    other = shutil.copy(first.resolve(), tmp_path / "bin" / first.resolve().name)
    monkeypatch.setenv("PATH", f"{Path(other).parent}{os.pathsep}{os.environ['PATH']}")
    assert built("project:.,bump=six==2.0").resolve() == first.resolve()
