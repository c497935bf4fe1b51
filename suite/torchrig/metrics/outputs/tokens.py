"""The tokens that two arms choose after the same text. A near tie between two is rounding."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchrig.metrics.outputs.parts import Part
from torchrig.metrics.outputs.tolerances import TOLERANCES, precision_of
from torchrig.protocol import Decoded

_LEAST_SIZE = 10  # a logit is a sum of terms of about this size, even where it is near 0

Choices = Sequence[Sequence[Decoded]]  # by prompt, and then by place in the text


class Parting(NamedTuple):
    """Both count from 0."""

    prompt: int
    place: int


def compare_tokens(old: Choices, new: Choices, dtypes: Sequence[str]) -> Iterator[Part | Parting]:
    """Each prompt's agreement, or the first place at which its texts part."""
    share = TOLERANCES[precision_of(["float32", *dtypes])].loose
    for number, (before, after) in enumerate(zip(old, new, strict=True)):
        pairs = list(zip(before, after, strict=True))
        unequal = [place for place, (a, b) in enumerate(pairs) if a["token"] != b["token"]]
        if before[0]["prompt"] != after[0]["prompt"]:
            text = f"the tokenizers make other tokens of prompt {number + 1}"
            yield Part("differs", text)
        elif real := [place for place in unequal if not _is_tie(*pairs[place], share)]:
            yield Parting(number, real[0])
        elif unequal:
            yield Part(
                "close",
                f"At token {unequal[0] + 1} after prompt {number + 1}, two tokens are all but tied "
                "and the arms choose differently. That is rounding, but their texts part there.",
                weight=1,
            )
        elif all(math.isnan(each["best"][0][1]) for each in (*before, *after)):
            yield Part("unchecked", f"the logits after prompt {number + 1} are NaN in both arms")
        elif all(str(a["best"]) == str(b["best"]) for a, b in pairs):  # NaN equals itself here
            yield Part("identical")
        else:
            moved = any(_has_moved(a["best"][0][1], b["best"][0][1], share) for a, b in pairs)
            text = "The tokens are the same, but their logits differ by more than rounding."
            yield Part("close", text * moved)


def _is_tie(old: Decoded, new: Decoded, share: float) -> bool:
    """In both arms: a fault could make a tie in one."""
    for own, other in ((old, new), (new, old)):
        logits = {int(token): logit for token, logit in own["best"]}
        if other["token"] not in logits or _has_moved(
            own["best"][0][1], logits[other["token"]], share
        ):
            return False
    return True


def _has_moved(old: float, new: float, share: float) -> bool:
    return not abs(old - new) <= share * max(_LEAST_SIZE, min(abs(old), abs(new)))
