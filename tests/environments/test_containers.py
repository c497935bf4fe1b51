"""The docker runtime, on a real engine."""

import os
import shutil

import pytest

from rig import by_id, containers, quick_output, suite, torchrig, wheel

pytestmark = [pytest.mark.docker, pytest.mark.torch]

DOCKER = ("--runtime", "docker")


def test_an_unchanged_image_is_not_built_again(image):
    done = torchrig("build")
    assert (done.err, done.out) == ("Using Docker.\n", f"cpu: {image}\n")


def test_cases_run_in_a_locked_down_container(engine, image, here):
    (here / "data").mkdir()
    (here / "data" / "n.txt").write_text("7")
    status = "dict(line.split(':\\t', 1) for line in open('/proc/self/status'))"
    checks = {
        "no_root": "os.getuid() != 0",
        "no_capabilities": f"int({status}['CapBnd'], 16) == 0",
        "no_network": "not open('/proc/net/route').readlines()[1:]",
        "read_only": "os.statvfs('/').f_flag & os.statvfs('data').f_flag & os.ST_RDONLY",
        "variables": "os.environ['GIVEN'] == '0,1' and 'OF_THE_HOST' not in os.environ",
        "files": "open('data/n.txt').read() == '7'",
        "bytecode": "os.path.exists(torch.nn.__cached__)",
    }
    cases = [{"name": k, "setup": f"import os; assert {v}", "stmt": "0"} for k, v in checks.items()]
    cases += [
        {"name": "crash", "stmt": "__import__('os').abort()"},
        {"workload": "gelu", "params": {"mode": "compile"}},
        {"workload": "resnet18"},
    ]
    result = torchrig(
        *("run", suite(here, *cases), "-e", "cpu,env.GIVEN=0,1", *DOCKER, "--files", "data"),
        *("--rounds", 1, "--format", "json"),
        env={"OF_THE_HOST": "1"},
    ).json
    found = {name: case["measurements"][0] for name, case in by_id(result).items()}
    assert found.pop("crash")["status"] == "crashed"
    assert [each for each in found.values() if each["status"] != "ok"] == []
    (environment,) = result["environments"]
    assert (environment["runtime"], environment["packages"]["torch"]) == ("docker", "2.14.1")
    assert environment["image"]["id"] == engine.images.get(image).id
    assert environment["image"]["base_digest"].startswith("sha256:")
    assert containers(engine) == []


def test_a_users_model_has_its_siblings_and_its_files_in_a_container(image, here):
    (here / "weights").mkdir()
    (here / "weights" / "width.txt").write_text("2048")
    (here / "layers.py").write_text("from torch.nn import Linear")
    (here / "mine.py").write_text(
        "import pathlib, torch, torchrig, layers\n"
        "@torchrig.workload\n"
        "def mine():\n"
        "    n = int((pathlib.Path(__file__).parent / 'weights/width.txt').read_text())\n"
        "    return layers.Linear(n, n), torch.rand(1, n)\n"
    )
    result = torchrig(
        "run", "mine.py", *DOCKER, "--files", "weights", "--rounds", 1, "--format", "json"
    ).json
    peak = by_id(result)["mine"]["measurements"][0]["metrics"]["peak_host_memory"]
    assert peak["value"] == pytest.approx(4 * 2048**2, rel=0.2)


def test_an_existing_image_is_compared_as_it_is(image, here):
    arguments = ("timeit", "torch.ones(9)", "-e", "cpu", "-e", f"image:{image},label=theirs")
    result = torchrig(*arguments, "--rounds", 1, "--format", "json").json
    assert [each["pinned"] for each in result["environments"]] == [True, False]
    assert result["comparisons"][0]["outputs"]["agree"]


def test_offline_pulls_nothing(engine):
    done = torchrig("build", *DOCKER, "--base-image", "absent-base", "--offline", code=3)
    assert "--offline forbids pulling" in done.err


def test_a_file_or_folder_as_the_base_names_the_runtime_for_it(engine):
    done = torchrig("build", *DOCKER, "--base-image", "./base.sif", code=2)
    assert "needs --runtime apptainer" in done.err


def test_what_a_command_prints_at_once_is_not_lost(engine):
    assert quick_output(engine, "echo", "there") == b"there\n"


def test_a_container_has_the_users_groups_but_never_roots(engine, monkeypatch):
    monkeypatch.setattr(os, "getgroups", lambda: [0, 44, 4243])
    assert set(quick_output(engine, "id", "-G").split()[1:]) == {b"44", b"4243"}


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine has a GPU")
def test_with_no_driver_here_the_engine_is_asked_for_a_gpu(engine, here):
    done = torchrig("run", "-e", "cuda", *DOCKER, "--cache-dir", "cache", "--offline", code=3)
    assert "the engine is asked" in done.err
    assert "could not select device driver" in done.err


def test_a_torch_layer_is_shared_and_goes_with_its_last_image(engine, here):
    plain = f"wheel:{wheel(here, 'torch', '2.14.1')}"
    more = f"{plain},with={wheel(here, 'more', '1.0')}"
    flags = (*DOCKER, "--cache-dir", "cache", "--format", "json")

    def layers():
        return {each.id for each in engine.images.list("torchrig-torch")}

    before = layers()
    torchrig("build", "-e", plain, "-e", more, *flags)
    assert len(layers() - before) == 1
    assert len(torchrig("clean", "-e", plain, *flags).json["removed"]) == 1
    assert len(layers() - before) == 1
    assert len(torchrig("clean", "-e", more, *flags).json["removed"]) == 3
    assert layers() == before
