"""`torchrig infer` on the CPU, and several instances under the real torchrun."""

import re
import subprocess
import uuid

import pytest

from rig import by_id, marked_processes, suite, torchrig, wait_until

SMALL = ("--runtime", "venv", "--model", "squeezenet1_1", "--precision", "32.32")
JSON = ("--format", "json")
# Those of examples-utils.
THROUGHPUT, LATENCY = r"throughput: *(.*?) samples\/sec", r"latency avg: *(.*?) ms"


def planned(*arguments):
    return torchrig("infer", "--dry-run", *JSON, *arguments).json["cases"][0]["id"]


def test_the_defaults_are_the_scripts():
    assert planned() == (
        "infer[batch=1,data=real,dtype=float16,input=float,model=resnet18,normalization=host]"
    )


def test_flags_override_a_config_and_ours_suit_every_target():
    flags = ("--micro-batch-size", 2, "--no-eight-bit-io", "--precision", "32.32")
    assert planned("--config", "efficientnet-b4", "-ecpu", "-ecuda", "-egraphcore", *flags) == (
        "infer[batch=2,data=real,input=float,model=efficientnet_b4,normalization=device]"
    )


def test_a_file_written_for_the_script_is_read_and_its_other_entries_do_no_harm(here):
    (here / "configs.yml").write_text(
        "base: &base {precision: 32.32, half_partial: True, norm_type: batch, eight_bit_io: yes}\n"
        "mine: {<<: *base, model: mobilenet-v3-small, batch_size: 7, pipeline_splits: []}\n"
        "other:\n  norm_num_groups: 4\n"
    )
    config = ("--config-path", "configs.yml", "--config")
    assert planned(*config, "mine", "--no-half-partial") == (
        "infer[batch=7,data=real,input=uint8,model=mobilenet_v3_small,normalization=device]"
    )
    assert "can't honour --half-partial" in torchrig("infer", *config, "mine", code=2).err
    assert "line 4: Unknown key" in torchrig("infer", *config, "other", code=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--replicas 2", "cpu can't honour --replicas"),
        ("-e cuda --device-iterations 2", "cuda can't honour --device-iterations"),
        ("--pipeline-splits layer2 layer3 layer4", "can't honour --pipeline-splits"),
        ("--compile-only", "can't honour --compile-only"),
        ("--profile", "can't honour --profile"),
        ("-e graphcore --pipeline-splits layer2 layer3 layer4", "4 stages"),
        ("-e graphcore,synthetic_data=true", "contradicts --data real"),
        ("--config resnet5", "nearest is 'resnet50'"),
        ("--config-path configs.yml", "needs --config"),
        ("--images .", "no image under"),
        ("--weights absent.pth", "Can't read absent.pth"),
        ("--weights absent.pth --random-weights", "can't be used together"),
        ("--across model=1,2", "not 'model'"),
    ],
)
def test_bad_usage(here, arguments, message):
    assert message in torchrig("infer", "--dry-run", *arguments.split(), code=2).err


def test_under_a_launcher_it_points_to_instances():
    assert "--instances" in torchrig("infer", env={"TORCHELASTIC_RUN_ID": "none"}, code=2).err


@pytest.mark.torch
def test_the_log_is_what_examples_utils_parses(here, cpu_python):
    flags = ("--random-weights", "--micro-batch-size", 2, "--iterations", 4, "--out", "out")
    done = torchrig("infer", *SMALL, *flags)
    steps = re.findall(r"^Throughput: (\S+) imgs/sec; Latency range: (\S+)\.\.", done.out, re.M)
    seconds = [float(ms) / 1000 for _, ms in steps]
    assert [float(rate) for rate, _ in steps] == pytest.approx([2 / s for s in seconds], rel=1e-3)
    (throughput,), (latency,) = (re.findall(p, done.out + done.err) for p in (THROUGHPUT, LATENCY))
    assert float(throughput) == pytest.approx(4 * 2 / sum(seconds), rel=1e-3)
    assert float(latency) == pytest.approx(1000 * sum(seconds) / 4, rel=1e-3)
    assert "squeezenet1_1 results:\n\tmicro_batch_size: 2\n\tdata_mode: real\n" in done.out
    torchrig("validate", "out/result.json")


