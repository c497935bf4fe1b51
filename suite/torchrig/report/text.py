"""Names and messages come from files that anyone may have written. Show them; obey nothing."""

import re
from collections.abc import Callable, Sequence

from torchrig.results.text import visible

_LONGEST_QUOTED = 120  # characters; the tables have the whole text


def visible_lines(text: str) -> list[str]:
    """The same for text that is meant to have lines, such as a traceback."""
    return [visible(line.expandtabs(4)) for line in re.split(r"\r?\n", text.rstrip())]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(parts: Sequence[str]) -> str:
    """As in a sentence. The parts may be clauses, so there is always a comma."""
    return ", ".join([*parts[:-1], f"and {parts[-1]}"]) if len(parts) > 1 else "".join(parts)


def quoted(text: str) -> str:
    """A name or a message, for a sentence that `unquoted` later puts into some format.

    It is set off by two controls, which `visible` leaves in no text.
    """
    if len(text := visible(text)) > _LONGEST_QUOTED:
        text = f"{text[: _LONGEST_QUOTED - 1]}…"
    return f"\x02{text}\x03"


def unquoted(sentence: str, markup: Callable[[str], str] = str) -> str:
    return re.sub("\x02(.*?)\x03", lambda match: markup(match[1]), sentence)
