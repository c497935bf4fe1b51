"""Values as they are typed in a flag or an id, lists included."""

from torchrig.errors import InputError
from torchrig.results.document import Value
from torchrig.yamlfiles import MAX_DEPTH, read_scalar


def read_value(text: str, depth: int = 0) -> Value:
    """A scalar, or a list such as `[2,3]`."""
    if depth > MAX_DEPTH:
        raise InputError(f"A list is nested deeper than the limit of {MAX_DEPTH}.")
    text = text.strip()
    if not text.startswith("["):
        return read_scalar(text)
    if text.count("[") != text.count("]"):
        raise InputError(f"The brackets of '{text}' don't pair up.")
    if not text.endswith("]"):
        return text
    items = split_at_commas(text[1:-1])
    return [read_value(item, depth + 1) for item in items if item.strip()]


def split_at_commas(text: str) -> list[str]:
    """Not at those inside a list, where its brackets pair up."""
    if text.count("[") != text.count("]"):
        return text.split(",")
    parts: list[str] = []
    for piece in text.split(","):
        if parts and parts[-1].count("[") > parts[-1].count("]"):
            parts[-1] += f",{piece}"
        else:
            parts.append(piece)
    return parts
