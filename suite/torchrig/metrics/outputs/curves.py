"""A curve in two arms, point by point, against what the runs of each arm do among themselves."""

import warnings
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from torchrig.metrics.outputs.elements import Array
from torchrig.metrics.outputs.parts import Part, Runs
from torchrig.metrics.outputs.tolerances import Tolerance
from torchrig.protocol import Curve
from torchrig.results.document import CurvePlot, Difference, OutputRules

# How many times the range of an arm's own runs a gap may be. A short curve says less of that range.
_SPREADS, _SPREADS_IF_SHORT, _SHORT = 3, 6, 30
# A candidate's own range counts up to so many times the baseline's. Past that it is the fault.
_WILDER = 3
_NEAR, _NEAR_SHARE, _FARTHEST = 3, 0.02, 200  # points on each side that say how much one varies
_IN_A_ROW = 3  # points past their allowance; fewer may be one of a loss's spikes
_GROSS = 10  # times its allowance, at which one point is enough
_BLIND = 0.5  # of the values; a curve whose noise allows more has not been checked
_NEGLIGIBLE = 1e-7  # of the largest value
_PLOTTED = 1000  # points


def compare_curve(name: str, runs: Runs[Curve], rules: OutputRules, usual: Tolerance) -> Part:
    old, new = runs.baseline[0]["values"], runs.candidate[0]["values"]
    if np.array_equal(old, new, equal_nan=True):
        if old and np.isnan(old).all():
            return Part("unchecked", f"{name} is NaN at every step, in both arms")
        return Part("identical")
    lengths = [{len(each["values"]) for each in side} for side in (runs.own, runs.candidate)]
    if {0} in lengths:
        texts = [f"{len(each):,} values" if each else "absent" for each in (old, new)]
        return _differs(name, f"{name}: {' -> '.join(texts)}", *texts)
    if any(0 in each for each in lengths):
        return Part("unchecked", f"{name} is printed in some runs of an arm, and not in others")
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # where all of a point's values are NaN
        part = _Points(name, runs, min(map(min, lengths)), rules, usual).judged()
    if part.verdict == "differs" or len(old) == len(new):
        return part
    if len(lengths[0]) > 1 or lengths[0] & lengths[1]:
        text = f"The length of {name} varies from run to run, so only its first part was compared."
        return Part("close", text, weight=np.inf) if part.verdict == "close" else part
    texts = [f"{len(each):,} values" for each in (old, new)]
    return _differs(name, f"{name} has {len(old):,} values -> {len(new):,}", *texts)


def _differs(name: str, text: str, baseline: str, candidate: str) -> Part:
    return Part(
        "differs", text, Difference(call=1, path=name, baseline=baseline, candidate=candidate)
    )