@pytest.mark.torch
def test_weights_come_from_torchs_cache_or_a_file_and_are_never_fetched_inside(here, cpu_python):
    make = (
        "import torch, torchvision.models as m; state = m.squeezenet1_1().state_dict();"
        "name = m.SqueezeNet1_1_Weights.DEFAULT.url.rpartition('/')[2];"
        "torch.save(state, 'home/hub/checkpoints/' + name);"
        "torch.save({'model': {'module.' + k: v for k, v in state.items()}}, 'own.pt')"
    )
    arguments = ("infer", *SMALL, "--offline", "--iterations", 1, "--data", "synthetic", *JSON)
    env = {"TORCH_HOME": str(here / "home")}
    assert "--offline forbids" in torchrig(*arguments, env=env, code=3).err
    (here / "home/hub/checkpoints").mkdir(parents=True)
    subprocess.run([cpu_python, "-c", make], check=True)
    cached, own = (
        torchrig(*arguments, *more, env=env).json["cases"][0]["measurements"][0]
        for more in ((), ("--weights", "own.pt"))
    )
    assert cached["input_hash"] == own["input_hash"]
    assert "latency" not in own["metrics"]


@pytest.mark.torch
def test_an_unknown_model_is_bad_input(here, cpu_python):
    done = torchrig("infer", "--runtime", "venv", "--model", "resnet5", "--offline", code=2)
    assert "nearest is 'resnet50'" in done.err


@pytest.mark.torch
def test_a_wrong_file_is_named(here, cpu_python):
    (here / "notes.txt").write_text("no weights")
    done = torchrig("infer", *SMALL, "--weights", "notes.txt", *JSON, code=3)
    reason = done.json["cases"][0]["measurements"][0]["reason"]
    assert "notes.txt is not a state dict of squeezenet1_1" in reason


@pytest.mark.torch
def test_arms_take_turns_step_by_step_and_each_has_its_log(here, cpu_python):
    flags = ("--random-weights", "--eight-bit-io", "--iterations", 2, "--rounds", 1, *JSON)
    done = torchrig("infer", *SMALL, *flags, "--across", "mode=eager,script")
    assert done.json["comparisons"][0]["outputs"]["agree"]
    assert len(re.findall(THROUGHPUT, done.err)) == 2
    assert "\nmode=script:\nThroughput: " in done.err


@pytest.mark.torch
def test_every_way_of_feeding_gives_the_same_output(cpu_python):
    code = """
import sys, torch
sys.path.insert(0, sys.argv[1])
from torchrig.workloads import cnns, interface, passes
def output(input, normalization):
    params = dict(model="squeezenet1_1", batch=3, data="real", input=input, normalization=normalization)
    definition = {"arguments": {"weights": "random", "images": ["1.jpg", "2.jpg"]}}
    axes = {"dtype": "float32", "autocast": "off", "layout": "contiguous", "pass": "eval", "mode": "eager"}
    request = interface.Request(definition, params, axes, torch.device("cpu"), files=sys.argv[2])
    return passes.model_step(cnns.build(request), request).call()
host = output("float", "host")
ways = [("float", "device"), ("uint8", "device"), ("uint8", "none")]
print([torch.allclose(host, output(*way)) for way in ways], [torch.allclose(host[0], row) for row in host])
"""  # noqa: E501
    from torchrig.bundled import PACKAGE
    from torchrig.compat.infer import IMAGES

    printed = subprocess.check_output([cpu_python, "-c", code, PACKAGE.parent, IMAGES], text=True)
    assert printed == "[True, True, False] [True, False, True]\n"


@pytest.mark.torch
def test_two_processes_sum_their_samples_and_the_slowest_sets_each_step(here, cpu_python):
    flags = ("--random-weights", "--data", "generated", "--micro-batch-size", 3, "--iterations", 5)
    done = torchrig("infer", *SMALL, *flags, "--instances", 2, *JSON)
    (measurement,) = done.json["cases"][0]["measurements"]
    times = [re.findall(rf"\[instance{n}/2\].*\.\.(\S+) ms", done.err) for n in (1, 2)]
    slowest = [max(map(float, pair)) for pair in zip(*times, strict=True)]
    blocks = measurement["rounds"][0]["blocks_ns"]
    assert [ns / 1e6 for ns in blocks] == pytest.approx(slowest, abs=1e-4)
    assert measurement["metrics"]["throughput"]["value"] == pytest.approx(30e9 / sum(blocks))
    assert measurement["metrics"]["devices"]["value"] == 2


@pytest.mark.torch
def test_an_instance_that_dies_is_a_finding_and_leaves_nothing_running(here, python38):
    mark = uuid.uuid4().hex
    path = suite(
        here,
        {"name": "lives", "setup": "import os", "stmt": "int(os.environ['WORLD_SIZE'])"},
        {"name": "dies", "setup": "import os", "stmt": "os.environ['RANK'] == '1' and os.abort()"},
    )
    spec = f"2.0.1,python={python38},instances=2,env.MARK={mark}"
    result = torchrig("run", path, "-e", spec, "--runtime", "venv", "--rounds", 1, *JSON).json
    lives, dies = (case["measurements"][0] for case in by_id(result).values())
    assert (lives["status"], dies["status"]) == ("ok", "crashed")
    assert "Aborted" in dies["traceback"]
    wait_until(lambda: not marked_processes(mark), 30)
