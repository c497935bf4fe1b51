"""The built-in models, their adapters and their axes."""

import json
import subprocess

import pytest

from rig import ROOT, by_id, compared, suite, torchrig
from torchrig.catalog.models import MODELS

ONCE = ("--runtime", "venv", "--rounds", 1, "--threads", 1, "--format", "json")
SMALL_LSTM = {"batch": 2, "sequence": 4, "layers": 2, "input": 8, "hidden": 16}
SMALL_TRANSFORMER = {"batch": 2, "sequence": 8, "layers": 2, "hidden": 128}
OURS = {
    "mlp": {},
    "dlrm": {"batch": 4, "rows": 100},
    "unet": {"size": 32},
    "lstm": SMALL_LSTM,
    "lstm_cell": SMALL_LSTM,
    "bert": SMALL_TRANSFORMER,
    "gpt_prefill": SMALL_TRANSFORMER,
}
ADAPTED = {
    "mobilenet_v3_small": {},
    "quantized_shufflenet_v2_x0_5": {},
    "fasterrcnn_mobilenet_v3_large_320_fpn": {"size": 96},
    "lraspp_mobilenet_v3_large": {"size": 128},
    "r3d_18": {"frames": 2, "size": 64},
    "raft_small": {"size": 128},
}
DECODE = {"workload": "gpt_decode", "params": SMALL_TRANSFORMER}


def cases(models, **axes):
    return [{"workload": name, "params": params | axes} for name, params in models.items()]


def measurements(result):
    return {name: case["measurements"][0] for name, case in by_id(result).items()}


def listed(*flags):
    return torchrig("list", "cases", "models", "--format", "json", *flags).json["cases"]


def test_the_usual_selection_has_every_family_and_the_tag_all_every_model():
    assert {tag for case in listed() for tag in case["tags"]} == {
        *("eval", "train"),
        *(model.family for model in MODELS),
    }
    assert {case["workload"] for case in listed("--tag", "all")} == {each.name for each in MODELS}


def test_an_id_selects_a_model_with_any_values():
    wanted = "resnet50[autocast=bfloat16,batch=8,layout=channels_last,pass=train]"
    assert [case["id"] for case in listed("--case", wanted)] == [wanted]
    varied = listed("--case", "mlp[dtype=float16]", "--threads", "1,2", "--across", "batch=1,2")
    assert [case["id"] for case in varied] == [f"mlp[dtype=float16,threads={n}]" for n in (1, 2)]
    refusal = torchrig("list", "cases", "models", "--case", "resnet50[bach=8]", code=2).err
    assert "The nearest is 'batch'" in refusal


@pytest.mark.torch
def test_the_catalog_has_every_torchvision_model(cpu_python):
    code = "import json, torchvision; print(json.dumps(torchvision.models.list_models()))"
    theirs = json.loads(subprocess.check_output([cpu_python, "-c", code]))
    assert sorted(each.name for each in MODELS if each.definition["arguments"]) == theirs


@pytest.mark.torch
def test_every_builder_evaluates_and_trains_alike_from_python_38_on(here, cpu_python, python38):
    chosen = [*cases(OURS | ADAPTED, **{"pass": ["eval", "train"]}), DECODE]
    builders = {each.name: each.definition["builder"] for each in MODELS}
    assert {builders[each["workload"]] for each in chosen} == set(builders.values())
    arms = ("-e", "cpu", "-e", f"2.0.1,python={python38}")
    result = torchrig("run", suite(here, *chosen), *arms, *ONCE).json
    assert [(c["case"], c["reason"]) for c in compared(result) if c["status"] != "ok"] == []
    warnings = " ".join(text for case in result["cases"] for text in case["warnings"])
    assert "NaN" not in warnings
    assert "inputs" not in warnings
    outputs = {each["case"]: each["outputs"] for each in compared(result)}
    assert {name: each for name, each in outputs.items() if each and not each["agree"]} == {}
    assert all(each for name, each in outputs.items() if "train" not in name)


@pytest.mark.torch
def test_our_models_can_be_scripted_and_traced_and_agree_with_eager(here, cpu_python):
    modes = {"mode": ["script", "trace"]}
    chosen = [
        *cases(OURS, **modes, **{"pass": "train"}),
        *cases({"gpt_decode": SMALL_TRANSFORMER}, **modes),
    ]
    for name, found in measurements(torchrig("run", suite(here, *chosen), *ONCE).json).items():
        assert found["status"] == "ok", (name, found)
        assert found["against_eager"]["agree"], name
        assert found["against_eager"]["cosine"] == pytest.approx(1)
        assert found["metrics"]["compile"]["value"] > 0


@pytest.mark.torch
def test_what_a_model_cannot_do_is_unsupported_and_never_another_cases_time(here, cpu_python):
    chosen = [
        {"workload": "gpt_decode", "params": {"pass": "train"}},
        {"workload": "mlp", "params": {"layout": "channels_last"}},
        {"workload": "quantized_resnet18", "params": {"dtype": "bfloat16"}},
        {"workload": "ssd300_vgg16", "params": {"mode": "trace"}},
        {"workload": "unet", "params": {"size": 20}},
    ]
    result = torchrig("run", suite(here, *chosen), *ONCE, code=3).json
    assert [each["status"] for each in measurements(result).values()] == ["unsupported"] * 5


@pytest.mark.torch
def test_an_untrained_deep_model_still_shows_its_input_in_its_output(tmp_path, cpu_python):
    code = f"""
import torch
from torchrig.workloads.interface import Request
from torchrig.workloads.models.vision import classifier
request = Request({{}}, {{}}, {{"pass": "eval"}}, None, cache={str(tmp_path)!r})
for _ in ("found", "kept"):
    model = classifier(request, "mnasnet1_0", 2, 64)
    first, second = model.module.eval()(model.inputs[0].float())
    print(float((first - second).norm() / first.norm()))
"""
    printed = subprocess.check_output([cpu_python, "-c", code], cwd=ROOT / "suite", text=True)
    found, kept = map(float, printed.split())
    assert found == kept > 0.01
