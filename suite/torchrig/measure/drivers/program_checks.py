"""Run a program in each arm, and then as much more as a verdict on its outputs needs.

Where the arms disagree, each runs again to show whether it agrees with itself. Then the baseline
runs with jitter, which shows how far rounding carries in this program.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, cast

from torchrig.errors import InputError
from torchrig.hashing import fingerprint
from torchrig.measure.drivers.outputs import other_work, source_in
from torchrig.measure.drivers.visit import RoundContext
from torchrig.measure.run_state import CaseRecord, Outcome
from torchrig.metrics.every_round import DURATION, RATE, printed_metric
from torchrig.metrics.new_warnings import new_warnings
from torchrig.metrics.outputs.curves import compare_curve, plot_of
from torchrig.metrics.outputs.parts import Part, Runs, allowance, conclusion, is_ignored
from torchrig.metrics.outputs.saved import Saved, compare_saved
from torchrig.plan.planning import Arm
from torchrig.protocol import Curve, Failure, Ran, Remove, RunProgram, Warned
from torchrig.results.document import EXIT_STATUS, OutputCheck, OutputRules
from torchrig.results.text import visible

# Runs of an arm that varies, and runs with jitter: at first, and before a finding stands.
_STAGES = (3, 2), (5, 4)
_READING_SECONDS = 60  # beyond twice the timeout, for copying the folder and reading its files
_PREFIXES = {"series": "", "rates": RATE, "times": DURATION}
_NOTHING: Curve = {"values": [], "resolutions": [], "text": ""}


def reply_seconds(timeout: float) -> float:
    return 2 * timeout + _READING_SECONDS


class ProgramRunner:
    def __init__(self, context: RoundContext, record: CaseRecord) -> None:
        self.context, self.record, definition = context, record, record.case.definition
        self.patterns = {
            prefix + name: pattern
            for key, prefix in _PREFIXES.items()
            for name, pattern in definition.get(key, {}).items()
        }
        systems = (each["hardware"].get("os", "") for each in context.pool.probes.values())
        self.sees_memory = all(each.startswith("Linux") for each in systems)

    def values_folder(self, arm: Arm) -> str:
        scratch = self.context.build_of(self.record, arm)["scratch"]
        return f"{scratch}/outputs/{fingerprint(arm.label)}"

    def run(
        self, arm: Arm, purpose: Literal["time", "check", "profile"], jitter: int = 0
    ) -> Ran | Failure:
        timeout, every = self.context.settings.timeout, self.patterns.items()
        request = RunProgram(
            reply_seconds(timeout),
            self.context.build_of(self.record, arm),
            timeout,
            purpose,
            {name: each for name, each in every if purpose == "check" or printed_metric(name)},
            self.values_folder(arm),
            jitter,
            trace=self.context.number == 1,
        )
        return self.context.workers[arm.environment].ask(request)


class ProgramChecker:
    """Making one runs the program once in each arm. `firsts` has the runs that succeeded."""

    def __init__(self, runner: ProgramRunner, arms: Sequence[Arm]) -> None:
        self._runner, self._arms, self._case = runner, arms, runner.record.case
        self._runs: dict[str, list[Ran]] = {arm.label: [] for arm in arms}
        self._jittered: dict[str, list[Ran | None]] = {arm.label: [] for arm in arms}
        self._failures: dict[str, Failure] = {}
        for arm in arms:
            self._run_up_to(arm, 1)
        self.firsts = {label: runs[0] for label, runs in self._runs.items() if runs}
        self._require_usable()

    def outcomes(self) -> dict[str, Outcome]:
        by_label = {arm.label: arm for arm in self._arms}
        outcomes = {arm.label: Outcome(status="ok") for arm in self._arms}
        for arm in self._arms:
            if {arm.label, arm.baseline} <= self.firsts.keys():
                self._compare(by_label[str(arm.baseline)], arm, outcomes[arm.label])
        checks = [each["outputs"] for each in outcomes.values() if "outputs" in each]
        faults = [found for check in checks for found in check.get("differences", ())]
        for arm in self._arms:
            worker = self._runner.context.workers[arm.environment]
            worker.ask(Remove(self._runner.values_folder(arm)))
            if failure := self._failures.get(arm.label):
                status = "failed" if failure["status"] == "missing" else failure["status"]
                outcomes[arm.label] = cast(Outcome, {**failure, "status": status})
                continue
            own = [*self._runs[arm.label], *filter(None, self._jittered[arm.label])]
            outcomes[arm.label]["curves"] = {
                title: plot_of(
                    runs, [s for e in faults if e["path"] == title for s in e.get("index", ())]
                )
                for title, key in self._curves().items()
                if (runs := _curves_in(own, *key))[0]["values"]
            }
        return outcomes

    def _run_up_to(self, arm: Arm, count: int) -> None:
        runs = self._runs[arm.label]
        while len(runs) < count and arm.label not in self._failures:
            if (ran := self._runner.run(arm, "check"))["status"] == "ok":
                runs.append(ran)
            else:
                self._failures[arm.label] = ran

    def _jitter_up_to(self, arm: Arm, count: int) -> None:
        """None stands for a run that failed or did not train, and ends them."""
        runs = self._jittered[arm.label]
        while len(runs) < count and all(runs):
            ran = self._runner.run(arm, "check", jitter=len(runs) + 1)
            runs.append(ran if ran["status"] == "ok" and ran["left"]["jittered"] else None)

    def _require_usable(self) -> None:
        """What is missing in every arm is a mistake in the command, and no finding."""
        name, firsts = self._case.id, list(self.firsts.values())
        if not firsts and all(each["status"] == "missing" for each in self._failures.values()):
            label, failure = next(iter(self._failures.items()))
            remedy = " Add its package with --with." * ("no program" in failure["reason"])
            raise InputError(visible(f"{name} can't run in {label}: {failure['reason']}.{remedy}"))
        for key, pattern in self._runner.patterns.items() if firsts else ():
            curves = [curve for each in firsts for curve in each["series"][key].values()]
            if not any(each["values"] for each in curves):
                what = (
                    f"matches no number, only text such as '{curves[0]['text']}'" if curves else ""
                )
                raise InputError(
                    visible(
                        f"The series {key.rpartition(':')[2]} {what or 'matches nothing'} in what "
                        f"{name} prints. Its regular expression is '{pattern}'."
                    )
                )
        for pattern in self._case.definition.get("compare", ()) if firsts else ():
            if not any(pattern in each["left"]["written"] for each in firsts):
                raise InputError(visible(f"{name} writes no file that matches {pattern}."))

    def _compare(self, baseline: Arm, arm: Arm, outcome: Outcome) -> None:
        both = baseline, arm
        outcome["outputs"] = other_work(self._case, arm) or self._outputs(*both)
        if self._new_warnings(*both):
            for each in both:  # libraries warn of some things only now and then
                self._run_up_to(each, 2)
        if (heard := self._new_warnings(*both)) is not None:
            outcome["new_warnings"] = heard
        for each in both:
            if not self.firsts[each.label]["left"]["used_torch"]:
                text = f"The program was not seen to import torch in {each.label}."
                outcome["outputs"].setdefault("notes", []).append(text)

    def _outputs(self, baseline: Arm, arm: Arm) -> OutputCheck:
        if not (parts := self._parts(baseline, arm)):
            return {**conclusion([]), "details": {"compared": EXIT_STATUS}}
        for stage, (repeats, jitters) in enumerate(_STAGES):
            if _agree(parts):
                break
            for each in (baseline, arm):
                self._run_up_to(each, 2)
            varies = self._varies(baseline) or self._varies(arm)
            for each in (baseline, arm) if varies else ():
                self._run_up_to(each, repeats)
            if not _agree(parts := self._parts(baseline, arm)) and not (
                stage and not varies and self._is_stable(baseline)
            ):
                self._jitter_up_to(baseline, jitters)
                parts = self._parts(baseline, arm)
        return conclusion(parts)

    def _varies(self, arm: Arm) -> bool:
        return len({_digest(each, self._case.output_rules) for each in self._runs[arm.label]}) > 1

    def _is_stable(self, arm: Arm) -> bool:
        """Whether jitter moves nothing past what is allowed anyway."""
        first, others = self._runs[arm.label][:1], filter(None, self._jittered[arm.label])
        return all(_agree(list(self._judged(Runs(first, [each]), arm, arm))) for each in others)

    def _parts(self, baseline: Arm, arm: Arm) -> list[Part]:
        jittered = list(filter(None, self._jittered[baseline.label]))
        runs = Runs(self._runs[baseline.label], self._runs[arm.label], jittered)
        return list(self._judged(runs, baseline, arm))

    def _judged(self, runs: Runs[Ran], baseline: Arm, arm: Arm) -> Iterator[Part]:
        rules, sides = self._case.output_rules, (runs.baseline, runs.candidate, runs.jittered)
        # What only one arm computes in was not declared, and may be the very fault.
        old, new = (set(side[0]["left"]["dtypes"]) for side in sides[:2])
        dtypes = sorted((old & new) | ((old | new) & {"tf32"}))
        for title, key in self._curves().items():
            if not is_ignored(title, rules):
                curves = Runs(*(_curves_in(side, *key) for side in sides))
                yield compare_curve(title, curves, rules, allowance(["float32", *dtypes]))
        saved = (
            [self._saved(each, owner) for each in side]
            for side, owner in zip(sides, (baseline, arm, baseline), strict=True)
        )
        yield from compare_saved(Runs(*saved), rules, dtypes)

    def _saved(self, ran: Ran, arm: Arm) -> Saved:
        worker = self._runner.context.workers[arm.environment]
        source = partial(source_in, worker, self._runner.values_folder(arm))
        return Saved(ran["left"]["leaves"], ran["left"]["checkpoints"], source)

    def _curves(self) -> dict[str, tuple[str, str]]:
        """By title, a series and a process that prints it."""
        found = {}
        for name in self._case.definition.get("series", ()):
            every = (each["series"][name].items() for each in self.firsts.values())
            streams = list(dict.fromkeys(s for each in every for s, c in each if c["values"]))
            for stream in streams:
                found[f"{name} ({stream})" if len(streams) > 1 else name] = name, stream
        return found

    def _new_warnings(self, baseline: Arm, arm: Arm) -> list[Warned] | None:
        """Those in every run of the candidate, and in none of the baseline."""
        old, new = ([r["left"]["warnings"] for r in self._runs[e.label]] for e in (baseline, arm))
        if old[0] is None or new[0] is None:
            return None
        heard = new_warnings([each for run in old for each in run or ()], new[0])
        return [each for each in heard if not any(new_warnings(run or [], [each]) for run in new)]


def _curves_in(runs: Sequence[Ran], name: str, stream: str) -> list[Curve]:
    return [each["series"][name].get(stream, _NOTHING) for each in runs]


def _agree(parts: Sequence[Part]) -> bool:
    return all(each.verdict in ("identical", "close") for each in parts)


def _digest(ran: Ran, rules: OutputRules) -> str:
    """Of all that is compared."""
    parts: dict[str, object] = {path: each["hash"] for path, each in ran["left"]["leaves"].items()}
    for name, curves in ran["series"].items():
        parts[name] = None if printed_metric(name) else [each["values"] for each in curves.values()]
    return fingerprint({name: each for name, each in parts.items() if not is_ignored(name, rules)})
