"""The CUDA and Graphcore images, on a real engine that has neither device."""

import io
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from rig import ROOT, torchrig
from torchrig.environments.context import BuildContext
from torchrig.environments.named import named_environments
from torchrig.environments.runtimes.docker.builder import DockerBuilder
from torchrig.environments.specs import resolve
from torchrig.errors import BuildError

pytestmark = [pytest.mark.docker, pytest.mark.torch]

DOCKER = ("--runtime", "docker")
# As in the vendor's image, the SDK can be imported only once its script has been sourced.
STAND_IN = """\
FROM {}
COPY sdk /opt/poplar/python
RUN echo 'export POPLAR_SDK_ENABLED=1 PYTHONPATH=/opt/poplar/python' >/opt/poplar/enable.sh
"""


def build(*arguments):
    return torchrig("build", *DOCKER, *arguments).out.partition(": ")[2].strip()


@pytest.fixture(scope="module")
def stand_in(engine):
    """The CPU image with the PopTorch double: a second torch would cost minutes to copy."""
    context, text = io.BytesIO(), STAND_IN.format(build()).encode()
    with tarfile.open(fileobj=context, mode="w") as tar:
        tar.add(Path(__file__).with_name("sdk"), "sdk")
        entry = tarfile.TarInfo("Dockerfile")
        entry.size = len(text)
        tar.addfile(entry, io.BytesIO(text))
    context.seek(0)
    image, _ = engine.images.build(
        fileobj=context, custom_context=True, network_mode="none", rm=True
    )
    yield image.id
    for each in engine.images.list("torchrig-graphcore"):
        if any(layer["Id"] == image.id for layer in each.history()):
            each.remove()


def test_the_cuda_image_builds_without_a_gpu_and_has_its_imports(engine):
    code = "import pynvml, torch, torchvision, triton; print(torch.version.cuda)"
    printed = engine.containers.run(
        build("-e", "cuda"), ["python", "-c", code], network_mode="none", remove=True
    )
    assert printed.startswith(b"13.")


def test_the_cuda_image_shares_nearly_all_its_bytes_with_the_cpus(engine):
    cpu, cuda = (engine.images.get(build("-e", name)) for name in ("cpu", "cuda"))
    shared = {step["Id"] for step in cpu.history()}
    own = sum(step["Size"] for step in cuda.history() if step["Id"] not in shared)
    assert 0 < own < 0.1 * cuda.attrs["Size"]


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine has a GPU")
def test_an_engine_that_has_no_gpu_says_so_from_the_bare_base(engine, tmp_path):
    (spec,) = resolve(["cuda"], (), named_environments())
    context = BuildContext(tmp_path, base_image=os.environ["TORCHRIG_BASE_IMAGE"], offline=True)
    with pytest.raises(BuildError, match=r"can't run on the target cuda: .*gpu"):
        DockerBuilder(context).try_container(spec)


def test_infer_runs_in_the_graphcore_image_and_its_files_come_and_go(stand_in, here):
    result = torchrig(
        *("infer", "-e", "graphcore,python=3.11,ipu_model=true", "--base-image", stand_in, *DOCKER),
        *("--model", "squeezenet1_1", "--random-weights", "--iterations", 1, "--profile"),
        *("--out", "out", "--format", "json"),
    ).json
    (environment,) = result["environments"]
    assert environment["image"]["tag"].startswith("torchrig-graphcore:")
    assert environment["settings"]["poptorch"] == "3.3.0+double"
    assert environment["packages"]["pillow"] == "10.4.0"
    assert len(list(here.glob("out/profile/*/*/profile.pop"))) == 1


def test_a_lock_may_not_hide_the_vendors_torch(engine):
    done = torchrig("build", "-e", "cpu,target=graphcore", *DOCKER, code=2)
    assert "would hide that of the vendor's image" in done.err


def test_the_graphcore_lock_installs_on_the_sdks_python(python38, tmp_path):
    lock = ROOT / "docker" / "locks" / "graphcore.txt"
    install = ("pip", "install", "--quiet", "--require-hashes", "--requirements", lock)
    subprocess.run(
        [find_uv_bin(), *install, "--python", python38, "--target", tmp_path], check=True
    )
    code = "import numpy, PIL.Image; print(numpy.__version__)"
    assert subprocess.check_output([python38, "-c", code], cwd=tmp_path) == b"1.24.4\n"


def test_instances_start_in_a_container_with_no_network(engine, here):
    result = torchrig(
        "timeit", "0", "-e", "cpu,instances=2", *DOCKER, "--rounds", 1, "--format=json"
    )
    assert result.json["cases"][0]["measurements"][0]["rounds"][0]["steps"] % 2 == 0
