"""Warnings that a candidate gives and its baseline does not."""

import re
from collections.abc import Sequence

from torchrig.protocol import Warned

# What differs between two builds that warn of the same thing: places in files, addresses, and
# numbers that are no part of a word such as float16.
_INCIDENTAL = re.compile(r"\(Triggered internally at .*|\S*/\S*|0x[0-9a-f]+|\b\d+|\W", re.DOTALL)


def new_warnings(baseline: Sequence[Warned], candidate: Sequence[Warned]) -> list[Warned]:
    """Each once. The same text in another category is new: FutureWarning is shown by default."""
    known = set(map(warning_key, baseline))
    return list(
        {warning_key(each): each for each in candidate if warning_key(each) not in known}.values()
    )


def warning_key(warned: Warned) -> tuple[str, str]:
    """Equal for two warnings of the same thing."""
    return warned["category"], _INCIDENTAL.sub("", warned["text"]).lower()
