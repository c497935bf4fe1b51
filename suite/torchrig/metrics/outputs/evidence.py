"""Where two arms' hashes differ, gather no more evidence than the verdict needs.

Each arm runs again, which shows whether it agrees with itself and brings the values. What is still
in doubt then runs in float64, then in float64 with jitter, and last, if an arm varies, twice more
to see by how much.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from torchrig.metrics.outputs import wording
from torchrig.metrics.outputs.elements import Evidence, Source, Standard, Tally, tally
from torchrig.metrics.outputs.places import (
    Place,
    hash_at,
    is_float,
    is_output,
    leaf_at,
    size_of,
    unequal_inputs,
    unreadable,
)
from torchrig.metrics.outputs.sides import RecordingError, Run, Side, Terms
from torchrig.metrics.outputs.tolerances import TOLERANCES, precision_of
from torchrig.protocol import RECORDED_CALLS, Leaf, Recording
from torchrig.results.document import Difference

# Of one arm's values that differ. They wait in its temporary folder: 8 GB of memory in a container.
MOST_BYTES = 3 << 30
MOST_ELEMENTS_IN_FLOAT64 = 1 << 27  # of those still in doubt, which are then kept several times
# For each run and arm, the byte that its new memory is filled with. All spell ordinary floats.
_FILLS = (0x40, 0x41), (0x42, 0x43), (0x44, 0x45)
_ONE_WAY = 0.25  # of a quantized tensor's elements; rounding never moves so many in one direction
# A weight's update can be a millionth of the weight, and so has to show past two roundings.
_WEIGHTS = TOLERANCES["float32"]._replace(tight=2.4e-7)


@dataclass
class Pair:
    """Two arrays of one shape, and what is known of them. `varies` has the arms that do."""

    place: Place
    leaves: tuple[Leaf, Leaf]
    evidence: Evidence
    varies: list[int]
    found: Tally = field(default_factory=Tally)


class EvidenceGatherer:
    """Each place ends as one of the `pairs`, a difference in form, or a doubt."""

    def __init__(self, sides: tuple[Side, Side], terms: Terms) -> None:
        self.pairs: list[Pair] = []
        self.forms: list[Difference] = []
        self.doubts: list[str] = []
        self._sides, self._terms = sides, terms
        self._firsts = sides[0].first, sides[1].first
        self._dtypes = {*self._firsts[0]["dtypes"], *self._firsts[1]["dtypes"]}
        self._undeclared = False  # whether only one arm computes in a coarser dtype
        self._same_inputs = not unequal_inputs(*self._firsts)

    def gather(self, unequal: Sequence[Place]) -> None:
        self._bring_values(unequal)
        self._ask_float64()
        self._measure_spread()

    def variation(self, place: Place, varies: Sequence[int]) -> str:
        where = " and ".join(self._sides[index].label for index in varies)
        part = place.path if is_output(place.path) else f"the variable {place.path}"
        return f"{part} differs from itself from run to run in {where}; `ignore` leaves it out"

    def _bring_values(self, unequal: Sequence[Place]) -> None:
        arrays = {place: found for place in unequal if (found := self._arrays(self._firsts, place))}
        sizes = [{each[i]["hash"]: _bytes(each[i]) for each in arrays.values()} for i in (0, 1)]
        fits = max(sum(each.values()) for each in sizes) <= MOST_BYTES
        every = {place for each in unequal for place in _in_every_call(each.path)}
        runs = [side.run(every, fits, _FILLS[0][index]) for index, side in enumerate(self._sides)]
        seconds, met = [run.recording for run in runs], set()
        for place in unequal:
            varies = [i for i in (0, 1) if _varies(self._firsts[i], seconds[i], place.path)]
            hashes = tuple(hash_at(second, place) for second in seconds)
            if hashes in met and not varies:
                continue  # the same values under another path, or in a later call
            met.add(hashes)
            leaves = self._arrays(seconds, place)
            if why := unreadable(seconds, place):  # such as a disk that is full
                self.doubts.append(f"the hashes differ, but {why}")
            elif varies and not (leaves and fits and _may_round(runs[0], leaves[0])):
                self.doubts.append(self.variation(place, varies))
            elif leaves is None:
                self.forms.append(wording.of_form(place, *(leaf_at(s, place) for s in seconds)))
            elif not fits:
                self.doubts.append(
                    f"the hashes of {place.path} differ, and the values that differ are more than "
                    f"the limit of {MOST_BYTES >> 30} GiB"
                )
            else:
                evidence = Evidence(runs[0].source(leaves[0]), runs[1].source(leaves[1]))
                self.pairs.append(Pair(place, leaves, evidence, varies))
                self._judge(self.pairs[-1])

    def _ask_float64(self) -> None:
        pairs = [pair for pair in self.pairs if pair.found.suspect and is_float(pair.leaves[0])]
        if not pairs or sum(size_of(pair.leaves[0]) for pair in pairs) > MOST_ELEMENTS_IN_FLOAT64:
            return
        try:
            runs = [side.run([pair.place for pair in pairs], jitter=0) for side in self._sides]
            # What only one arm computes in was not declared, and may be the very fault.
            seen = [{*self._dtypes, *run.recording["dtypes"]} for run in runs]
            self._dtypes = seen[0] & seen[1]
            self._undeclared = len({precision_of({"float32", *each}) for each in seen}) > 1
            for pair in pairs:
                before, after = (_in_float64(run, pair) for run in runs)
                if before and after:
                    pair.evidence.references = before, after
            self._drop_varying_references([pair for pair in pairs if pair.varies])
            for pair in pairs:
                self._judge(pair)
            pairs = [pair for pair in pairs if pair.found.unexplained and pair.evidence.references]
            if not pairs or self._undeclared or "rtol" in self._terms.rules:
                return
            jitter = max(self._standard(pair).computed.jitter for pair in pairs)
            for sign in (1, -1):
                run = self._sides[0].run([pair.place for pair in pairs], jitter=sign * jitter)
                for pair in pairs:
                    if moved := _in_float64(run, pair):
                        pair.evidence.jittered.append(moved)
                        self._judge(pair)
                if not (pairs := [pair for pair in pairs if pair.found.unexplained]):
                    return
        except RecordingError:
            return  # not every step can run in float64, and the verdict then rests on less

    def _drop_varying_references(self, pairs: Sequence[Pair]) -> None:
        """Sums in a varying order hold still in float64. What does not is no reference."""
        references = [(pair, pair.evidence.references) for pair in pairs]
        for pair in pairs:
            pair.evidence.references = None
        steady = Standard(TOLERANCES["float32"], TOLERANCES["float32"], None)
        runs = [side.run([pair.place for pair in pairs], jitter=0) for side in self._sides if pairs]
        for pair, sources in references:
            again = [source for run in runs if (source := _in_float64(run, pair))]
            if sources and len(again) == len(sources):
                both = (Evidence(*each) for each in zip(sources, again, strict=True))
                moved = any(
                    tally(size_of(pair.leaves[0]), each, steady).unexplained for each in both
                )
                pair.evidence.references = None if moved else sources

    def _measure_spread(self) -> None:
        pairs = [pair for pair in self.pairs if pair.varies and pair.found.certain]
        for index in sorted({index for pair in pairs for index in pair.varies}):
            for fills in _FILLS[1:]:
                run = self._sides[index].run([pair.place for pair in pairs], fill=fills[index])
                for pair in pairs:
                    own = (pair.evidence.baseline, pair.evidence.candidate)[index]
                    leaf = leaf_at(run.recording, pair.place)
                    if not leaf or leaf.get("shape") != pair.leaves[index]["shape"]:
                        raise RecordingError(self.variation(pair.place, [index]))
                    pair.evidence.repeats.append((own, run.source(leaf)))
        for pair in pairs:
            self._judge(pair)

    def _judge(self, pair: Pair) -> None:
        size, standard = size_of(pair.leaves[0]), self._standard(pair)
        found = pair.found = tally(size, pair.evidence, standard)
        one_way = abs(found.rises - found.falls) > max(2, _ONE_WAY * size)
        if one_way and "quantum" in pair.leaves[0] and standard.rtol is None:
            pair.found = tally(size, pair.evidence, replace(standard, atol=0, rtol=0))

    def _standard(self, pair: Pair) -> Standard:
        rules, leaves = self._terms.rules, pair.leaves
        dtypes = [leaf["dtype"] for leaf in leaves if is_float(leaf) and "quantum" not in leaf]
        own = precision_of(dtypes or ["float32"])
        # A Python float is mostly the item() of a float32 tensor.
        behind = ["float32"] * (leaves[0]["kind"] == "number")
        computed = precision_of([own, *behind, *self._dtypes])
        exact = "float32" if own == "float64" != computed else own
        # One step of a quantized tensor, where the value before rounding was near the middle.
        quantum = 1.01 * max(leaf.get("quantum", 0) for leaf in leaves)
        is_weight = (
            own == "float32" and "requires_grad" in leaves[0] and not is_output(pair.place.path)
        )
        allowed = TOLERANCES[computed]
        return Standard(
            _WEIGHTS if is_weight else TOLERANCES[own],
            allowed._replace(loose=allowed.tight) if self._undeclared else allowed,
            (_WEIGHTS if is_weight else TOLERANCES[exact]) if self._same_inputs else None,
            rules.get("atol", quantum),
            rules.get("rtol"),
        )

    def _arrays(self, recordings: Sequence[Recording], place: Place) -> tuple[Leaf, Leaf] | None:
        """Both leaves, if their elements can be compared one by one."""
        old, new = (leaf_at(recording, place) for recording in recordings)
        if not (old and new and "shape" in old and old["shape"] == new.get("shape")):
            return None
        casts = "autocast" in self._terms.axes and is_float(old) and is_float(new)
        return (old, new) if casts or old["dtype"] == new["dtype"] else None


def _in_every_call(path: str) -> list[Place]:
    return [Place(number, path) for number in range(1, RECORDED_CALLS + 1)]


def _varies(first: Recording, second: Recording, path: str) -> bool:
    return any(hash_at(first, place) != hash_at(second, place) for place in _in_every_call(path))


def _may_round(run: Run, leaf: Leaf) -> bool:
    """Whether values that vary could be sums in a varying order, and not a clock's readings."""
    if leaf["kind"] == "tensor" or not is_float(leaf):
        return is_float(leaf)
    value = run.source(leaf)(0, 1)
    with np.errstate(over="ignore"):
        return bool(value.astype(np.complex64) == value)


def _bytes(leaf: Leaf) -> int:
    return size_of(leaf) * np.dtype(leaf["stored"]).itemsize


def _in_float64(run: Run, pair: Pair) -> Source | None:
    """None where the value did not come from torch's operators, or took another shape."""
    leaf = leaf_at(run.recording, pair.place)
    if leaf and leaf.get("shape") == pair.leaves[0]["shape"]:
        return run.source(leaf) if precision_of([leaf["dtype"]]) == "float64" else None
    return None
