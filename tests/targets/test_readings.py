"""From what devices report to metrics and warnings, with scripted numbers."""

import pytest

from torchrig.measure.readings import reading_metrics
from torchrig.measure.run_state import ArmRecord
from torchrig.measure.warnings import arm_warnings

INSPECTION = {"finite": True, "drifts": False, "threads": 1, "threads_asked": 1}


def values(arm):
    return {name: metric["value"] for name, metric in reading_metrics(arm).items()}


def test_throughput_is_all_samples_over_all_time():
    seconds = [1, 1, 1, 5]
    arm = ArmRecord(
        rounds=[{"round": 1, "steps": 2, "blocks_ns": [s * 10**9 for s in seconds]}],
        inspection={"work": {"samples": 10}, "devices": 2},
        readings=[
            [{"ns": 1, "latency_ns": [s, 3 * s, 2 * s]}, {"ns": 1, "latency_ns": [2, 2, 2]}]
            for s in seconds
        ],
    )
    assert values(arm) == pytest.approx(
        {
            "throughput": 80 / 8,
            "throughput_min": 4,
            "throughput_max": 20,
            "throughput_deviation": 48**0.5,
            "devices": 2,
            "latency": 3,
            "latency_min": 1,
            "latency_max": 15,
            "latency_p50": 2,
            "latency_p99": 2 + 0.93 * 8,
        }
    )


def test_throttling_and_other_users_are_told_but_our_own_arms_are_not():
    calm = {"sm_clock": 1900, "throttled": [], "processes": 2, "resident": 2}
    arm = ArmRecord(inspection=INSPECTION, readings=[[calm]] * 3)
    assert list(arm_warnings("arm", arm)) == []
    arm.readings.append([{"sm_clock": 900, "throttled": ["heat"], "processes": 3, "resident": 2}])
    assert values(arm) == {"sm_clock": 1900, "throttled_blocks": 25}
    throttled, shared = arm_warnings("arm", arm)
    assert "throttled by heat" in throttled
    assert "Other processes" in shared
