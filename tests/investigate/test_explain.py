"""`explain`: the arithmetic on scripted profiles, and a planted operator in a real model."""

import json

import pytest

from rig import torchrig
from torchrig.measure.attribution import explain

PLANTED = """
import os, time, torch, torchvision, torchrig

SLOW = os.environ["ARM"] == "slow"
library = torch.library.Library("aten", "IMPL")

def hardswish_(x):
    time.sleep(0.01 * SLOW)
    return x.mul_((x.square() if SLOW else x * x).sqrt().sigmoid())

@torchrig.workload(threads=1)
def planted():
    library.impl("hardswish_", hardswish_, "CPU")
    return torchvision.models.mobilenet_v3_small(), torch.rand(1, 3, 32, 32)
"""


def profiles(rows, outside, rounds=4):
    step = sum(row[3] for row in rows) + outside
    warming = {"step_ns": 9 * step, "operators": [[*row[:3], 9 * row[3]] for row in rows]}
    return [[warming, *[{"step_ns": step + n, "operators": rows}] * 2] for n in range(rounds)]


def test_the_shares_add_up_and_the_largest_change_is_first():
    before = profiles([["mm", "[2]", 1, 100], ["mm", "[9]", 2, 300], ["old", "", 1, 50]], 40)
    after = profiles([["mm", "[2]", 1, 100], ["mm", "[9]", 2, 500], ["new", "", 3, 80]], 60)
    found = explain(before, after)
    assert [(each["name"], each["share"], each["calls"]) for each in found["operators"]] == [
        ("mm", 0.8, [3, 3]),
        ("new", 0.32, [0, 3]),
        ("old", -0.2, [1, 0]),
    ]
    assert [each["inputs"] for each in found["operators"][0]["shapes"]] == ["[9]", "[2]"]
    assert (found["inside"]["share"], found["outside"]["share"]) == (0.92, 0.08)


def test_no_change_is_not_shared_out():
    same = profiles([["mm", "", 1, 100]], 10)
    assert explain(same, same[::-1])["operators"][0]["share"] is None


@pytest.mark.torch
def test_a_planted_slow_operator_ranks_first(here, cpu_python):
    (here / "planted.py").write_text(PLANTED)
    arms = ("-e", "cpu,env.ARM=plain", "-e", "cpu,label=<b>slow,env.ARM=slow")
    torchrig("run", "planted.py", *arms, "--runtime", "venv", "--rounds", 1, "--out", "run")
    (here / "planted.py").unlink()
    arguments = ("explain", "run", "-k", "planted", "--rounds", 3, "--out", "out")
    assert "def hardswish_" in torchrig(*arguments, code=2).err
    found = torchrig(*arguments, "--yes", "--format", "json").json
    first, by_name = found["operators"][0], {each["name"]: each for each in found["operators"]}
    assert (first["name"], first["calls"]) == ("aten::hardswish_", [19, 19])
    assert first["candidate"] - first["baseline"] > 19 * 0.005e9
    assert first["shapes"][0]["inputs"].startswith("[1, ")
    assert by_name["aten::square"]["calls"] == [0, 19]
    for side in ("baseline", "candidate"):
        events = json.loads((here / f"out/trace-{side}.json").read_text())["traceEvents"]
        assert "aten::hardswish_" in {each.get("name") for each in events}
    for format_ in ("terminal", "markdown", "html"):
        report = torchrig("report", "out/result.json", "--format", format_, "--margin", "9%").out
        assert report.index("aten::hardswish_") < report.index("appeared")
        assert "outside operators" in report
    assert "<b>slow" not in report
