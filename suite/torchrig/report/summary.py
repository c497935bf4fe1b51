"""Findings by pair of arms, with their counts and geometric means."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import NamedTuple

from torchrig.metrics.registry import OUTPUTS, metric_named
from torchrig.report.checks import summary_lines
from torchrig.report.cost_figures import title_of
from torchrig.report.figures import ratio
from torchrig.report.findings import MARKS, PASSED, UNCHECKED, Finding
from torchrig.report.folding import folded
from torchrig.report.text import counted
from torchrig.results.document import COMPILE, TIME
from torchrig.results.text import visible

OUTPUT_COUNTS = (UNCHECKED, *OUTPUTS.passing, PASSED)  # these have a line of their own


class Kind(NamedTuple):
    """Ratios are averaged only with others of their kind."""

    metric: str
    unit: str
    better: str
    paired: bool

    @classmethod
    def of(cls, finding: Finding) -> "Kind":
        paired = finding.comparison is None or finding.comparison["paired"]
        return cls(finding.metric, finding.unit, finding.better, paired)

    @property
    def name(self) -> str:
        metric = metric_named(self.metric)
        if metric and (self.unit, self.better) == (metric.unit, "lower"):
            return visible(title_of(metric))
        if metric and self.better == "higher" and not self.unit:
            return visible(f"{title_of(metric)} (higher is better)")
        traits = filter(None, [self.unit, self.better and f"{self.better} is better"])
        return visible(f"{self.metric} ({', '.join(traits)})".removesuffix(" ()"))


@dataclass(frozen=True)
class Mean:
    """`common` is the mean and count over the cases that all of the baseline's candidates have."""

    kind: Kind
    ratio: float
    cases: int
    common: tuple[float, int] | None

    @property
    def scope(self) -> str:
        text = f"over {counted(self.cases, 'case')}{'' if self.kind.paired else ', unpaired'}"
        if self.common:
            text += f"; {ratio(self.common[0], 3)} over the {self.common[1]:,} in every candidate"
        return text


@dataclass(frozen=True)
class Group:
    """The findings of `arm` against `baseline`, or of `arm` alone."""

    arm: str
    baseline: str | None
    findings: list[Finding]
    means: list[Mean]

    @property
    def title(self) -> str:
        return visible(self.arm if self.baseline is None else f"{self.arm} against {self.baseline}")

    @property
    def counts(self) -> dict[str, int]:
        return {name: n for name, n in tally(self.findings).items() if name not in OUTPUT_COUNTS}

    @property
    def checked(self) -> list[str]:
        return summary_lines(self.findings)


def counted_under(findings: Iterable[Finding]) -> Iterator[list[str]]:
    """The outcomes of each finding. What befalls a whole case counts once for each pair."""
    seen: set[tuple[object, ...]] = set()
    for each in findings:
        pair = (each.case, each.baseline, each.arm)
        metric = TIME if each.metric == COMPILE and not each.comparison else each.metric
        keys = {name: (name, pair, None if each.problems else metric) for name in each.outcomes}
        yield [name for name, key in keys.items() if key not in seen]
        seen.update(keys.values())


def tally(findings: Iterable[Finding]) -> dict[str, int]:
    """The outcomes that occur, in order."""
    counts = Counter(outcome for outcomes in counted_under(findings) for outcome in outcomes)
    return {outcome: counts[outcome] for outcome in MARKS if counts[outcome]}


def summarise(findings: Sequence[Finding]) -> list[Group]:
    pairs: dict[tuple[str | None, str], list[Finding]] = defaultdict(list)
    ratios: dict[tuple[str | None, Kind], dict[str, dict[str, float]]] = defaultdict(dict)
    for each in folded(findings):
        pairs[each.baseline, each.arm].append(each)
        # A column is a finding of its own only if it changed, so its mean comes from the times'.
        # A screened cost has rows only where it stood out, so it has no mean.
        for part in () if each.column or each.screened else (each, *each.beside.values()):
            if part.ratio and not part.negligible:  # zero has no logarithm
                ratios[part.baseline, Kind.of(part)].setdefault(part.arm, {})[part.case] = (
                    part.ratio
                )
    means: dict[tuple[str | None, str], list[Mean]] = defaultdict(list)
    for (baseline, kind), arms in ratios.items():
        shared = set.intersection(*map(set, arms.values()))
        for arm, cases in arms.items():
            common = None
            if 0 < len(shared) < len(cases):
                common = geometric_mean(cases[case] for case in shared), len(shared)
            mean = Mean(kind, geometric_mean(cases.values()), len(cases), common)
            means[baseline, arm].append(mean)
    return [
        Group(arm, baseline, members, means[baseline, arm])
        for (baseline, arm), members in pairs.items()
    ]
