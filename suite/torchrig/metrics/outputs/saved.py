"""The files that a program saved in two arms, against what each arm's runs do among themselves."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from torchrig.metrics.outputs import wording
from torchrig.metrics.outputs.elements import Evidence, Source, Standard, Tally, tally
from torchrig.metrics.outputs.parts import Part, Runs, allowance, is_ignored
from torchrig.metrics.outputs.places import Place, is_float, size_of
from torchrig.metrics.outputs.tolerances import TOLERANCES, precision_of
from torchrig.protocol import Leaf
from torchrig.results.document import OutputRules

# How many times the largest gap between an arm's own runs a gap may be. A few elements say less.
_SPREADS, _SPREADS_IF_FEW, _FEW = 4, 10, 100
_WILDER = 3  # as for curves


class Saved(NamedTuple):
    """By one run."""

    leaves: Mapping[str, Leaf]
    checkpoints: Sequence[str]
    source: Callable[[Leaf], Source]


def compare_saved(runs: Runs[Saved], rules: OutputRules, dtypes: Sequence[str]) -> Iterator[Part]:
    for path in {**runs.baseline[0].leaves, **runs.candidate[0].leaves}:
        if not is_ignored(path, rules):
            yield _part(path, runs, rules, dtypes)


def _part(path: str, runs: Runs[Saved], rules: OutputRules, dtypes: Sequence[str]) -> Part:
    old, new = runs.baseline[0].leaves.get(path), runs.candidate[0].leaves.get(path)
    every = [each.leaves.get(path) for each in (*runs.own, *runs.candidate)]
    for leaf in every:
        if leaf and leaf["kind"] == "unreadable":
            return Part("unchecked", f"{path} can't be read: {leaf['text']}")
    if _hash(old) == _hash(new):
        return Part("identical")
    if old and "shape" in old and all(e and _form(e) == _form(old) for e in every):
        return _Arrays(path, runs, rules, dtypes).judged()
    if _varies(path, runs.baseline):
        return _varying(path)
    if _varies(path, runs.own):
        return Part("close", f"Rounding alone changes {path}.")
    leaf = old or new
    if leaf and not (old and new) and leaf["kind"] != "tensor" and _is_in_checkpoints(path, runs):
        arm = "baseline" if old else "candidate"
        return Part("close", f"Only the {arm} saves {path}, which is no tensor.")
    difference = wording.of_form(Place(1, path), old, new)
    return Part("differs", wording.sentence(difference), difference)


def _hash(leaf: Leaf | None) -> str | None:
    return leaf["hash"] if leaf else None


def _form(leaf: Leaf) -> tuple[object, object]:
    return leaf.get("shape"), leaf.get("dtype")


def _varies(path: str, runs: Sequence[Saved]) -> bool:
    return len({_hash(each.leaves.get(path)) for each in runs}) > 1


def _varying(path: str) -> Part:
    text = f"{path} differs from itself from run to run. Seed the program, or ignore that part"
    return Part("unchecked", text)


def _is_in_checkpoints(path: str, runs: Runs[Saved]) -> bool:
    """Releases add settings to the state of optimizers and schedulers all the time."""
    both = set(runs.baseline[0].checkpoints) & set(runs.candidate[0].checkpoints)
    return path.startswith(tuple(f"{name}{mark}" for name in both for mark in ".["))


class _Arrays:
    def __init__(
        self, path: str, runs: Runs[Saved], rules: OutputRules, dtypes: Sequence[str]
    ) -> None:
        self._path, self._runs, self._rules = path, runs, rules
        leaves = [side[0].leaves[path] for side in (runs.baseline, runs.candidate)]
        self._leaf = leaves[0]
        is_tensor = self._leaf["kind"] == "tensor" and is_float(self._leaf)
        own = self._leaf["dtype"] if is_tensor and "quantum" not in self._leaf else "float32"
        self._own, self._usual = TOLERANCES[precision_of([own])], allowance([own, *dtypes])
        self._step = 1.01 * max(e.get("quantum", e.get("resolution", 0)) for e in leaves)

    def judged(self) -> Part:
        runs, size = self._runs, size_of(self._leaf)
        natural, theirs, moved = (
            [self._tally(side[0], other, 0) for other in others]
            for side, others in (
                (runs.baseline, runs.baseline[1:]),
                (runs.candidate, runs.candidate[1:]),
                (runs.baseline, runs.jittered),
            )
        )
        noise = max(_largest(natural), min(_largest(theirs), _WILDER * _largest(natural)))
        spread = max(noise, _largest(moved)) * (_SPREADS if size >= _FEW else _SPREADS_IF_FEW)
        found = self._tally(runs.baseline[0], runs.candidate[0], spread)
        if found.unexplained:
            difference = wording.of_elements(Place(1, self._path), self._leaf, found)
            if found.certain or runs.jittered:
                return Part("differs", wording.sentence(difference), difference)
            text = f"{wording.sentence(difference)}; that may be rounding. A tolerance would decide"
            return Part("unchecked", text)
        if any(each.certain for each in natural):
            return _varying(self._path)
        if any(each.certain for each in moved) and "rtol" not in self._rules:
            text = "Rounding alone moves some saved values by over 1%, so a smaller change can't"
            return Part("close", f"{text} be seen in those.", weight=1)
        return Part("close")

    def _tally(self, one: Saved, other: Saved, spread: float) -> Tally:
        before, after = (each.source(each.leaves[self._path]) for each in (one, other))
        atol = self._rules.get("atol", self._step + spread)
        standard = Standard(self._own, self._usual, None, atol, self._rules.get("rtol"))
        return tally(size_of(self._leaf), Evidence(before, after), standard)


def _largest(tallies: Sequence[Tally]) -> float:
    return max((each.largest_error for each in tallies), default=0)
