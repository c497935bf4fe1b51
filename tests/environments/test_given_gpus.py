"""Which GPUs an engine is asked for, on a machine whose driver lists three."""

import pytest

from torchrig.environments import given_gpus
from torchrig.environments.named import named_environments
from torchrig.environments.runtimes.docker.containers import DockerRuntime
from torchrig.environments.runtimes.docker.engine import Traits
from torchrig.environments.specs import resolve
from torchrig.environments.targets import require_given_devices
from torchrig.errors import BuildError

A, B, C = "GPU-aa11", "GPU-bb22", "GPU-cc33"


@pytest.fixture(autouse=True)
def three_gpus(monkeypatch):
    monkeypatch.setattr(given_gpus, "_uuids", lambda: {0: A, 1: B, 2: C})
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def resolved(text):
    return resolve([text], (), named_environments())[0]


def asked(text, local=True):
    """The GPUs by name, or -1 for all, and the container's own CUDA_VISIBLE_DEVICES."""
    container = DockerRuntime(None, "image", "python", resolved(text), None, Traits(local))
    settings = container._settings()
    requests = [each["DeviceIDs"] or each["Count"] for each in settings["device_requests"]]
    return *requests, settings["environment"].get("CUDA_VISIBLE_DEVICES")


@pytest.mark.parametrize(
    ("given", "gpus"),
    [
        ("1", [B]),
        ("2, 0", [C, A]),
        ("GPU-cc", [C]),
        ("MIG-dd44", ["MIG-dd44"]),
        ("1,-1,2", [B]),
        ("1,7,2", [B]),
    ],
)
def test_a_container_gets_those_of_the_shell_in_their_order(monkeypatch, given, gpus):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", given)
    assert asked("cuda") == (gpus, ",".join(gpus))
    require_given_devices(resolved(f"cuda,instances={len(gpus)}"))
    with pytest.raises(BuildError, match=f"leaves {len(gpus)} of this machine's GPUs"):
        require_given_devices(resolved(f"cuda,instances={len(gpus) + 1}"))


@pytest.mark.parametrize("given", ["", "-1", "NoDevFiles"])
def test_being_given_none_is_not_being_given_all(monkeypatch, given):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", given)
    assert asked("cuda") == (None,)
    with pytest.raises(BuildError, match="leaves 0"):
        require_given_devices(resolved("cuda"))


def test_the_key_comes_before_the_shell_which_says_nothing_of_a_remote_engine(monkeypatch):
    assert asked("cuda") == (-1, None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert asked("cuda,gpus=2,0") == ([C, A], f"{C},{A}")
    assert asked("cuda", local=False) == (-1, None)


def test_with_no_driver_to_ask_the_engine_gets_the_indices(monkeypatch):
    monkeypatch.setattr(given_gpus, "_uuids", dict)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5")
    assert asked("cuda") == (["4", "5"], None)
