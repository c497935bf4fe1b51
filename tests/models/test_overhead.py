"""`torchrig overhead`, against the flags and table of record_function_bench.py."""

import json
import re

import pytest

from rig import by_id, suite, torchrig

VENV = ("--runtime", "venv")


def planned(*flags):
    return torchrig("overhead", *flags, "--dry-run", "--format", "json").json


def test_the_defaults_are_the_scripts():
    plan = planned("--models", "--threads", 1)
    assert [case["id"] for case in plan["cases"]] == [
        "lstm_cell[batch=64,hidden=512,input=512,layers=1,mode=script,pass=forward,"
        "sequence=100,threads=1]",
        "resnet50[batch=32,mode=trace,pass=forward,threads=1]",
    ]
    assert [arm["label"] for arm in plan["arms"]] == [
        *("record_function=off", "record_function=0.0001")
    ]
    assert planned()["cases"][0] == plan["cases"][0]


def test_an_unknown_model_and_a_bad_share_are_refused():
    assert "'lstm_jit'" in torchrig("overhead", "--models", "lstm_jt", code=2).err
    assert "a share up to 1" in torchrig("run", "--across", "record_function=off,2", code=2).err


@pytest.mark.torch
def test_the_table_has_both_settings_and_the_overhead_and_the_least_time_is_kept(here, cpu_python):
    sizes = (
        "--lstmSeqLength",
        2,
        "--lstmInputSize",
        4,
        "--lstmHiddenSize",
        4,
        "--lstmMiniBatch",
        2,
    )
    done = torchrig(
        *("overhead", "--models", "lstm_jit", "add[size=16]", *sizes, "--lstmNumLayers", 2, *VENV),
        *("--threads", "1,2", "--rounds", 2, "--timer_min_run_time", 0.2, "--nloops", 9),
        *("--warmup", 1, "--out", "out"),
    )
    title, *rows = (re.split(r"\s*\|\s*", line.strip()) for line in done.out.splitlines()[:10])
    assert " Record function overhead " in title[0]
    assert rows[0] == ["", "lstm_jit", "add[size=16]"]
    assert [row[0] for row in rows[6:9]] == [
        *("without_rec_fn, num_threads 2", "with_rec_fn, num_threads 2", "overhead (95% interval)")
    ]
    assert all(re.fullmatch(r"[+-][\d.]+% \(.+% to .+%\)", cell) for cell in rows[8][1:])
    assert "--nloops is ignored" in done.err
    for case in json.loads((here / "out" / "result.json").read_text())["cases"]:
        for arm in case["measurements"]:
            assert sum(sum(each["blocks_ns"]) for each in arm["rounds"]) >= 0.2e9


@pytest.mark.torch
def test_the_switch_is_real(here, cpu_python):
    """torch's own observer sees an operator only while RecordFunction is on."""
    setup = """
with torch.autograd.profiler_legacy.profile() as seen:
    torch.ones(1)
assert seen.function_events
"""
    path = suite(here, {"name": "seen", "setup": setup, "stmt": "0"})
    flags = ("--threads", 1, "--rounds", 1, *VENV, "--format", "json")
    off, on = by_id(torchrig("overhead", "--models", path, *flags).json)["seen"]["measurements"]
    assert (off["status"], off["reason"], on["status"]) == ("failed", "AssertionError", "ok")
