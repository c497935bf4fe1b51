"""Markdown in which any text stays text."""

import re
from collections.abc import Iterable, Sequence

# Words that no renderer turns into markup, a link, a mention or an emoji.
_INERT = re.compile(r"(?!.*(?:www\.|GH-|:\S|^\d+[.)] ))[^\W_](?:[^\W_]|[ .,;:%()/'=×–→+-])*", re.I)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    """A code span is the one place where GitHub leaves @names, #numbers and addresses alone."""
    if not text:
        return ""
    pad = " " if text.strip() and (text[0] in "` " or text[-1] in "` ") else ""
    fence = _fence(text, 1)
    return f"{fence}{pad}{text}{pad}{fence}"


def prose(text: str) -> str:
    return text if _INERT.fullmatch(text) else code(text)


def grid(columns: Sequence[str], alignment: str, rows: Iterable[Sequence[str]]) -> str:
    rule = ["--:" if side == "r" else ":--" for side in alignment]
    lines = (" | ".join(c.replace("|", r"\|") for c in row) for row in (columns, rule, *rows))
    return "\n".join(f"| {line} |" for line in lines)


def block(lines: Sequence[str], language: str) -> str:
    fence = _fence("\n".join(lines), 3)
    return "\n".join([f"{fence}{language}", *lines, fence])
