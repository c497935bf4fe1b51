"""What an answer rests on: counts of cases, and what was not looked at."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from torchrig.metrics.every_round import CPU_TIME
from torchrig.metrics.registry import OUTPUTS, WARNINGS, sampled_metrics, screened_metrics
from torchrig.report.findings import MISMATCHED, WARNED, Finding
from torchrig.report.points import GAINS, HARMS, Point
from torchrig.report.text import counted, listed
from torchrig.results.checks import has_compared
from torchrig.results.document import EXIT_STATUS, TEST, TIME, Comparison

_COSTS = "stalls, leaks and start-up costs"
_UNNAMED = "what the program prints and writes (name it with --series and --compare)"


class Coverage:
    """For one pair of arms. `rows` has every finding of each case."""

    def __init__(self, rows: Mapping[str, Sequence[Finding]], points: Sequence[Point]) -> None:
        self._points = points
        self._with: dict[str, set[str]] = {}
        for point in points:
            self._with.setdefault(point.outcome, set()).update(point.blamed)
        self.cases = rows.keys() - self._having("unsupported")
        self._rows = [each for found in rows.values() for each in found if each.status == "ok"]
        self._timed = {each.case: each for each in self._judged(TIME)}
        self._agreeing = [
            each.comparison
            for each in self._judged(OUTPUTS.name)
            if each.comparison
            and each.comparison["verdict"] in OUTPUTS.passing
            and each.case not in self._having(MISMATCHED)
        ]
        every = [e.comparison for found in rows.values() for e in found if e.comparison]
        self._tests = {each["case"] for each in every if has_compared(each, TEST)}
        self._statuses = {each["case"] for each in every if has_compared(each, EXIT_STATUS)}
        self._programs = {each.case for each in self._judged(CPU_TIME.name)}
        peaks = self._judged(*(metric.name for metric in sampled_metrics()))
        self._without_peaks = len(self._timed.keys() - {each.case for each in peaks})

    @property
    def counts(self) -> dict[str, int]:
        """Of cases. One that got worse in any way is not counted for a gain."""
        harmed = self._having(*HARMS)
        counts = Counter({outcome: len(cases) for outcome, cases in self._with.items()})
        for gain in GAINS:
            counts[gain] = len(self._having(gain) - harmed)
        moved = self._having(*HARMS, *GAINS, "undecided")
        counts["same"] = sum(e.outcome == "same" and c not in moved for c, e in self._timed.items())
        return {"cases": len(self.cases), "same_outputs": len(self._agreeing), **+counts}

    @property
    def compared(self) -> str:
        """What a pass may say that no case is."""
        return "" if not self._timed else "slower" + " or larger" * (not self._without_peaks)

    def outputs(self) -> str:
        """A sentence without its full stop. Agreement is said as plainly as a difference."""
        tests, others = self.cases & self._tests, self.cases - self._tests
        if not tests:
            return self._same_outputs(self._agreeing, len(others))
        passing = sum(row["case"] in tests for row in self._agreeing)
        text = (
            f"{passing:,} of {counted(len(tests), 'test')} {'passes' if passing == 1 else 'pass'}"
        )
        if passing == len(tests):
            text = f"All {passing:,} tests pass" if passing > 1 else "The one test passes"
        rest = [row for row in self._agreeing if row["case"] in others]
        sentences = [self._same_outputs(rest, len(others))] * bool(others)
        return ". ".join([f"{text} in both arms", *sentences])

    def _same_outputs(self, agreeing: Sequence[Comparison], total: int) -> str:
        agree, differ = len(agreeing), len(self._having(MISMATCHED))
        if not agree and not differ:
            return "No outputs were compared"
        if agree == total:
            text = f"All {total:,} cases have" if total > 1 else "The one case has"
        else:
            text = (
                f"{agree:,} of {counted(total, 'case')} {'has' if 1 in (agree, total) else 'have'}"
            )
        only_statuses = not differ and all(row["case"] in self._statuses for row in agreeing)
        text += f" the same {EXIT_STATUS if only_statuses else 'outputs'}"
        if any(row.get("sampled") for row in agreeing):
            text += " as far as a sample shows"
        elif close := sum(row["verdict"] == "close" for row in agreeing):
            text += " up to rounding" if close == agree else f" ({close:,} up to rounding)"
        rest = [f"{differ:,} differ{'s' * (differ == 1)}"] * bool(differ)
        if unknown := total - agree - differ:
            rest.append(f"{unknown:,} could not be checked")
        return "; ".join(filter(None, [text, " and ".join(rest)]))

    def changes(self) -> Iterator[str]:
        counts = self.counts
        words = {name: name for name in ("failed", "slower", "larger", "undecided", *GAINS)}
        words |= {"failed": "broken", "unpaired": "unpaired", "same": "as fast as before"}
        if found := [(counts[name], word) for name, word in words.items() if name in counts]:
            (count, word), *rest = found
            first = f"{count:,} {'is' if count == 1 else 'are'} {word}"
            yield f"{listed([first, *(f'{count:,} {word}' for count, word in rest)])}."
        if warned := counts.get(WARNED):
            kinds = sum(each.outcome == WARNED for each in self._points)
            what = "is a new warning" if kinds == 1 else f"are {kinds:,} new warnings"
            yield f"There {what} in {counted(warned, 'case')}."
        if unsupported := counts.get("unsupported"):
            if self._having("unsupported") <= self._tests:
                yield f"Both arms skip {counted(unsupported, 'other test')}."
            else:
                yield f"Neither arm supports {counted(unsupported, 'other case')}."

    def limits(self, screened: set[str], timed: bool) -> Iterator[str]:
        """What has no verdict, and was not meant to get one. `screened` are ids of cases."""
        if not timed:
            yield "Time and memory were not measured."
        screened = screened & self._timed.keys()
        if screened:
            costs = {metric.name for metric in screened_metrics()}
            seen = any(point.metric in costs for point in self._points) or any(
                each.outcome != "same" for each in self._judged(*costs)
            )
            yield (
                f"The screens of {counted(len(screened), 'case')} for {_COSTS} saw nothing"
                f"{' else' * seen}, which is no verdict."
            )
        checked = {each.case for each in self._judged(OUTPUTS.name)}
        lacking = (
            ("memory", self._without_peaks, len(self._timed)),
            ("warnings", len(checked) - len(self._judged(WARNINGS.name)), len(checked)),
            (_COSTS, len(self._timed.keys() - screened - self._programs), len(self._timed)),
            (_UNNAMED, len(self._statuses), len(checked)),
        )
        if gaps := [
            what + f" in {counted(count, 'case')}" * (count < among)
            for what, count, among in lacking
            if count > 0
        ]:
            yield f"Not compared: {'; '.join(gaps)}."

    def _having(self, *outcomes: str) -> set[str]:
        if len(outcomes) == 1:
            return self._with.get(outcomes[0], set())
        return set().union(*map(self._having, outcomes))

    def _judged(self, *metrics: str) -> list[Finding]:
        return [each for each in self._rows if each.paired and each.metric in metrics]
