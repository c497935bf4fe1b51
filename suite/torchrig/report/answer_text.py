"""The `summary` format: the answer alone, with no line broken, for a message or a program."""

from collections.abc import Iterable, Iterator

from torchrig.report.answer import Answer, answers
from torchrig.report.findings import MARKS
from torchrig.report.text import unquoted
from torchrig.results.document import Result


def render(result: Result, colour: bool = False) -> str:
    found = answers(result)
    lines = sentences(found)
    for each in found:
        if len(found) > 1 and each.outcome:
            lines += ["", unquoted(each.title)]
        lines += evidence(each)
    return "\n".join(lines) + "\n"


def sentences(found: Iterable[Answer]) -> list[str]:
    return [unquoted(each.sentence) for each in found]


def evidence(answer: Answer) -> Iterator[str]:
    """The lines that follow the sentence."""
    yield from filter(None, [unquoted(answer.tally)])
    yield from (f"  {MARKS[each.outcome]} {unquoted(each.text)}" for each in answer.named)
    yield from [f"  {answer.rest}"] * bool(answer.more)
    yield from answer.closing
