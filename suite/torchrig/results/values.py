"""A parameter's value as ids, labels and flags spell it."""

from torchrig.results.document import Value


def spell(value: Value) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(spell, value))}]"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
