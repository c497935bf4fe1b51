"""Verdicts on scripted peaks of memory, and what gates and reports make of them."""

import pytest

from results.scripted import RULE, reported, sampled, saved, scripted, torchrig
from rig import comparisons
from torchrig.results.analysis import compare

MIB = 2**20
HOST, DEVICE = "peak_host_memory", "peak_device_memory"


def with_peaks(peaks, metric=HOST, rounds=8):
    """A result in which every time is the same. A case has MiB by round, for each arm."""
    result = scripted(dict.fromkeys(peaks, (1000, 1000)), rounds=rounds)
    for case in result["cases"]:
        for side, seen in zip(case["measurements"], peaks[case["id"]], strict=True):
            side["metrics"] |= sampled(metric, [round(each * MIB) for each in seen])
        result["comparisons"] += compare(case["id"], *case["measurements"], RULE)[1:]
    return result


PEAKS = {
    "grew": ([100] * 8, [120, 121] * 4),
    "shrank": ([100] * 8, [50] * 8),
    "steady": ([100] * 8, [101, 99] * 4),
    "noisy": ([100] * 8, [70, 140] * 4),
    "slight": ([1], [3]),
    "outgrew": ([1] * 8, [16] * 8),
}


def test_verdicts_and_the_floor():
    found = comparisons(with_peaks(PEAKS), HOST)
    assert [each["verdict"] for each in found.values()] == [
        *("larger", "smaller", "same", "undecided", "same", "larger")
    ]
    assert (found["slight"]["ratio"], found["outgrew"]["ratio"]) == (1, pytest.approx(2))


def test_a_devices_memory_has_no_floor():
    found = comparisons(with_peaks({"x": ([1] * 8, [1.2] * 8)}, DEVICE), DEVICE)
    assert found["x"]["verdict"] == "larger"


def test_there_is_no_verdict_before_the_first_look():
    found = comparisons(with_peaks({"x": ([1], [1])}, rounds=2), HOST)
    assert found["x"]["verdict"] == "undecided"


@pytest.mark.parametrize(
    ("gates", "named"),
    [
        ("memory", "grew outgrew"),
        ("memory,undecided", "grew noisy outgrew"),
        ("slower,undecided", ""),
    ],
)
def test_gates(here, gates, named):
    done = torchrig("report", saved(with_peaks(PEAKS), here / "r.json"), "--fail-on", gates)
    assert [line.split()[0] for line in done.err.splitlines()[1:]] == named.split()
    assert done.code == bool(named)


def test_the_gate_does_not_pass_what_was_never_measured(here):
    path = saved(scripted({"x": (1000, 1000)}), here / "r.json")
    done = torchrig("report", path, "--fail-on", "memory")
    assert (done.code, "memory was not measured" in done.err) == (1, True)


def test_a_new_margin_or_baseline_judges_memory_again(here):
    path = saved(with_peaks(PEAKS), here / "r.json")
    assert comparisons(reported(path, "--margin", "30%"), HOST)["grew"]["verdict"] == "same"
    assert comparisons(reported(path, "--baseline", "new"), HOST)["grew"]["verdict"] == "smaller"


def test_a_report_counts_changes_and_doubts_and_puts_the_rest_beside_the_time(here):
    lines = torchrig("report", saved(with_peaks(PEAKS), here / "r.json")).out.splitlines()
    lines = lines[lines.index("new against old") :]
    assert lines[1] == "  ▲ 2 larger  ? 1 undecided  ▼ 1 smaller  = 6 same"
    peak, time = (line for line in lines if "noisy" in line)
    assert "100 MiB" in peak
    assert time.endswith("? 0.99×")
    assert next(line for line in lines if "slight" in line).endswith("< 8 MiB")
    assert "100 MiB" in next(line for line in lines if " grew" in line)
