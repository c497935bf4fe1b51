"""The targets' options and grants, and what happens without a device."""

import shutil

import pytest

from rig import torchrig
from torchrig.environments.named import named_environments
from torchrig.environments.runtimes.docker.containers import DockerRuntime
from torchrig.environments.specs import resolve
from torchrig.environments.targets import TARGETS
from torchrig.errors import InputError

no_gpu = pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine has a GPU")


def resolved(spec, file=None):
    return resolve([spec], (), named_environments(file))[0]


def container(spec):
    return DockerRuntime(None, "image", "python", resolved(spec), None)._settings()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("cpu,tf32=true", "target cpu can't honour 'tf32'"),
        ("cuda,replicas=2", "target cuda can't honour 'replicas'"),
        ("graphcore,timing=event", "target graphcore can't honour 'timing'"),
        ("cuda,timing=events", "nearest is 'event'"),
        ("cuda,tf32=maybe", "true or false"),
        ("cuda,gpus=first", "indices or UUIDs"),
        ("cuda,gpus=0,0", "twice"),
        ("cuda,gpus=0,instances=2", "as many ids"),
        ("cuda,gpus=0,env.CUDA_VISIBLE_DEVICES=1", "both choose GPUs"),
        ("cpu,instances=0", "whole number"),
        ("graphcore,replicas=3", "power of two"),
        ("graphcore,pipeline_splits=a,b", "3 IPUs"),
        ("graphcore,replicas=2,instances=4", "can't be shared"),
        ("graphcore,ipu_model=true,compile_only=true", "can't be used together"),
        ("graphcore,ipu_model=true,instances=2", "need IPUs"),
    ],
)
def test_what_cant_be_honoured_is_refused_by_name(spec, message):
    with pytest.raises(InputError, match=message):
        resolved(spec)


def test_a_named_environment_has_options_that_keys_override(tmp_path):
    path = tmp_path / "environments.yaml"
    entry = "environments:\n  big: {target: cuda, requirements: [torch],\n    options: {%s}}"
    path.write_text(entry % "gpus: [2, 3], tf32: true, timing: graph")
    options = resolved("big,timing=event", path).options
    assert (options["gpus"], options["tf32"], options["timing"]) == (["2", "3"], True, "event")
    path.write_text(entry % "tf23: true")
    with pytest.raises(InputError, match=r"line 3: Unknown option 'tf23'.*'tf32'"):
        resolved("big", path)


def test_gpus_are_chosen_by_id_in_a_container_and_outside_one():
    (every,), (two,) = (container(spec)["device_requests"] for spec in ("cuda", "cuda,gpus=1,3"))
    assert (every["Count"], every["DeviceIDs"], every["Capabilities"]) == (-1, [], [["gpu"]])
    assert (two["Count"], two["DeviceIDs"]) == (0, ["1", "3"])
    assert container("cuda")["network_mode"] == "none"
    assert TARGETS["cuda"].local_variables(resolved("cuda,gpus=1,3").options) == {
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "CUDA_VISIBLE_DEVICES": "1,3",
    }


def test_a_release_on_cuda_can_read_the_driver():
    assert "nvidia-ml-py" in resolved("2.13.0,target=cuda").requirements
    assert "nvidia-ml-py" not in resolved("2.13.0").requirements


def test_ipus_get_their_grants_and_the_simulator_gets_none(monkeypatch):
    monkeypatch.setenv("IPUOF_VIPU_API_HOST", "vipu.test")
    granted = container("graphcore,env.IPUOF_VIPU_API_PARTITION_ID=p")
    assert (granted["network_mode"], granted["ipc_mode"]) == ("host", "host")
    assert (granted["cap_add"], granted["devices"]) == (["IPC_LOCK"], ["/dev/infiniband"])
    assert granted["ulimits"] == [{"Name": "memlock", "Soft": -1, "Hard": -1}]
    assert granted["environment"] == {
        **container("cpu")["environment"],
        "IPUOF_VIPU_API_HOST": "vipu.test",
        "IPUOF_VIPU_API_PARTITION_ID": "p",
    }
    assert (granted["cap_drop"], granted["read_only"]) == (["ALL"], True)
    assert container("graphcore,ipu_model=true") == container("cpu")


@pytest.mark.parametrize(
    "specs",
    [("cuda", "cuda,timing=event"), ("cpu", "graphcore,ipu_model=true")],
    ids=" ".join,
)
@pytest.mark.parametrize("more", ["--dry-run", "--across=threads=1,2"])
def test_two_clocks_are_never_in_one_run(here, specs, more):
    arguments = ("run", "--offline", more, *(f"-e{spec}" for spec in specs))
    assert "can't be compared" in torchrig(*arguments, code=2).err


@no_gpu
@pytest.mark.parametrize(("name", "cause"), [("cuda", "NVIDIA driver"), ("graphcore", "IPU card")])
def test_without_its_device_a_run_stops_before_it_builds(here, name, cause):
    flags = ("--runtime", "venv", "--cache-dir", here / "cache", "--offline")
    assert cause in torchrig("run", "-e", "cpu", "-e", name, *flags, code=3).err
    assert list(here.iterdir()) == []


@no_gpu
@pytest.mark.torch
@pytest.mark.parametrize(
    ("target", "cause"), [("cuda", "no usable GPU"), ("graphcore", "PopTorch")]
)
def test_an_interpreter_never_falls_back_to_the_cpu(here, cpu_python, target, cause):
    done = torchrig("run", "-e", f"python:{cpu_python},target={target}", code=3)
    assert f"can't run on the target {target}" in done.err
    assert cause in done.err


@pytest.mark.torch
def test_tf32_is_set_both_ways_which_needs_no_gpu(here, cpu_python):
    setup = """
from torchrig.worker.devices.cuda import _allow_tf32
for allowed in (True, False):
    _allow_tf32(allowed)
    assert torch.backends.cuda.matmul.allow_tf32 is torch.backends.cudnn.allow_tf32 is allowed
"""
    torchrig("timeit", "-s", setup, "0", "-e", f"python:{cpu_python}", "--rounds", 1)


def test_the_graphcore_lock_is_of_no_use_without_the_vendors_image():
    assert "needs Docker" in torchrig("build", "-e", "graphcore", "--runtime", "venv", code=3).err
