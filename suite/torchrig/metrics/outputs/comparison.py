"""Compare two arms' outputs, asking for no more evidence than the verdict needs.

Hashes come first. Where they differ, each arm runs again, which shows whether it agrees with
itself and brings the values. What is still in doubt then runs in float64, then in float64 with
jitter, and last, if an arm varies, twice more to see by how much.
"""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from torchrig.metrics.outputs import wording
from torchrig.metrics.outputs.elements import Evidence, Source, Standard, Tally, tally
from torchrig.metrics.outputs.places import (
    Place,
    hash_at,
    is_named,
    layout_changes,
    leaf_at,
    places,
    size_of,
    unequal_inputs,
)
from torchrig.metrics.outputs.tolerances import TOLERANCES, precision_of
from torchrig.protocol import Leaf, Recording
from torchrig.results.document import Agreement, Difference, OutputCheck, OutputRules

# Of one arm's values that differ. They wait in its temporary folder: 8 GB of memory in a container.
MOST_BYTES = 3 << 30
MOST_ELEMENTS_IN_FLOAT64 = 1 << 27  # of those still in doubt, which are then kept several times
_DIFFERENCES_KEPT = 5
_MAJORITY = 0.9  # of the differing elements, for float64 to be on one arm's side
# A byte for each run, with which its new memory is filled. All spell ordinary floats.
_FILLS = (0x40, 0x41), (0x42, 0x43), (0x44, 0x45)


class RecordingError(Exception):
    """An arm that ran once did not run again as it was asked to."""


@dataclass(frozen=True)
class Run:
    """A recording whose kept leaves can be read."""

    recording: Recording
    source: Callable[[Leaf], Source]


class Side(Protocol):
    @property
    def label(self) -> str: ...

    @property
    def first(self) -> Recording: ...

    def run(self, keep: Sequence[str], fill: int | None = None, jitter: float | None = None) -> Run:
        """As protocol.Record. Raises RecordingError."""


@dataclass(frozen=True)
class Terms:
    """What may be expected of two arms.

    A `built_in` case is about torch's operators, and not about its generators. Only arms that are
    `alike`, in device and axes, promise the same draws. `axes` are those in which the arms differ.
    """

    rules: OutputRules
    built_in: bool
    same_target: bool
    axes: frozenset[str]

    @property
    def alike(self) -> bool:
        return self.same_target and not self.axes


@dataclass
class _Pair:
    """Two arrays of one shape, and what is known of them. `varies` has the arms that do."""

    place: Place
    leaves: tuple[Leaf, Leaf]
    evidence: Evidence
    varies: list[int]
    found: Tally


def compare_outputs(baseline: Side, candidate: Side, terms: Terms) -> OutputCheck:
    try:
        return _Comparison((baseline, candidate), terms).run()
    except RecordingError as error:
        return unchecked(f"the hashes differ, but {error}")


def unchecked(reason: str) -> OutputCheck:
    return {"verdict": "unchecked", "reason": reason, "outputs": None}


