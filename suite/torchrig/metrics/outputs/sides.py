"""What a comparison needs of the two things that it compares, and what it may expect of them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Protocol

from torchrig.metrics.outputs.elements import Source
from torchrig.metrics.outputs.places import Place
from torchrig.protocol import Leaf, Recording
from torchrig.results.document import OutputRules


class RecordingError(Exception):
    """An arm that ran once did not run again as it was asked to."""


@dataclass(frozen=True)
class Run:
    """A recording whose leaves can be read."""

    recording: Recording
    source: Callable[[Leaf], Source]


class Side(Protocol):
    @property
    def label(self) -> str: ...

    @property
    def first(self) -> Recording: ...

    def run(
        self,
        places: Collection[Place],
        keep: bool = True,
        fill: int | None = None,
        jitter: float | None = None,
    ) -> Run:
        """Record those places again, as protocol.Record says. Raises RecordingError."""


@dataclass(frozen=True)
class Terms:
    """A `built_in` case is about torch's operators, and not about its generators.

    `axes` are those in which the arms differ. Arms with the `same_draw_order` put the numbers that
    they draw in the same elements, which another device, layout or a compiler need not do.
    """

    rules: OutputRules
    built_in: bool
    same_target: bool
    same_draw_order: bool
    axes: frozenset[str]
