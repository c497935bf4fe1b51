"""A round's part in the screened costs: the screens in round 1, and samples where they differ.

A failure here costs those figures alone: the arm's time stands.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from torchrig.measure.drivers.sustained import Sustainer, Trace
from torchrig.measure.drivers.visit import Visit
from torchrig.measure.run_state import ArmRecord
from torchrig.measure.traces import P50, plot_of, step_figures
from torchrig.metrics.leak import LEAK, Leak
from torchrig.metrics.registry import SUSTAINED
from torchrig.metrics.screened import ScreenedMetric
from torchrig.metrics.startup import (
    COLD_START,
    FIRST_CALL_TIME,
    IMPORT_TIME,
    SETUP_TIME,
)
from torchrig.metrics.sustained_memory import SUSTAINED_MEMORY, most_added
from torchrig.metrics.sustained_time import SUSTAINED_TIME
from torchrig.plan.planning import Arm
from torchrig.protocol import PRELOADABLE, Failure, Opened, Remove
from torchrig.results.document import COMPILE

Wanted = dict[str, set[str]]  # by a metric's name, the arms that owe a sample of it


class CostTaker:
    def __init__(self, visit: Visit) -> None:
        self._visit, self._record, self._plan = visit, visit.record, visit.context.plan
        self._active = self._plan.screens(self._record.case)
        self._screening = visit.context.number == 1
        self._calls = self._record.sustained_calls

    def while_open(self, group: Sequence[Arm]) -> None:
        """After the blocks and the peaks, in the children that were timed."""
        if not self._active:
            return
        for arm in self._visit.alive(group):
            self._note_start(arm)
        arms = self._able(group)
        if self._screening:
            self._screen(
                [arm for arm in arms if self._visit.conditions[arm.label]["instances"] == 1]
            )
        else:
            self._sustain(self._visit, arms, self._record.confirming)

    def afterwards(self) -> None:
        """With every arm closed. In round 1, the first samples need children of their own."""
        if not self._active:
            return
        wanted = self._record.confirming
        if self._screening:
            self._drop_compile_time_if_none_compiles()
            wanted = self._suspects()
            again = Visit(self._visit.context, self._record, self._visit.arms, self._visit.turns)
            for group in again.groups(self._owing(wanted, *SUSTAINED)):
                self._sustain(again, self._reopen(again, group), wanted)
                again.close(group)
        for arm in self._visit.shuffled(self._owing(wanted, *COLD_START)):
            self._start_cold(arm, wanted)

    def _note_start(self, arm: Arm) -> None:
        opened, outcome = self._visit.opened[arm.label], self._visit.outcomes[arm.label]
        values = self._start_values(opened)
        if self._screening:
            # Arms that differ in their mode are meant to start differently.
            across = self._plan.settings.across
            judged = (
                [IMPORT_TIME] if across and across.axis == "mode" else [IMPORT_TIME, *COLD_START]
            )
            outcome["screens"] = {m.name: values[m.name] for m in judged if m.name in values}
        if IMPORT_TIME.name in values:
            self._keep(arm, IMPORT_TIME, values[IMPORT_TIME.name])

    def _drop_compile_time_if_none_compiles(self) -> None:
        outcomes = self._visit.outcomes.values()
        if not any(
            COMPILE in each["inspection"]["costs"] for each in outcomes if "inspection" in each
        ):
            for each in outcomes:
                each.get("screens", {}).pop(COMPILE, None)

    def _start_values(self, opened: Opened) -> dict[str, float]:
        values = dict(opened["start"]["values"])
        if not self._record.case.is_users:  # it would time how torchrig draws the weights
            values.pop(SETUP_TIME.name, None)
        if first := opened["first_call"]:
            values[FIRST_CALL_TIME.name] = first["first_call_ns"]
            values |= {name: ns for name, ns in first["costs"].items() if name == COMPILE}
        return values

    def _screen(self, arms: Sequence[Arm]) -> None:
        if not arms:
            return
        sustainer = Sustainer(self._visit)
        traces = sustainer.timed(arms, self._calls)
        for arm in (arm for arm in arms if arm.label in traces):
            trace, outcome = traces[arm.label], self._visit.outcomes[arm.label]
            self._calls = outcome["sustained_calls"] = len(trace.steps_ns)
            steps_ns, repeats = self._steps_ns(arm, trace), self._repeats(arm)
            outcome["screens"][SUSTAINED_TIME.name] = round(fmean(steps_ns))
            outcome["plot"] = plot_of(steps_ns, trace.readings, repeats)
            outcome["costs"] = step_figures(steps_ns)
            outcome["graphs"] = trace.graphs or outcome["graphs"]
            if leak := sustainer.leak(arm, self._calls, trace):
                outcome["screens"][LEAK.name] = self._per_step(arm, leak)
                if leak.total < LEAK.floor:  # or the leak says it better
                    outcome["screens"][SUSTAINED_MEMORY.name] = most_added(trace.readings)
                if leak.device is not None:
                    outcome["costs"]["device_leak"] = leak.device // repeats
        for label, failure in sustainer.failures.items():
            self._fail(label, SUSTAINED_TIME, failure)

    def _suspects(self) -> Wanted:
        wanted: Wanted = {}
        able = {arm.label for arm in self._able(self._visit.arms)}
        for arm in self._visit.arms:
            if arm.baseline and {arm.label, arm.baseline} <= able:
                for metric in self._differing(arm.baseline, arm.label):
                    wanted.setdefault(metric.name, set()).update((arm.baseline, arm.label))
        return wanted

    def _differing(self, *labels: str) -> Iterator[ScreenedMetric]:
        outcomes = [self._visit.outcomes[label] for label in labels]
        baseline, candidate = (ArmRecord([o["round"]], screens=o["screens"]) for o in outcomes)
        opened = [self._visit.opened[label] for label in labels]
        hidden: list[ScreenedMetric] = []
        # The parent may have made a slow import for another case, so that the screen missed it.
        if _slow_imports(opened[0]) != _slow_imports(opened[1]):
            hidden += [SETUP_TIME, FIRST_CALL_TIME]
        # The wait for other threads is an estimate in a short block, and a fact in a long run.
        if any(each["conditions"]["waits"] for each in opened):
            hidden.append(SUSTAINED_TIME)
        if SUSTAINED_TIME.differs_in_the_tail(
            baseline, candidate, [o.get("costs", {}).get(P50) for o in outcomes], self._plan.rule
        ):
            hidden.append(SUSTAINED_TIME)
        for metric in (*SUSTAINED, *COLD_START):
            screened = metric.name in baseline.screens and metric.name in candidate.screens
            if screened and (
                metric in hidden or metric.differs(baseline, candidate, self._plan.rule)
            ):
                yield metric

    def _reopen(self, again: Visit, group: Sequence[Arm]) -> list[Arm]:
        for arm in group:
            waits = self._visit.conditions[arm.label]["waits"]
            reply = again.ask(arm, replace(again.opening(arm), inspect=False, waits=waits))
            if reply["status"] == "ok":
                again.conditions[arm.label] = reply["conditions"]
            else:
                self._fail(arm.label, SUSTAINED_TIME, reply)
        return self._able(group)

    def _sustain(self, visit: Visit, arms: Sequence[Arm], wanted: Wanted) -> None:
        sustainer, traces = Sustainer(visit), {}
        owing = {metric: wanted.get(metric.name, set()) for metric in SUSTAINED}
        if timed := [a for a in arms if a.label in owing[SUSTAINED_TIME] | owing[SUSTAINED_MEMORY]]:
            traces = sustainer.timed(timed, self._calls)
        for arm in arms:
            trace = traces.get(arm.label)
            if trace and arm.label in owing[SUSTAINED_TIME]:
                self._keep(arm, SUSTAINED_TIME, round(fmean(self._steps_ns(arm, trace))))
            if trace and arm.label in owing[SUSTAINED_MEMORY]:
                self._keep(arm, SUSTAINED_MEMORY, most_added(trace.readings))
            owes = arm.label in owing[LEAK]
            if owes and self._calls and (leak := sustainer.leak(arm, self._calls, trace)):
                self._keep(arm, LEAK, self._per_step(arm, leak))
        for label, failure in sustainer.failures.items():
            self._fail(label, SUSTAINED_TIME, failure)

    def _start_cold(self, arm: Arm, wanted: Wanted) -> None:
        """As a user's program starts: with nothing compiled, and no import made in advance."""
        visit = self._visit
        request = replace(visit.opening(arm), inspect=True, allocator="stock", shared=False)
        request = replace(request, new_interpreter=self._needs_new_interpreter(wanted))
        cache = request.build["compile_cache"] = f"{request.build['compile_cache']}-cold"
        request.build["imports"] = []
        reply = visit.ask(arm, request)
        visit.close([arm])
        visit.ask(arm, Remove(cache))
        owed = [metric for metric in COLD_START if arm.label in wanted.get(metric.name, ())]
        if reply["status"] != "ok":
            self._fail(arm.label, owed[0], reply)
            return
        for metric in owed:
            self._keep(arm, metric, self._start_values(reply).get(metric.name, 0))

    def _needs_new_interpreter(self, wanted: Wanted) -> bool:
        """The same for every arm. A peak leaves torch's imports out, so the parent's will do."""
        opened = self._visit.opened.values()
        is_timed = any(each.unit == "ns" and each.name in wanted for each in COLD_START)
        slow = any(map(_slow_imports, opened)) or self._record.imports_slowly
        return (slow and is_timed) or any(each["conditions"]["loaded"] for each in opened)

    def _owing(self, wanted: Wanted, *metrics: ScreenedMetric) -> list[Arm]:
        labels = {label for metric in metrics for label in wanted.get(metric.name, ())}
        return [arm for arm in self._able(self._visit.arms) if arm.label in labels]

    def _able(self, arms: Sequence[Arm]) -> list[Arm]:
        outcomes = self._visit.outcomes
        return [
            arm
            for arm in self._visit.alive(arms)
            if not {"cost_failure", "sample_failure"} & outcomes[arm.label].keys()
            and not self._record.arms[arm.label].cost_failure
        ]

    def _keep(self, arm: Arm, metric: ScreenedMetric, value: float) -> None:
        self._visit.outcomes[arm.label].setdefault("cost_samples", {})[metric.name] = value

    def _fail(self, label: str, metric: ScreenedMetric, failure: Failure) -> None:
        self._visit.outcomes[label]["cost_failure"] = metric.name, failure

    def _repeats(self, arm: Arm) -> int:
        return self._visit.conditions[arm.label]["repeats"]

    def _steps_ns(self, arm: Arm, trace: Trace) -> list[float]:
        repeats = self._repeats(arm)
        return [ns / repeats for ns in trace.steps_ns]

    def _per_step(self, arm: Arm, leak: Leak) -> int:
        return leak.total // self._repeats(arm)


def _slow_imports(opened: Opened) -> int:
    """How far it gets in the list of them, where each brings the earlier ones with it."""
    modules = [*opened["start"]["slow_imports"], *opened["conditions"]["loaded"]]
    return max((rank for rank, each in enumerate(PRELOADABLE, 1) if each in modules), default=0)