class _Points:
    """Those that every run has. Sizes, gaps and ranges have a value for each."""

    def __init__(
        self, name: str, runs: Runs[Curve], count: int, rules: OutputRules, usual: Tolerance
    ) -> None:
        self._name, self._runs, self._count = name, runs, count
        self._rules, self._usual = rules, usual
        self._near = min(max(_NEAR, int(_NEAR_SHARE * count)), _FARTHEST)
        self._old, self._own, self._new = (
            np.array([each["values"][:count] for each in side])
            for side in (runs.baseline, runs.own, runs.candidate)
        )

    def judged(self) -> Part:
        floor = self._floor
        allowed = floor if "rtol" in self._rules else floor + self._factor * self._spread
        if (faults := self._faults(allowed)).any():
            gross = self._faults(allowed + self._usual.gross * self._size).any()
            step = self._onset(int(faults.argmax()))
            if gross or self._runs.jittered or "rtol" in self._rules:
                return self._parting(step, int((self._gap > allowed).sum()))
            text = self._parting(step, 0).text
            return Part("unchecked", f"{text}; that may be rounding. A tolerance would decide")
        if np.median(self._factor * self._noise / self._size) > _BLIND:
            return Part(
                "unchecked",
                f"{self._name} differs from itself from run to run by too much to be compared. "
                "Seed the program",
            )
        first = np.abs(_finite(self._new[0]) - _finite(self._old[0]))
        largest = float(np.nan_to_num(first / self._size).max())
        text = f"{self._name} is up to {_percent(largest)} apart"
        if not np.nan_to_num(first > floor).any():
            return Part("close", f"{text}, which is rounding.", weight=largest)
        cause = "the program varies by itself" if self._noise.any() else "rounding moves it"
        blind = _percent(float(np.median(allowed[-self._near :] / self._size[-self._near :])))
        text += f", which is within what {cause}. At its end, a change under {blind} can't be seen."
        return Part("close", text, weight=1 + largest)

    @cached_property
    def _size(self) -> Array:
        """A value that passes through 0 has the size of its neighbours."""
        sizes = np.nan_to_num(np.abs(_finite(self._old[0])))
        near = np.median(_windows(sizes, _NEAR), axis=1)
        size: Array = np.maximum(np.maximum(sizes, near), _NEGLIGIBLE * sizes.max() or 1e-300)
        return size

    @property
    def _floor(self) -> Array:
        if "rtol" in self._rules:
            sizes = np.nan_to_num(np.abs(_finite(self._old[0])))
            given: Array = self._rules["rtol"] * sizes + self._rules.get("atol", 0)
            return given
        firsts = self._runs.baseline[0], self._runs.candidate[0]
        printing = np.max([each["resolutions"][: self._count] for each in firsts], axis=0)
        floor: Array = self._usual.loose * self._size + 1.01 * printing
        return floor + _NEGLIGIBLE * float(self._size.max())

    @property
    def _factor(self) -> int:
        return _SPREADS if self._count >= _SHORT else _SPREADS_IF_SHORT

    @cached_property
    def _gap(self) -> Array:
        """From the nearest run of the baseline to the nearest of the candidate."""
        old, new = _finite(self._old), _finite(self._new)
        above, below = (
            np.nanmin(a, axis=0) - np.nanmax(b, axis=0) for a, b in ((new, old), (old, new))
        )
        gap = np.nan_to_num(np.maximum(np.maximum(above, below), 0))
        alike = (_kinds(self._own)[:, None] == _kinds(self._new)[None]).any(axis=(0, 1))
        return np.where(alike, gap, np.inf)

    def _range(self, runs: Array) -> Array:
        """The widest near each point, at that point's size."""
        widths = np.nanmax(_finite(runs), axis=0) - np.nanmin(_finite(runs), axis=0)
        widest: Array = _windows(np.nan_to_num(widths) / self._size, self._near).max(axis=1)
        return widest * self._size

    @cached_property
    def _noise(self) -> Array:
        old = self._range(self._old)
        noise: Array = np.maximum(old, np.minimum(self._range(self._new), _WILDER * old))
        return noise

    @cached_property
    def _spread(self) -> Array:
        spread: Array = np.maximum(self._noise, self._range(self._own))
        return spread

    def _faults(self, allowed: Array) -> Array:
        """Where a stretch begins that is past `allowed`. The curve's end may cut one short."""
        past = self._gap > allowed
        lasting = sliding_window_view(np.append(past, [True] * (_IN_A_ROW - 1)), _IN_A_ROW)
        alone = self._gap > _GROSS * (allowed - self._floor)
        faults: Array = past & (lasting.all(axis=1) | alone)
        return faults

    def _onset(self, place: int) -> int:
        """A divergence begins before it is past all doubt."""
        apart = self._gap > self._floor + self._spread
        while place and apart[place - 1]:
            place -= 1
        return place

    def _parting(self, place: int, count: int) -> Part:
        old, new = self._old[0, place], self._new[0, place]
        digits = next((n for n in range(6, 17) if f"{old:.{n}g}" != f"{new:.{n}g}"), 17)
        before, after = f"{old:.{digits}g}", f"{new:.{digits}g}"
        text = f"{self._name} diverges at step {place + 1} of {self._count}: {before} -> {after}"
        if line := self._runs.candidate[0]["text"].split("\n")[place : place + 1]:
            text += f', in the line "{line[0]}"'
        difference = Difference(call=1, path=self._name, baseline=before, candidate=after)
        difference.update({"index": [place + 1], "elements": count, "of": self._count})
        return Part("differs", text, difference)


def plot_of(runs: Sequence[Curve], marked: Sequence[int]) -> CurvePlot:
    """The first run, thinned out but for the `marked` steps, and the range of all runs."""
    count = len(runs[0]["values"])
    steps = {*range(1, count + 1, -(-count // _PLOTTED)), count}
    steps |= {step + side for step in marked for side in (-1, 0) if 0 < step + side <= count}
    seen = [
        [v for run in runs for v in run["values"][step - 1 : step] if np.isfinite(v)]
        for step in sorted(steps)
    ]
    first = (runs[0]["values"][step - 1] for step in sorted(steps))
    plot = CurvePlot(steps=sorted(steps), values=[v if np.isfinite(v) else None for v in first])
    if any(len(set(each)) > 1 for each in seen):
        plot["low"] = [min(each, default=None) for each in seen]
        plot["high"] = [max(each, default=None) for each in seen]
    return plot


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, np.nan)


def _kinds(values: Array) -> Array:
    kinds: Array = np.where(np.isnan(values), 2, np.where(np.isinf(values), np.sign(values), 0))
    return kinds


def _windows(values: Array, near: int) -> Array:
    return sliding_window_view(np.pad(values, near, mode="symmetric"), 2 * near + 1)


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.1 else f"{100 * share:,.0f}%"
