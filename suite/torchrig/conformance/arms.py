"""An arm as the search sees it: something that evaluates samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from torchrig.conformance.samples import Sample
from torchrig.protocol import Array, Build, Evaluate, Evaluation, Failure

_MOST_SECONDS = 3  # of CPU time, for a sample that usually takes a millisecond
_LONGEST_SECONDS = 1e6  # that a socket is told to wait


class ArmFailed(Exception):
    """It can evaluate nothing at all."""

    def __init__(self, label: str, failure: Failure) -> None:
        self.label, self.failure = label, failure


@dataclass
class Arm:
    """One that is `exclusive` must let go of its device after each batch.

    `coarse` is the arithmetic that its options allow whatever the dtypes, such as TF32.
    """

    label: str
    build: Build
    ask: Callable[[Evaluate], Any]
    timeout: float
    exclusive: bool = False

    def __post_init__(self) -> None:
        self._batches = count()

    @property
    def compiles(self) -> bool:
        return self.build["axes"].get("mode") == "compile"

    @property
    def device(self) -> str:
        return self.build["target"]

    @property
    def coarse(self) -> list[str]:
        return ["tf32"] * (self.device == "cuda" and bool(self.build["options"].get("tf32")))

    def evaluate(
        self,
        samples: Sequence[Sample],
        values: bool = False,
        fresh: bool = False,
        eager: bool = False,
        new_interpreter: bool = False,
    ) -> list[Evaluation]:
        """Each batch finds another byte in new memory, so that reading it unset is unsteady."""
        if not samples:
            return []
        arrays: list[Array] = []
        places: dict[int, int] = {}
        for each in (each for sample in samples for each in sample.inputs.values()):
            if places.setdefault(id(each), len(arrays)) == len(arrays):
                arrays.append(each.array)
        compiles = self.compiles and not eager
        wanted = [
            (each.code(compiles), {name: places[id(it)] for name, it in each.inputs.items()})
            for each in samples
        ]
        seconds = self.timeout if self.compiles else min(self.timeout, _MOST_SECONDS)
        reply = self.ask(
            Evaluate(
                min(_LONGEST_SECONDS, self.timeout + seconds * len(samples)),
                *(self.build, arrays, wanted, seconds, values),
                fill=0x31 + 7 * (next(self._batches) % 11),
                fresh=fresh or new_interpreter or self.exclusive,
                new_interpreter=new_interpreter,
            )
        )
        if reply["status"] != "ok":
            raise ArmFailed(self.label, reply)
        found: list[Evaluation] = reply["found"]
        return found
