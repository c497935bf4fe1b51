"""Flags that take several words, as the scripts' do. click's take one, and may repeat."""

from collections.abc import Collection, Sequence


def spread(args: Sequence[str], flags: Collection[str]) -> list[str]:
    """Put the flag again before each further word that follows it."""
    words: list[str] = []
    for word in args:
        if len(words) > 1 and words[-2] in flags and not word.startswith("-"):
            words.append(words[-2])
        words.append(word)
    return words
