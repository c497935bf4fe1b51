"""How many untimed calls a step needs to regain its speed after another arm's short turn.

Some need one, while a cache can take five to fill and a branch predictor twenty to learn. So the
turns of a case's first round are long, and their lead-ins are timed too.
"""

from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean, median
from typing import NamedTuple

_BLOCK_NS = 0.1e6  # the noise of a turn hardly depends on its length, so more turns are better
_FIRST_CALLS, _FIRST_NS = 24, (0.2e6, 2.5e6)  # a first round's lead-in, and its least and most time
_LONG_BLOCK_NS = 2e6  # for a step that is slow now and then, so that most blocks have such a call
_UNEVEN = 1.15  # one arm's ratio of mean to median, over another's
_PAUSED_SHARE = 0.1  # of the turns may hold a pause of the machine
_COLD_PARTS = 2
_SHORTEST_PART_NS = 10e3  # the clock's own time would show in a shorter one
_SETTLED, _LAST_BLOCKS = 1.025, 3  # times the median of so many at a turn's end


class Turn(NamedTuple):
    """Untimed calls, and then those of each timed block. Only the last block is recorded."""

    lead_in: int
    blocks: list[int]

    @property
    def calls(self) -> int:
        return self.lead_in + sum(self.blocks)

    def turns_in(self, blocks_ns: Sequence[int]) -> list[Sequence[int]]:
        count = len(self.blocks)
        return [blocks_ns[start : start + count] for start in range(0, len(blocks_ns), count)]


def turn_of(call_ns: float, lead_in: int, long_block: bool) -> Turn:
    """With a `lead_in` of 0, a turn from which it can be learned."""
    block = max(1, round((_LONG_BLOCK_NS if long_block else _BLOCK_NS) / call_ns))
    if lead_in:
        return Turn(lead_in, [block])
    least, most = (ns / call_ns for ns in _FIRST_NS)
    unit = max(1, int(_SHORTEST_PART_NS / call_ns))
    parts = [unit]
    while (left := int(min(max(_FIRST_CALLS, least), most)) - sum(parts)) > 0:
        parts.append(max(unit, min(sum(parts) // 2, left)))
    return Turn(0, [*parts, block])


def settling_calls(shape: Turn, turns: Sequence[Sequence[int]]) -> int:
    """The calls before the first block that is about as fast as a turn's last ones."""
    times = [[ns / calls for ns, calls in zip(each, shape.blocks, strict=True)] for each in turns]
    before = list(accumulate(shape.blocks))
    for index in range(1, len(before) - 1):
        if (
            median(each[index] / median(each[index + 1 :][-_LAST_BLOCKS:]) for each in times)
            <= _SETTLED
        ):
            return before[index - 1]
    return before[-2]


def hides_slow_calls(arms: Sequence[tuple[Turn, Sequence[Sequence[int]]]]) -> bool:
    """Whether whole turns tell another story than the median of their short last blocks."""
    skews = []
    for shape, turns in arms:
        settled = min(_COLD_PARTS, len(shape.blocks) - 1)
        means = sorted(sum(each[settled:]) / sum(shape.blocks[settled:]) for each in turns)
        usual = median(each[-1] for each in turns) / shape.blocks[-1]
        skews.append(fmean(means[: len(means) - int(_PAUSED_SHARE * len(means))]) / usual)
    return max(skews) > _UNEVEN * min(skews)
