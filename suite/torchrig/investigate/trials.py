"""A bisection's runs. Each has a folder of its own, so one that has ended is never repeated."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from torchrig.environments.specs import EnvironmentSpec
from torchrig.errors import BuildError, InputError
from torchrig.investigate.bisection import Link, UnusableError
from torchrig.investigate.disk_budget import DiskBudget, OverBudgetError
from torchrig.measure.input_hashes import keep_inputs
from torchrig.measure.running import Ending
from torchrig.plan.planning import Arm, Plan, Settings, rule_for
from torchrig.plan.suites import Suite
from torchrig.results.document import Result
from torchrig.results.files import JOURNAL, RESULT, read_result, write_whole
from torchrig.stats.verdicts import plan_looks

STATE = "bisection.json"
_MOST_ROUNDS = 80  # without --budget or --rounds; a change that needs more sits on the margin

# Runs a plan into a folder, and resumes if told to.
Execute = Callable[[Plan, Sequence[EnvironmentSpec], Path, bool], Ending]


@dataclass(frozen=True)
class Trials:
    """`suites` hold the one case."""

    suites: tuple[Suite, ...]
    specs: Sequence[EnvironmentSpec]
    settings: Settings
    out: Path
    disk_budget: DiskBudget
    execute: Execute
    say: Callable[[str], None]
    _have_run: set[int] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        """A run checks only its own rounds, and those that have ended are not run again."""
        resume = any(self.out.glob(f"*/{JOURNAL}"))
        keep_inputs(self.suites, self.suites[0].cases, self.disk_budget.context, self.out, resume)

    def folder(self, *places: int, timed: bool) -> Path:
        """A timed one has the name of earlier releases, whose bisections can be resumed."""
        return self.out / f"{'probe' if timed else 'check'}-{'-'.join(map(str, places))}"

    def __call__(self, places: Sequence[int], margin: float | None) -> list[Link]:
        specs, timed = [self.specs[place] for place in places], margin is not None
        folder = self.folder(*places, timed=timed)
        result = read_result(folder / RESULT) if (folder / RESULT).exists() else None
        if result is None or result["runs"][0]["state"] != "complete":
            labels = ", ".join(spec.label for spec in specs)
            self.say(f"{'Comparing' if timed else 'Checking'} {labels}.")
            needed = self._have_run | {0, len(self.specs) - 1}
            sure = [self.specs[place] for place in places if place in needed]
            result = self._measure(self._plan(specs, margin), specs, sure, folder)
        self._have_run.update(places)
        return [
            [each for each in result["comparisons"] if each["candidate"] == spec.label]
            for spec in specs[1:]
        ]

    def _plan(self, specs: Sequence[EnvironmentSpec], margin: float | None) -> Plan:
        """Each arm is the baseline of the next."""
        labels = [None, *(spec.label for spec in specs)]
        arms = tuple(Arm(str(label), str(label), {}, before) for before, label in pairwise(labels))
        if margin is None:
            settings = replace(self.settings, timed=False, rounds=None, budget=None)
        else:
            settings = replace(self.settings, margin=margin)
        rule = rule_for(1, arms, settings)
        if settings.timed and settings.rounds is None and settings.budget is None:
            looks = tuple(x for x in plan_looks(open_ended=True) if x.rounds <= _MOST_ROUNDS)
            rule = replace(rule, looks=looks)
        cases = tuple(case for suite in self.suites for case in suite.cases)
        return Plan(self.suites, cases, arms, settings, rule)

    def _measure(
        self,
        plan: Plan,
        specs: Sequence[EnvironmentSpec],
        sure: Sequence[EnvironmentSpec],
        folder: Path,
    ) -> Result:
        """`sure` are the ends and those that have run. Only another may be skipped."""
        self.disk_budget.stock(sure)
        resume = (folder / JOURNAL).exists()
        try:
            self.disk_budget.stock(specs)
            ending = self.execute(plan, specs, folder, resume)
        except (BuildError, InputError) as error:
            if len(specs) == len(sure) or resume or isinstance(error, OverBudgetError):
                raise
            raise UnusableError(" ".join(str(error).split())) from error
        if ending.error:
            raise ending.error
        return ending.result


def save_state(out: Path, question: str, seed: int) -> None:
    """`question` is a hash of all that must be the same on resuming."""
    write_whole(json.dumps({"question": question, "seed": seed}), out / STATE)


def resumed_seed(out: Path, question: str, given: int | None) -> int:
    try:
        state = json.loads((out / STATE).read_bytes())
        if state["question"] == question and given in (None, state["seed"]):
            return int(state["seed"])
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise InputError(f"There is no bisection to resume in {out}.") from error
    raise InputError(f"The case, environments or flags are not those of the run in {out}.")
