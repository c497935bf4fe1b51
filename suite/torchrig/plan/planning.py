"""The plan: everything that was asked, resolved once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torchrig.errors import InputError
from torchrig.plan.axis_names import require_own_values
from torchrig.plan.cases import Case, Value, spell
from torchrig.plan.selection import Selection, select
from torchrig.plan.suites import Suite
from torchrig.results.document import CONFORMANCE
from torchrig.stats.verdicts import FIRST_LOOK, Rule, plan_looks

ONE_ARM_ROUNDS = 3  # the fewest that give a usable interval
# Doubled after the first look: the cases left are the noisy ones, and starting interpreters
# costs more than they do.
BLOCKS = 20
# Slow steps get fewer blocks, so that an arm's share of a round stays near this.
ROUND_NS = 400e6
FEWEST_BLOCKS = 3  # a median must be able to ignore one
SUSTAINED_STEPS, SUSTAINED_NS = 1000, 3e9  # a sustained run ends at whichever comes first
FEWEST_SUSTAINED = 6  # steps; two in each third, for a leak


@dataclass(frozen=True)
class Across:
    axis: str
    values: tuple[Value, ...]

    def __str__(self) -> str:
        return f"{self.axis}={','.join(map(spell, self.values))}"


@dataclass(frozen=True)
class FixedTiming:
    """What a command fixes: the calls in a block, untimed ones first, and a round's time."""

    calls: int | None = None
    warm_calls: int = 0
    least_seconds: float = 0


@dataclass(frozen=True)
class Settings:
    """With `single_steps`, a round times that many calls one by one, in place of blocks.

    `flags` are those that the environments need, beside their specs, to run a case again.
    A `profiled` round ends with each arm under the profiler. A plan that is not `timed` has one
    round, which only compares outputs and warnings. `sustain` is the seconds of a sustained run
    where they are not the usual ones, and 0 turns the screens off. With no number of `lanes`, the
    machine decides.
    """

    seed: int
    margin: float = 0.05
    rounds: int | None = None
    budget: float | None = None
    timeout: float = 600.0
    across: Across | None = None
    single_steps: int | None = None
    fixed_timing: FixedTiming | None = None
    flags: tuple[str, ...] = ()
    profiled: bool = False
    timed: bool = True
    sustain: float | None = None
    lanes: int | None = None

    @property
    def fixes_timing(self) -> bool:
        """Whether the flags of a replaced script say how the steps are timed."""
        return bool(self.single_steps or self.fixed_timing)


@dataclass(frozen=True)
class Arm:
    label: str
    environment: str
    params: Mapping[str, Value]
    baseline: str | None


@dataclass(frozen=True)
class Shard:
    """`index` counts from 1. `plan_hash` is equal in all shards of one plan."""

    index: int
    count: int
    plan_hash: str


@dataclass(frozen=True)
class Plan:
    suites: tuple[Suite, ...]
    cases: tuple[Case, ...]
    arms: tuple[Arm, ...]
    settings: Settings
    rule: Rule
    notes: tuple[str, ...] = ()
    shard: Shard | None = None
    calls: tuple[Mapping[str, list[str]], ...] | None = None

    @property
    def notes_calls(self) -> bool:
        """Whether each case tells which operators it calls. `calls` has those of earlier runs."""
        return self.calls is not None or any(case.kind == CONFORMANCE for case in self.cases)

    @property
    def max_rounds(self) -> int:
        return self.rule.looks[-1].rounds

    def screens(self, case: Case) -> bool:
        """Whether its other costs are looked at. With too few rounds they could get no verdict."""
        settings = self.settings
        plain = not (settings.profiled or settings.fixes_timing)
        usual = settings.sustain is None and (settings.rounds or FIRST_LOOK) >= FIRST_LOOK
        return case.is_screened and settings.timed and plain and (usual or bool(settings.sustain))


def make_plan(
    suites: Sequence[Suite], selection: Selection, environments: Sequence[str], settings: Settings
) -> Plan:
    across = settings.across
    if across and across.axis == "threads" and selection.threads:
        raise InputError("--threads and --across threads=... can't be used together.")
    cases = select(suites, selection, across.axis if across else None)
    arms = _arms(environments, across)
    notes = []
    if across:
        for case in cases:
            require_own_values(case, across.axis, across.values)
            for value in across.values:
                case.with_values({across.axis: value})  # refuses a value that the axis lacks
        lacking = {c.workload.name for s in suites for c in s.cases if not c.has(across.axis)}
        if lacking:
            notes.append(f"Left out, for lack of '{across.axis}': {', '.join(sorted(lacking))}.")
    rule = rule_for(len(cases), arms, settings)
    return Plan(tuple(suites), tuple(cases), tuple(arms), settings, rule, tuple(notes))


def rule_for(cases: int, arms: Sequence[Arm], settings: Settings) -> Rule:
    candidates = sum(arm.baseline is not None for arm in arms)
    rounds = (settings.rounds or (None if candidates else ONE_ARM_ROUNDS)) if settings.timed else 1
    looks = plan_looks(rounds, open_ended=settings.budget is not None)
    return Rule(settings.margin, max(1, candidates * cases), looks)


def _arms(environments: Sequence[str], across: Across | None) -> list[Arm]:
    if across is None:
        first = environments[0]
        return [Arm(label, label, {}, None if label == first else first) for label in environments]
    arms = []
    for environment in environments:
        prefix = f"{environment} " if len(environments) > 1 else ""
        labels = [f"{prefix}{across.axis}={spell(value)}" for value in across.values]
        arms += [
            Arm(label, environment, {across.axis: value}, None if label == labels[0] else labels[0])
            for label, value in zip(labels, across.values, strict=True)
        ]
    return arms
