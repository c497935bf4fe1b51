"""Flag values that are lists, with commas between their words."""

from collections.abc import Collection

from torchrig.errors import unknown


def words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def chosen(text: str, kind: str, known: Collection[str]) -> list[str]:
    """Each name once, in any letter case."""
    names = list(dict.fromkeys(words(text.lower()) or [text]))
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)
    return names
