"""The docker runtime on a real rootless Podman. Its `torch` is empty, since 6 GB cost minutes."""

import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from rig import ROOT, containers, lacking, torchrig, wait_until, wheel
from torchrig.environments.building import build_all
from torchrig.environments.context import BuildContext
from torchrig.environments.runtimes.docker.engine import Traits, connect, traits_of
from torchrig.environments.specs import resolve

pytestmark = [pytest.mark.podman, pytest.mark.installs]


@pytest.fixture
def podman(base_archive, here, monkeypatch):
    if os.geteuid() or not shutil.which("podman"):
        lacking("Podman's tests need root, and the packages that .ci/with-podman names")
    command = [ROOT / ".ci/with-podman", "sh", "-c", "echo $DOCKER_HOST $TORCHRIG_TEST_GROUP; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:
        address, group = it.stdout.readline().split()
        monkeypatch.setenv("DOCKER_HOST", address)
        monkeypatch.setenv("TORCHRIG_CACHE_DIR", str(here / "cache"))
        with closing(connect()) as client:
            client.api.import_image_from_file(str(base_archive), "torchrig-test-base", "latest")
            client.users_group = int(group)
            yield client


@pytest.fixture
def data(podman):
    """The engine's user may read one file as its owner, and the other as one of its group."""
    user = pwd.getpwnam("nobody").pw_uid
    with tempfile.TemporaryDirectory() as name:
        os.chown(name, user, 0)
        for file, owner, mode in (("own", user, 0o400), ("shared", 0, 0o040)):
            Path(name, file).write_text(file)
            os.chown(Path(name, file), owner, podman.users_group)
            Path(name, file).chmod(mode)
        yield Path(name)


def test_it_builds_and_a_container_has_its_users_rights(podman, data, here):
    assert traits_of(podman) == Traits(local=True, rootless=True, product="Podman")
    spec = f"wheel:{wheel(here, 'torch', '2.14.1')}"
    first = torchrig("build", "-e", spec, "--runtime", "docker")
    again = torchrig("build", "-e", spec)
    assert (again.out, again.err) == (first.out, "Using Docker.\n")

    context = BuildContext(here / "cache", "docker", "torchrig-test-base", files=data)
    (built,) = build_all(resolve([spec], (), {}), context)
    code = f"import numpy, os; os.chdir({str(data)!r}); print(*open('own'), *open('shared'))"
    with closing(built.runtime) as container:
        container.open()
        process = container.start(["-c", code], {})
        printed, errors = process.read(60), process.end()
    assert printed == b"own shared\n", errors
    wait_until(lambda: not containers(podman), 30)

    assert torchrig("clean", "--runtime", "docker").out.count("Removed") == 2
    assert not [each.tags for each in podman.images.list(filters={"label": "torchrig"})]
