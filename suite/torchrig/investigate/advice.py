"""How `upgrade` ends: what moved, one answer for all its runs, and a command for each finding."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from torchrig.environments.moves import Move
from torchrig.environments.pins import COMPANIONS
from torchrig.metrics.registry import METRICS
from torchrig.report.answer import Answer, answers
from torchrig.report.findings import MARKS, MISMATCHED, WARNED
from torchrig.report.points import DOUBTS, GAINS, Point
from torchrig.report.text import counted, unquoted
from torchrig.results.document import CONFORMANCE, TIME, Result
from torchrig.results.labels import told_apart
from torchrig.results.parts import united
from torchrig.results.text import visible

_WORST_FIRST = ("fail", "inconclusive", "pass")


class Finished(NamedTuple):
    """One of the runs, and the file of its result."""

    name: str
    path: Path
    result: Result

    @property
    def answer(self) -> Answer:
        return answers(self.result)[0]


def worst_first(runs: Sequence[Finished]) -> list[Finished]:
    return sorted(runs, key=lambda each: _WORST_FIRST.index(str(each.answer.outcome)))


def as_one(runs: Sequence[Finished]) -> Result:
    """Each keeps its own baseline, and the first answer is the worst."""
    distinct: list[Result] = []
    for each in worst_first(runs):
        distinct.append(told_apart(each.result, distinct))
    return united(distinct)


def what_moved(moved: Sequence[Move]) -> Iterator[str]:
    libraries = [each for each in moved if COMPANIONS.fullmatch(each.name)]
    yield "What moves:"
    yield from (f"  {each}" for each in moved if each not in libraries)
    if libraries:
        yield f"  {counted(len(libraries), 'package')} of CUDA and Triton, which the report lists"


def ending(
    runs: Sequence[Finished], asked: str, ends: Sequence[str], flags: Sequence[str]
) -> Iterator[str]:
    """`ends` are the two specs, and `flags` say what hosts them."""
    for run in runs:
        answer = run.answer
        yield f"{run.name.capitalize()}: {str(answer.outcome).upper()}. {unquoted(answer.reason)}"
        yield from (f"  {line}" for line in filter(None, [unquoted(answer.tally), *answer.closing]))
    yield from ("", sentence(runs, asked))
    for run in worst_first(runs):
        for point in run.answer.named:
            yield f"  {MARKS[point.outcome]} {unquoted(point.text)}"
            if point.cases and point.outcome not in GAINS:
                words = _command(point, str(run.path), ends)
                hosting = [] if words[0] == "export" else flags
                yield visible(f"      {shlex.join(['torchrig', *words, *hosting])}")
        if run.answer.more:
            yield f"  {run.answer.rest}"
            yield visible(f"      {shlex.join(['torchrig', 'report', str(run.path)])}")


def sentence(runs: Sequence[Finished], asked: str) -> str:
    ordered = [each.answer for each in worst_first(runs)]
    alike = (unquoted(each.reason) for each in ordered if each.outcome == ordered[0].outcome)
    return f"Upgrading to {asked}: {str(ordered[0].outcome).upper()}. {' '.join(alike)}"


def _command(point: Point, result: str, ends: Sequence[str]) -> list[str]:
    """A profile explains a slower step. For all else, the package and release at fault do."""
    case = [result, "--case", point.cases[0]]
    if point.outcome in DOUBTS:
        return ["reproduce", *case, *["--rounds", str(point.rounds)] * bool(point.rounds)]
    if point.outcome == MISMATCHED and point.cases[0].startswith(f"{CONFORMANCE}/"):
        return ["export", *case, "--to", "script"]
    if point.outcome == "slower" and point.metric == TIME:
        return ["explain", *case]
    if point.outcome in ("slower", "larger"):
        gate = METRICS[point.metric].gate if point.metric in METRICS else "slower"
        metric = TIME if gate == "slower" else gate
    else:
        metric = {"failed": "failure", WARNED: "warning"}.get(point.outcome, "output")
    return ["bisect", *case, "--metric", metric, "--good", ends[0], "--bad", ends[1]]
