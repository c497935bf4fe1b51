"""The sustained run: every arm makes the same many steps, taking turns in slices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from torchrig.measure.drivers.visit import Visit
from torchrig.metrics.leak import LEAK, Leak, leak_of, may_leak
from torchrig.plan.planning import FEWEST_SUSTAINED, SUSTAINED_NS, SUSTAINED_STEPS, Arm
from torchrig.protocol import Collector, Failure, Graphs, Held, Sustain

_SHORTEST_NS = 20e6  # a very fast step makes more steps, or one interrupt would move the total
_MOST_STEPS = 2_000_000
# Short enough that the arms see the same machine, and long enough to hide the change of arms.
_SLICE_NS, _LONGEST_SLICE_NS = 30e6, 200e6
_FEWEST_SLICES, _LEAK_SLICES = 3, 12
_MOST_GROWTH, _SHARE_OF_FREE = 1 << 30, 1 / 8  # a run ends early, before a leak fills the machine


@dataclass
class Trace:
    """What one arm has done in one run. `readings` begin before the first step."""

    steps_ns: list[float] = field(default_factory=list)
    waits_ns: list[int] = field(default_factory=list)
    readings: list[tuple[int, Held]] = field(default_factory=list)
    others_ns: int = 0
    collected: bool = False
    graphs: Graphs | None = None

    @property
    def growth(self) -> int:
        first, last = self.readings[0][1], self.readings[-1][1]
        return max(
            last["resident"] - first["resident"], (last["device"] or 0) - (first["device"] or 0)
        )


class Sustainer:
    """An arm that fails is in `failures`, and leaves the rest of the run to the others."""

    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self.failures: dict[str, Failure] = {}
        self._step_ns: dict[str, float] = {}
        free = min(each["available_memory"] for each in visit.context.pool.probes.values())
        self._most_growth = min(_MOST_GROWTH, free * _SHARE_OF_FREE or math.inf)
        asked = visit.context.settings.sustain
        self._most_ns = asked * 1e9 if asked else SUSTAINED_NS

    def timed(self, arms: Sequence[Arm], steps: int | None) -> dict[str, Trace]:
        """A run of so many `steps`, or of the usual length.

        A child starts with the parent's objects frozen, and thawing them is slow. They matter only
        to a full collection, so the run starts again, thawed, if it meets one.
        """
        if steps is None:
            slowest = max(map(self._expected_ns, arms))
            usual = max(SUSTAINED_STEPS, math.ceil(_SHORTEST_NS / slowest))
            steps = _MOST_STEPS if self._visit.context.settings.sustain else usual
            most_ns = self._most_ns
        else:
            most_ns = 2 * self._most_ns
        traces = self._run(arms, steps, most_ns, "frozen", _FEWEST_SLICES)
        if any(each.collected for each in traces.values()):
            traces = self._run(arms, steps, most_ns, "thawed", _FEWEST_SLICES)
        for each in traces.values():
            _leave_out_waits(each)
        return traces

    def leak(self, arm: Arm, steps: int, timed: Trace | None) -> Leak | None:
        """Whatever grows is watched for longer, until it stops as a cache would or time is up."""
        if timed and not may_leak(timed.readings):
            return Leak(0, None if timed.readings[0][1]["device"] is None else 0)
        left_ns, grown, passes = self._most_ns, timed.growth if timed else 0, 0
        while trace := self._run([arm], steps, math.inf, "emptied", _LEAK_SLICES).get(arm.label):
            leak, done, spent = leak_of(trace.readings), len(trace.steps_ns), sum(trace.steps_ns)
            left_ns, grown, passes = left_ns - spent, grown + trace.growth, passes + 1
            is_last = grown > self._most_growth or (passes > 1 and left_ns < spent / 2)
            # Rare large allocations, or a buffer that swings, can hide a leak from a short run.
            is_flat = leak.total < LEAK.floor and not may_leak(trace.readings)
            if is_flat or is_last or steps >= _MOST_STEPS:
                return leak
            steps = max(done, min(4 * done, _MOST_STEPS, int(left_ns / spent * done)))
        return None

    def _run(
        self, arms: Sequence[Arm], steps: int, most_ns: float, collector: Collector, slices: int
    ) -> dict[str, Trace]:
        traces = {arm.label: Trace() for arm in arms}
        done, spent, worst = 0, 0.0, 0.0
        self._slice(arms, traces, 0, collector)
        while live := [arm for arm in arms if arm.label not in self.failures]:
            seen = [traces[arm.label] for arm in live]
            if collector == "frozen" and any(each.collected for each in seen):
                break
            before, done = done, min(len(each.steps_ns) for each in seen)
            spent += max(sum(each.steps_ns[before:done]) for each in seen)
            # One stall must not end the run, or samples of its length could fall between two.
            worst = max(worst, *(max(each.steps_ns[before:done], default=0) for each in seen))
            is_full = any(each.growth > self._most_growth for each in seen)
            is_over = is_full or spent - worst >= most_ns
            if done >= steps or (is_over and done >= FEWEST_SUSTAINED):
                break
            fitting = int(_SLICE_NS / max(map(self._expected_ns, live)))
            size = max(1, min(fitting, math.ceil(steps / slices), steps - done))
            self._slice(live, traces, done + size, collector)
        for trace in traces.values():
            del trace.steps_ns[done:], trace.waits_ns[done:]
        return {label: each for label, each in traces.items() if label not in self.failures}

    def _slice(
        self, arms: Sequence[Arm], traces: dict[str, Trace], until: int, collector: Collector
    ) -> None:
        for arm in self._visit.shuffled(arms):
            trace = traces[arm.label]
            steps = until - len(trace.steps_ns)
            if arm.label in self.failures or (until and steps <= 0):
                continue
            reply = self._visit.ask(arm, Sustain(arm.label, steps, _LONGEST_SLICE_NS, collector))
            if reply["status"] != "ok":
                self.failures[arm.label] = reply
                continue
            if times := reply["steps_ns"]:
                share = reply["background_ns"] / len(times)
                trace.steps_ns += [each + share for each in times]
                self._step_ns[arm.label] = median(times) + share
            trace.waits_ns += reply["waits_ns"]
            trace.readings.append((len(trace.steps_ns), reply["held"]))
            trace.others_ns += reply["others_ns"] if times else 0
            trace.collected |= reply["collected"]
            trace.graphs = reply["graphs"]

    def _expected_ns(self, arm: Arm) -> float:
        seen = self._visit.conditions[arm.label]
        return max(1, self._step_ns.get(arm.label) or seen["step_ns"] * seen["repeats"])


def _leave_out_waits(trace: Trace) -> None:
    """Waiting for a core is the machine's doing, but for as long as the arm's other threads ran."""
    if waited := sum(trace.waits_ns):
        share = max(0.0, 1 - trace.others_ns / waited)
        steps = zip(trace.steps_ns, trace.waits_ns, strict=True)
        trace.steps_ns = [ns - share * wait for ns, wait in steps]
