"""What is decided for a GPU before anything runs: the cases, their cost, and the build of torch."""

import pytest

from rig import ROOT, suite, torchrig
from torchrig.environments import cuda_builds, gpus
from torchrig.environments.options import resolve_options

CUDA_13 = (ROOT / "docker/locks/cuda.txt").read_text()
CUDA_12_6 = "nvidia-cuda-runtime-cu12==12.6.77\ntorch==2.7.1\n"


def ids(*arguments):
    return set(torchrig("list", "cases", *arguments).out.split())


@pytest.mark.parametrize("name", ["quick", "operators", "models"])
def test_a_gpu_gets_half_precision_and_keeps_some_cases_of_the_cpu(name):
    on_cpu, on_gpu = ids(name), ids(name, "-e", "cuda")
    own = on_gpu - on_cpu
    assert len(on_cpu & on_gpu) >= 5
    assert all(any(f"dtype={half}" in each for each in own) for half in ("float16", "bfloat16"))
    assert not any(each.startswith("quantized_") for each in on_gpu)
    assert ids(name, "-e", "cpu", "-e", "cuda") == on_cpu
    assert ids(name, "-e", "cpu", "-e", "cuda", "--tag", "gpu") <= own


def test_quick_on_a_gpu_has_both_attention_kernels_and_a_decoder():
    workloads = {each.partition("[")[0] for each in ids("quick", "-e", "cuda")}
    assert workloads >= {"attention_flash", "attention_efficient", "gpt_prefill"}


def test_the_cpus_cases_can_still_be_chosen_on_a_gpu():
    assert ids("quick", "-e", "cuda", "-k", "cumsum") == ids("quick", "-k", "cumsum")
    assert ids("quick", "-e", "cuda", "--tag", "cpu") == ids("quick") - ids("quick", "-e", "cuda")


def test_a_dry_run_counts_a_start_of_cuda_for_each_case_that_cant_share_one(here):
    def added(*cases):
        command = ("run", suite(here, *cases), "--rounds", 10, "--dry-run", "--format", "json")
        on_gpu, on_cpu = (torchrig(*command, "-e", each).json for each in ("cuda", "cpu"))
        return on_gpu["estimated_seconds"][0] - on_cpu["estimated_seconds"][0]

    sizes = {"params": {"size": list(range(1, 11))}}
    built_in, own = (
        added({"workload": "add", **sizes}),
        added({"name": "c", "stmt": "size", **sizes}),
    )
    assert built_in > 10
    assert own - built_in == pytest.approx(10 * (10 + 1) - 10, abs=2)


@pytest.mark.parametrize(
    ("lock", "driver", "capabilities", "keys", "named"),
    [
        (CUDA_13, (13, 0), [(9, 0)], {}, None),
        (CUDA_13, (12, 9), [(9, 0)], {}, "-e 2.10.0,target=cuda"),
        (CUDA_13, (13, 0), [(7, 0)], {}, "-e 2.10.0,target=cuda"),
        (CUDA_13, (11, 8), [(8, 0)], {}, "-e 2.0.1,target=cuda"),
        (CUDA_13, (11, 8), [(9, 0)], {}, "no release from PyPI"),
        (CUDA_13, (13, 0), [(6, 1), (8, 0)], {"gpus": "1"}, None),
        (CUDA_13, (13, 0), [(6, 1), (8, 0)], {"gpus": "0"}, "-e 2.7.1,target=cuda"),
        (CUDA_13, (13, 0), [(6, 1), (8, 0)], {}, None),
        (CUDA_12_6, (12, 0), [(8, 0)], {}, None),
        (CUDA_12_6, (13, 0), [(12, 0)], {}, "-e cuda"),
        ("torch==2.9.1+cu130\n", (12, 8), [(8, 0)], {}, "-e 2.10.0,target=cuda"),
        (CUDA_13, None, [None], {}, None),
        (CUDA_13, (12, 4), [None], {}, "-e 2.10.0,target=cuda"),
        ("torch==2.9.1\n", (11, 0), [(3, 5)], {}, None),
    ],
    ids=lambda value: "lock" if isinstance(value, str) and "\n" in value else None,
)
def test_a_build_is_refused_only_if_it_cant_work(
    monkeypatch, lock, driver, capabilities, keys, named
):
    found = {n: gpus.Gpu(f"GPU-{n}", each, None) for n, each in enumerate(capabilities)}
    monkeypatch.setattr(gpus, "driver_here", lambda: gpus.Driver("1.0", driver, found))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    cause = cuda_builds.why_unsuited(lock, resolve_options("cuda", keys), {})
    assert named in cause if named else cause is None
