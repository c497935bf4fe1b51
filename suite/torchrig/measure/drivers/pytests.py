"""A folder's tests in each arm. They run together, as for their user, and failures run again."""

from collections.abc import Collection, Sequence
from typing import cast

from torchrig.catalog.programs import NOT_COLLECTED
from torchrig.measure.drivers.visit import RoundContext
from torchrig.measure.run_state import CaseRecord, Entry, Outcome
from torchrig.metrics.new_warnings import new_warnings
from torchrig.metrics.outputs.comparison import unchecked
from torchrig.plan.cases import Case
from torchrig.plan.planning import Arm
from torchrig.protocol import Build, Failure, RunPytests, Tested
from torchrig.results.document import FAILURES, FLAKY

# A test that fails half of the time then passes for broken in one run of 256.
_REPEATS = 3
_WHOLE_REPEATS = 2
_LONGEST_SECONDS = 1e7  # that a socket is told to wait


def visit_test(context: RoundContext, record: CaseRecord, arms: Sequence[Arm]) -> Entry:
    if record.case.id not in context.tested:
        context.tested.update(_Tests(context, record, arms).outcomes())
    outcomes = context.tested.pop(record.case.id)
    return {"case": record.case.id, "round": context.number, "turns": "block", "arms": outcomes}


def request_for(
    cases: Sequence[Case], build: Build, timeout: float, spare_seconds: float = 0
) -> RunPytests:
    entries = [each.workload.entry for each in cases]
    files = {each["node"]: each["file"] for each in entries}
    seconds = min(_LONGEST_SECONDS, 3 * timeout * (len(files) + 1) + spare_seconds)
    paths = list(dict.fromkeys(each["path"] for each in entries))
    return RunPytests(seconds, build, timeout, paths, files)


class _Tests:
    """All of the plan's tests that have the folder and the axes of this one."""

    def __init__(self, context: RoundContext, record: CaseRecord, arms: Sequence[Arm]) -> None:
        self._context, self._record, self._arms = context, record, arms
        like = record.case.definition, record.case.axes
        alike = (each for each in context.plan.cases if (each.definition, each.axes) == like)
        self._cases = {each.workload.entry["node"]: each for each in alike}
        self._seen: dict[str, dict[str, list[Tested]]] = {
            node: {arm.label: [] for arm in arms} for node in self._cases
        }

    def outcomes(self) -> dict[str, dict[str, Outcome]]:
        note = self._context.progress.note
        for arm in self._arms:
            note(f"Running the tests in {arm.label}.")
            self._keep(arm, self._run(arm, self._cases))
        failing = [node for node in self._cases if any(map(_failures, self._seen[node].values()))]
        if failing:
            note(f"Running again what failed: {len(failing):,} of {len(self._cases):,}.")
        for repeat in range(_REPEATS):
            due = [node for node in failing if not repeat or self._is_in_doubt(node)]
            for arm in self._arms if due else ():
                self._keep(arm, self._run(arm, due))
        for arm in self._arms if len(failing) < len(self._cases) else ():
            self._blame_order(arm, failing)
        return {case.id: self._judged(self._seen[node]) for node, case in self._cases.items()}

    def _run(self, arm: Arm, nodes: Collection[str]) -> dict[str, Tested]:
        build, cases = self._context.build_of(self._record, arm), [self._cases[n] for n in nodes]
        request = request_for(cases, build, self._context.settings.timeout, spare_seconds=60)
        reply = self._context.workers[arm.environment].ask(request)
        return reply["tests"] if reply["status"] == "ok" else dict.fromkeys(nodes, reply)

    def _keep(self, arm: Arm, tested: dict[str, Tested]) -> None:
        for node, each in tested.items():
            self._seen[node][arm.label].append(each)

    def _is_in_doubt(self, node: str) -> bool:
        """Each try at one that hangs costs the whole timeout."""
        every = [each for runs in self._seen[node].values() for each in runs]
        hangs = sum(each["status"] == "timeout" for each in every) > 1
        return not hangs and len(_failures(every)) < len(every)

    def _blame_order(self, arm: Arm, failing: Sequence[str]) -> None:
        """One that always passes alone and always fails among the others is not flaky."""
        seen = {node: self._seen[node][arm.label] for node in failing}
        suspects = [
            n for n, runs in seen.items() if _failures(runs[:1]) and not _failures(runs[1:])
        ]
        for _ in range(_WHOLE_REPEATS):
            tested = self._run(arm, self._cases) if suspects else {}
            suspects = [node for node in suspects if _failures([tested[node]])]
        for node in suspects:
            failure = cast(Failure, seen[node][0])
            seen[node][:] = [{**failure, "reason": f"{failure['reason']} (only after other tests)"}]

    def _never_run(self) -> dict[str, Outcome]:
        """It was listed, and then no arm had it. That must not pass for a test that is skipped."""
        doubt = f"{FLAKY}its id changes from run to run, so it was not run; give it a fixed one"
        outcomes = {arm.label: Outcome(status="ok") for arm in self._arms}
        for arm in (each for each in self._arms if each.baseline in outcomes):
            outcomes[arm.label]["outputs"] = unchecked(doubt)
        return outcomes

    def _judged(self, seen: dict[str, list[Tested]]) -> dict[str, Outcome]:
        if len(seen) > 1 and all(runs[0].get("reason") == NOT_COLLECTED for runs in seen.values()):
            return self._never_run()
        failed = {label: _failures(runs) for label, runs in seen.items()}
        broken = {label for label, runs in seen.items() if len(failed[label]) == len(runs)}
        flaky = {
            label: f"{FLAKY}it failed {len(each)} of {len(seen[label])} runs in {label}, "
            f"with {each[0]['reason']}"
            for label, each in failed.items()
            if each and label not in broken
        }
        outcomes = {label: _outcome(runs) for label, runs in seen.items()}
        for arm in (each for each in self._arms if each.baseline in seen):
            pair = str(arm.baseline), arm.label
            for label, other in (pair, pair[::-1]):
                if label in flaky and other in broken:  # so it neither broke nor was mended
                    outcomes[label] = cast(Outcome, {**failed[label][0], "reason": flaky[label]})
            old, new = ([e for e in seen[label] if e["status"] == "ok"] for label in pair)
            if old and new and outcomes[arm.label]["status"] == "ok":
                doubt = flaky.get(pair[1]) or flaky.get(pair[0])
                outcomes[arm.label]["outputs"] = (
                    unchecked(doubt)
                    if doubt
                    else {"verdict": "identical", "reason": None, "outputs": {"agree": True}}
                )
                outcomes[arm.label]["new_warnings"] = new_warnings(
                    [each for run in old for each in run["warnings"]], new[0]["warnings"]
                )
        return outcomes


def _failures(runs: Sequence[Tested]) -> list[Failure]:
    return [each for each in runs if each["status"] in FAILURES]


def _outcome(runs: Sequence[Tested]) -> Outcome:
    passed = any(each["status"] == "ok" for each in runs)
    return Outcome(status="ok") if passed else cast(Outcome, (_failures(runs) or runs)[0])
