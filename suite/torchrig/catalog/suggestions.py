"""What to offer for a name that is unknown. The host and the worker both use it."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 20  # about three lines of a terminal


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence with the choice that `name` resembles, or else with the list of choices."""
    listed = sorted(choices) if isinstance(choices, (set, frozenset)) else [*dict.fromkeys(choices)]
    folded = {choice.lower(): choice for choice in listed}
    if close := get_close_matches(name.lower(), folded, n=1):
        return f"The nearest is {folded[close[0]]!r}."
    listed.sort(key=lambda choice: name.lower() not in choice.lower())  # so that no cut hides these
    more = f" and {len(listed) - _MOST_LISTED} more" * (len(listed) > _MOST_LISTED)
    return f"The choices are {', '.join(map(repr, listed[:_MOST_LISTED]))}{more}." if listed else ""
