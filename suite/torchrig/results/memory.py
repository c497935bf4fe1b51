"""Peak memory: its readings, one a round, and how the rule for time applies to them."""

import math
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Final

from torchrig.results.document import Measurement, Metric
from torchrig.stats.verdicts import Judgement, Rule, judge

HOST: Final = "peak_host_memory"
DEVICE: Final = "peak_device_memory"
PEAKS: Final = (HOST, DEVICE)

# A peak under its floor counts as the floor. That much of the host's memory is the libraries' own
# caches and the rounding of pages, which differ between processes that do the same work.
FLOORS: Final = {HOST: 8 << 20, DEVICE: 1}

Peaks = Mapping[str, Sequence[float]]  # by metric: bytes in the first round, the second, and so on


def peak_metrics(peaks: Peaks) -> dict[str, Metric]:
    return {
        name: {"unit": "bytes", "better": "lower", "value": median(seen), "samples": list(seen)}
        for name, seen in peaks.items()
    }


def peaks_of(measurement: Measurement) -> Peaks:
    metrics = measurement["metrics"]
    return {
        name: seen for name in PEAKS if name in metrics and (seen := metrics[name].get("samples"))
    }


def floor_note(name: str, *sides: Measurement) -> str | None:
    """Why a ratio is not that of the two peaks."""
    floored = name == HOST and any(side["metrics"][name]["value"] < FLOORS[name] for side in sides)
    return f"a peak under {FLOORS[HOST] >> 20} MiB counts as that much" if floored else None


def is_slight(peaks: Peaks) -> bool:
    """So far under the floor that another reading would not pass it."""
    return all(max(seen) < FLOORS[name] / 2 for name, seen in peaks.items())


def peak_observations(baseline: Peaks, candidate: Peaks) -> dict[str, list[float]]:
    """By metric, a log ratio for each round in which both arms were read."""
    return {
        name: [
            math.log(max(after, floor) / max(before, floor))
            for before, after in zip(baseline[name], candidate[name], strict=False)
        ]
        for name, floor in FLOORS.items()
        if name in baseline and name in candidate
    }


def judge_peaks(observations: Sequence[float], rule: Rule) -> Judgement:
    """Arms that were both under the floor, or equal to the byte, need no more readings."""
    return judge(observations, rule) if any(observations) else Judgement("same", settled=True)
