"""What the suite `conformance` found, by operator, with the changes of speed in the same one."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchrig.report.figures import change
from torchrig.report.text import counted
from torchrig.results.document import (
    CONFORMANCE,
    ORDINARY,
    READINGS,
    TIME,
    Change,
    Comparison,
    Reading,
    Result,
)
from torchrig.results.identity import arm_keys

HARMFUL: tuple[Reading, ...] = ("regression", "change", "fix")
_PLURALS = {"regression": "regressions", "change": "changes", "fix": "fixes"}


@dataclass(frozen=True)
class Changed:
    """One operator, or one module of the API, in one pair of arms.

    `called` are the dtypes that the user's own cases give it, or None if they don't call it.
    `speeds` are the rows of time, slower or faster, of the same operator in the same environments.
    """

    case: str
    baseline: str
    candidate: str
    findings: Sequence[Change]
    called: Sequence[str] | None
    speeds: Sequence[Comparison]

    @property
    def harms(self) -> list[Change]:
        return [each for each in self.findings if each["reading"] in HARMFUL]

    @property
    def use(self) -> str:
        if self.called is None:
            return ""
        return "your cases call it" + f" with {', '.join(self.called)}" * bool(self.called)

    @property
    def speed(self) -> str:
        """Of the case that moved most, with a slowdown before any gain."""
        if not self.speeds:
            return ""
        first, more = self.speeds[0], len(self.speeds) - 1
        text = f"{first['case']} is {change(first['ratio'] or 1, 'slower', 'faster')}"
        return text + f", and the time of {counted(more, 'more case')} changed" * bool(more)


def priority(row: Comparison) -> tuple[int, bool, int]:
    """The least comes first: what the user calls, an error on ordinary values, and the gravest."""
    called = row.get("called")

    def rank(each: Change) -> tuple[int, bool, int]:
        touches = called is not None and (
            not (called and each["dtypes"]) or {*called} & {*each["dtypes"]}
        )
        is_slight = each["reading"] not in HARMFUL
        use = 3 if is_slight else 0 if touches else 1 + (called is None)
        stops = not is_slight and (each["aspect"], each["kind"]) == ("error", ORDINARY)
        return use, not stops, READINGS.index(each["reading"])

    return min(map(rank, row.get("findings", ())), default=(3, True, len(READINGS)))


def changed_operators(result: Result) -> list[Changed]:
    rows = sorted((each for each in result["comparisons"] if "findings" in each), key=priority)
    if not rows:
        return []
    cases, speeds = {each["id"]: each for each in result["cases"]}, defaultdict(list)
    arms = arm_keys(result)
    for row in result["comparisons"]:
        if row["metric"] == TIME and row["verdict"] in ("slower", "faster"):
            workload = cases[row["case"]]["workload"]
            speeds[arms[row["baseline"]], arms[row["candidate"]], workload].append(row)

    def changed(row: Comparison) -> Changed:
        names = cases[row["case"]].get("entry", {}).get("timed_as", [])
        pair = arms[row["baseline"]], arms[row["candidate"]]
        timed = [
            each
            for name in map(str, names if isinstance(names, list) else ())
            for each in speeds[*pair, name]
        ]
        timed.sort(key=_slowest_first)
        return Changed(
            row["case"],
            row["baseline"],
            row["candidate"],
            row["findings"],
            row.get("called"),
            timed,
        )

    return list(map(changed, rows))


def _slowest_first(row: Comparison) -> tuple[bool, float]:
    ratio = row["ratio"] or 1
    return ratio < 1, -max(ratio, 1 / ratio)


def sections(result: Result) -> Iterator[tuple[str, list[Changed]]]:
    """For each pair of arms in which something differs: a sentence, and those operators."""
    pairs: dict[tuple[str, str], list[Changed]] = defaultdict(list)
    for each in changed_operators(result):
        if each.harms:
            pairs[each.baseline, each.candidate].append(each)
    for (baseline, candidate), found in pairs.items():
        counts = Counter(each["reading"] for operator in found for each in operator.harms)
        parts = [
            f"{n:,} {name if n == 1 else _PLURALS[name]}" for name in HARMFUL if (n := counts[name])
        ]
        yield f"What {candidate} does differently from {baseline}: {', '.join(parts)}.", found


def use_line(rows: Sequence[Comparison]) -> list[str]:
    """For one candidate's rows of outputs. It is there if any call of the user's was recorded."""
    called = [each for each in rows if "called" in each and each["case"].startswith(CONFORMANCE)]
    differing = sum(each["verdict"] == "differs" for each in called)
    verb = "differs" if differing < 2 else "differ"
    line = f"operators: your cases call {len(called):,}, of which {differing or 'none'} {verb}"
    return [line] * bool(called)
