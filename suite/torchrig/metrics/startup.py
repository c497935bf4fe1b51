"""What a case costs once: its imports, its setup, its first call and compiling, and their peak."""

from collections.abc import Sequence
from statistics import median

from torchrig.metrics.kinds import Evidence
from torchrig.metrics.peak_memory import PEAK_HOST_MEMORY
from torchrig.metrics.screened import ScreenedMetric
from torchrig.metrics.step_time import STEP_TIME
from torchrig.results.document import COMPILE, FIRST_CALL, Metric
from torchrig.stats.verdicts import Rule

# Nobody notices less, and reading a library's code from the disk can take as long.
_FLOOR_MS = 50


class _FirstCall(ScreenedMetric):
    def differs(self, baseline: Evidence, candidate: Evidence, rule: Rule) -> bool:
        """Only by more than a steady step does, which is judged anyway."""
        if not super().differs(baseline, candidate, rule):
            return False
        before, after = (
            arm.screens[self.name] - (STEP_TIME.figure(arm) or {"value": 0})["value"]
            for arm in (baseline, candidate)
        )
        return abs(after - before) > self.floor / 2


class _ImportTime(ScreenedMetric):
    def is_cleared(self, observations: Sequence[float], rule: Rule) -> bool:
        """No screen comes first, and its noise alone must not hold every case open.

        So it is dropped while it may be unchanged, and would not have set a screen off.
        """
        if super().is_cleared(observations, rule):
            return True
        judged = self.judge(observations, rule)
        if judged.verdict != "undecided" or judged.change is None:
            return False
        low, high = judged.change
        return low < 0 < high and abs(median(observations)) < self._threshold(rule)


class _StartupMemory(ScreenedMetric):
    def remark(self, baseline: Metric, candidate: Metric) -> str | None:
        return PEAK_HOST_MEMORY.remark(baseline, candidate)

    def negligible(self, baseline: Metric, candidate: Metric) -> str | None:
        return PEAK_HOST_MEMORY.negligible(baseline, candidate)


def _time(name: str, title: str, kind: type[ScreenedMetric] = ScreenedMetric) -> ScreenedMetric:
    return kind(
        *(name, "ns", "startup", "slower", "faster"),
        floor=_FLOOR_MS * 1e6,
        floor_text=f"{_FLOOR_MS} ms",
        title=title,
    )


IMPORT_TIME = _time("import_time", "import time", _ImportTime)
SETUP_TIME = _time("setup_time", "setup time")
FIRST_CALL_TIME = _time(FIRST_CALL, "first call", _FirstCall)
COMPILE_TIME = _time(COMPILE, "compile time")
STARTUP_MEMORY = _StartupMemory(
    *("startup_memory", "bytes", "memory", "larger", "smaller"),
    floor=PEAK_HOST_MEMORY.floor,
    title="start-up memory",
    noise=0.05,
)
STARTUP_DEVICE_MEMORY = ScreenedMetric(
    *("startup_device_memory", "bytes", "memory", "larger", "smaller"),
    title="start-up memory on the device",
    noise=0,
)
# A sample of these needs a cold start. One of the import time comes with every round.
COLD_START = (SETUP_TIME, FIRST_CALL_TIME, COMPILE_TIME, STARTUP_MEMORY, STARTUP_DEVICE_MEMORY)