class _Comparison:
    def __init__(self, sides: tuple[Side, Side], terms: Terms) -> None:
        self._sides, self._terms = sides, terms
        self._firsts = sides[0].first, sides[1].first
        self._dtypes = {*self._firsts[0]["dtypes"], *self._firsts[1]["dtypes"]}
        self._unequal_inputs = unequal_inputs(*self._firsts)
        self._doubts: list[str] = []
        self._forms: list[Difference] = []
        self._pairs: list[_Pair] = []

    def run(self) -> OutputCheck:
        every, ignore = list(places(*self._firsts)), self._terms.rules.get("ignore", [])
        chosen = [each for each in every if not any(is_named(each.path, name) for name in ignore)]
        unequal = self._by_hashes(chosen)
        if unequal:
            self._meet(unequal)
            self._ask_float64()
            self._measure_spread()
        check = self._conclusion(bool(unequal))
        paths = [each.path for each in chosen if each.call == 1]
        notes = layout_changes(*self._firsts, paths, strides="layout" not in self._terms.axes)
        notes += [
            f"ignore names '{name}', which is no output of this case."
            for name in ignore
            if not any(is_named(each.path, name) for each in every)
        ]
        if any(each["partial"] for each in self._firsts):
            notes.append("What stays on the device, such as gradients, was not compared.")
        if notes:
            check["notes"] = notes
        return check

    def _by_hashes(self, chosen: Sequence[Place]) -> list[Place]:
        """The places whose hashes differ. What can't be compared at all becomes a doubt."""
        unequal, has_data = [], False
        for place in chosen:
            leaves = [leaf_at(first, place) for first in self._firsts]
            if why := _unreadable(self._firsts, place):
                self._doubts.append(why)
            elif len({leaf and leaf["hash"] for leaf in leaves}) > 1:
                unequal.append(place)
            has_data |= any(leaf and leaf.get("text") != "None" for leaf in leaves)
        if not has_data:
            left_out = "ignore leaves nothing to compare" * bool(self._terms.rules.get("ignore"))
            self._doubts.append(left_out or "the step returns nothing and changes no tensor")
        return unequal

    def _meet(self, unequal: Sequence[Place]) -> None:
        arrays = {p: leaves for p in unequal if (leaves := self._arrays(self._firsts, p))}
        sizes = {leaves[0]["hash"]: _bytes(leaves[0]) for leaves in arrays.values()}
        sizes_after = {leaves[1]["hash"]: _bytes(leaves[1]) for leaves in arrays.values()}
        fits = max(sum(sizes.values()), sum(sizes_after.values())) <= MOST_BYTES
        keep = _paths(arrays) if fits else []
        self._runs = [
            side.run(keep, fill) for side, fill in zip(self._sides, _FILLS[0], strict=True)
        ]
        seconds = [run.recording for run in self._runs]
        met = set()
        for place in unequal:
            hashes = tuple(hash_at(second, place) for second in seconds)
            varies = [index for index in (0, 1) if self._varies(index, place.path)]
            leaves = self._arrays(seconds, place)
            if hashes in met and not varies:
                continue  # the same values under another path, or in a later call
            met.add(hashes)
            if why := _unreadable(seconds, place):  # such as a disk that is full
                self._doubts.append(f"its hashes differ, but {why}")
            elif varies and not (leaves and place in arrays and self._may_round(place, leaves)):
                self._doubts.append(self._variation(place, varies))
            elif leaves is None:
                self._forms.append(wording.of_form(place, *(leaf_at(s, place) for s in seconds)))
            elif not fits:
                limit = f"{MOST_BYTES >> 30} GiB"
                self._doubts.append(f"the hashes of {place.path} differ, and more than {limit} do")
            else:
                sources = [run.source(leaf) for run, leaf in zip(self._runs, leaves, strict=True)]
                pair = _Pair(place, leaves, Evidence(sources[0], sources[1]), varies, Tally())
                self._pairs.append(self._judged(pair))

    def _ask_float64(self) -> None:
        pairs = [pair for pair in self._pairs if pair.found.suspect and _is_float(pair.leaves[0])]
        if not pairs or sum(size_of(pair.leaves[0]) for pair in pairs) > MOST_ELEMENTS_IN_FLOAT64:
            return
        try:
            runs = [
                side.run(_paths(pair.place for pair in pairs), jitter=0) for side in self._sides
            ]
            # What only one arm computes in was not declared, and may be the very fault.
            self._dtypes |= set(runs[0].recording["dtypes"]) & set(runs[1].recording["dtypes"])
            for pair in pairs:
                before, after = (_in_float64(run, pair) for run in runs)
                pair.evidence.references = (before, after) if before and after else None
                self._judged(pair)
            pairs = [pair for pair in pairs if pair.found.unexplained and pair.evidence.references]
            if not pairs or self._terms.rules.get("rtol") is not None:
                return
            jitter = max(self._standard(pair).computed.jitter for pair in pairs)
            keep = _paths(pair.place for pair in pairs)
            runs = [self._sides[0].run(keep, jitter=sign * jitter) for sign in (1, -1)]
        except RecordingError:
            return  # not every step can run in float64, and the verdict then rests on less
        for pair in pairs:
            pair.evidence.jittered = [each for run in runs if (each := _in_float64(run, pair))]
            self._judged(pair)

    def _measure_spread(self) -> None:
        pairs = [pair for pair in self._pairs if pair.varies and pair.found.certain]
        keep = _paths(pair.place for pair in pairs)
        for index in {index for pair in pairs for index in pair.varies}:
            for fills in _FILLS[1:]:
                run = self._sides[index].run(keep, fills[index])
                for pair in pairs:
                    own = (pair.evidence.baseline, pair.evidence.candidate)[index]
                    leaf = leaf_at(run.recording, pair.place)
                    if not leaf or leaf.get("shape") != pair.leaves[index]["shape"]:
                        raise RecordingError(self._variation(pair.place, [index]))
                    pair.evidence.repeats = [*pair.evidence.repeats, (own, run.source(leaf))]
        for pair in pairs:
            self._judged(pair)

    def _conclusion(self, hashes_differ: bool) -> OutputCheck:
        wrong = [pair for pair in self._pairs if self._is_certain(pair)]
        doubts = self._doubts + [
            self._doubt(pair)
            for pair in self._pairs
            if pair.found.unexplained and not self._is_certain(pair)
        ]
        cause = self._other_cause()
        if wrong and cause and (self._terms.built_in or not self._terms.alike):
            doubts, wrong = [cause, *doubts], []
        differences = [wording.of_elements(p.place, p.leaves[0], p.found) for p in wrong]
        differences = sorted(self._forms + differences, key=lambda each: each["call"])
        figures = self._figures()
        if differences:
            closer = self._closer(wrong)
            others = len({each["path"] for each in differences}) - 1
            reason = "; ".join(
                [wording.sentence(differences[0])]
                + [f"{others:,} more {'parts differ' if others > 1 else 'part differs'}"]
                * bool(others)
                + [f"float64 agrees with {closer}"] * bool(closer)
                + [cause] * bool(cause)
            )
            firsts = {each["path"]: each for each in reversed(differences)}
            return {
                "verdict": "differs",
                "reason": reason,
                "outputs": {**figures, "agree": False, "reason": reason},
                "closer": closer,
                "differences": [e for e in differences if firsts[e["path"]] is e][
                    :_DIFFERENCES_KEPT
                ],
            }
        if doubts:
            return unchecked(doubts[0])
        return {
            "verdict": "close" if hashes_differ else "identical",
            "reason": None,
            "outputs": figures,
        }

    def _is_certain(self, pair: _Pair) -> bool:
        """Rounding can move a deep model's single gradients by any share, so they need float64."""
        user_set = self._terms.rules.get("rtol") is not None
        finite = pair.found.worst and np.isfinite(pair.found.worst[1:]).all()
        needs_more = pair.place.path.endswith(".grad") and finite and not user_set
        return bool(pair.found.certain) and not (needs_more and not pair.evidence.references)

    def _doubt(self, pair: _Pair) -> str:
        if pair.varies:
            return self._variation(pair.place, pair.varies)
        seen = wording.sentence(wording.of_elements(pair.place, pair.leaves[0], pair.found))
        return f"{seen}; that may be rounding, and the case could not run in float64 to decide"

    def _other_cause(self) -> str:
        """Why values could differ with every operator right."""
        old, new = ([call["draws"] for call in first["calls"]] for first in self._firsts)
        if old != new:
            return "the arms draw other random numbers from the same seed"
        if any(old) and not self._terms.alike:
            return "the step draws random numbers, and the arms need not use them alike"
        if not self._unequal_inputs:
            return ""
        draws = self._firsts[0]["setup_draws"] != self._firsts[1]["setup_draws"]
        why = ", where the arms draw other random numbers from the same seed" * draws
        return f"{self._unequal_inputs[0]} already differs after the setup{why}"

    def _closer(self, wrong: Sequence[_Pair]) -> str | None:
        count = sum(pair.found.certain for pair in wrong)
        for index, side in enumerate(self._sides):
            if count and sum(pair.found.nearer[index] for pair in wrong) >= _MAJORITY * count:
                return side.label
        return None

    def _figures(self) -> Agreement:
        """Over the arrays whose hashes differ."""
        tallies = [pair.found for pair in self._pairs]
        errors = [min(each.largest_error, sys.float_info.max) for each in tallies]
        shares = [
            e / t.largest_value for e, t in zip(errors, tallies, strict=True) if t.largest_value
        ]
        figures: Agreement = {"agree": True}
        if self._forms and not tallies:
            return figures
        figures["max_abs_error"], figures["max_rel_error"] = (
            max(errors, default=0),
            max(shares, default=0),
        )
        ab, aa, bb = (sum(each.products[place] for each in tallies) for place in range(3))
        if not any(errors):
            figures["cosine"] = 1.0
        elif 0 < aa * bb < math.inf:
            figures["cosine"] = min(1.0, ab / math.sqrt(aa * bb))
        return figures

    def _judged(self, pair: _Pair) -> _Pair:
        pair.found = tally(size_of(pair.leaves[0]), pair.evidence, self._standard(pair))
        return pair

    def _standard(self, pair: _Pair) -> Standard:
        rules, leaves = self._terms.rules, pair.leaves
        dtypes = [leaf["dtype"] for leaf in leaves if _is_float(leaf) and "quantum" not in leaf]
        own = precision_of(dtypes or ["float32"])
        # A Python float is mostly the item() of a float32 tensor.
        behind = ["float32"] * (leaves[0]["kind"] == "number")
        computed = precision_of([own, *behind, *self._dtypes])
        exact = "float32" if own == "float64" != computed else own
        # One step of a quantized tensor, where the value before rounding was near the middle.
        quantum = 1.01 * max(leaf.get("quantum", 0) for leaf in leaves)
        standard = Standard(
            TOLERANCES[own],
            TOLERANCES[computed],
            None if self._unequal_inputs else TOLERANCES[exact],
        )
        return replace(standard, atol=rules.get("atol", quantum), rtol=rules.get("rtol"))

    def _arrays(self, recordings: Sequence[Recording], place: Place) -> tuple[Leaf, Leaf] | None:
        """Both leaves, if their elements can be compared one by one."""
        old, new = (leaf_at(recording, place) for recording in recordings)
        if not (old and new and "shape" in old and old["shape"] == new.get("shape")):
            return None
        casts = "autocast" in self._terms.axes and _is_float(old) and _is_float(new)
        return (old, new) if casts or old["dtype"] == new["dtype"] else None

    def _varies(self, index: int, path: str) -> bool:
        runs = self._firsts[index], self._runs[index].recording
        every = (Place(number, path) for number in range(1, len(runs[0]["calls"]) + 1))
        return any(hash_at(runs[0], place) != hash_at(runs[1], place) for place in every)

    def _may_round(self, place: Place, leaves: tuple[Leaf, Leaf]) -> bool:
        """Whether values that vary could be a sum in a varying order, and not a clock's."""
        if leaves[0]["kind"] == "tensor" or not _is_float(leaves[0]):
            return _is_float(leaves[0])
        values = self._runs[0].source(leaves[0])(0, 1)
        with np.errstate(over="ignore"):
            return bool(values.astype(np.complex64) == values)

    def _variation(self, place: Place, varies: Sequence[int]) -> str:
        where = " and ".join(dict.fromkeys(self._sides[index].label for index in varies))
        return f"{place.path} differs from itself from run to run in {where}"


def _unreadable(recordings: Sequence[Recording], place: Place) -> str | None:
    for leaf in (leaf_at(recording, place) for recording in recordings):
        if leaf and leaf["kind"] == "unreadable":
            return f"{place.path} can't be read: {leaf['text']}"
    return None


def _paths(chosen: Iterable[Place]) -> list[str]:
    return sorted({place.path for place in chosen})


def _is_float(leaf: Leaf) -> bool:
    return "quantum" in leaf or any(word in leaf.get("dtype", "") for word in ("float", "complex"))


def _bytes(leaf: Leaf) -> int:
    return size_of(leaf) * np.dtype(leaf["stored"]).itemsize


def _in_float64(run: Run, pair: _Pair) -> Source | None:
    """None where the value did not come from torch's operators, or took another shape."""
    leaf = leaf_at(run.recording, pair.place)
    if leaf and leaf.get("shape") == pair.leaves[0]["shape"] and "quantum" not in leaf:
        return run.source(leaf) if precision_of([leaf["dtype"]]) == "float64" else None
    return None
