"""The docker runtime, on a real engine."""

import pytest

from rig import by_id, containers, suite, torchrig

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
