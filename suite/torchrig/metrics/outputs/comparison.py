"""Two arms' outputs as one verdict. Hashes come first, since most outputs are bit-identical."""

import math
from collections.abc import Sequence

import numpy as np

from torchrig.metrics.outputs import wording
from torchrig.metrics.outputs.evidence import EvidenceGatherer, Pair
from torchrig.metrics.outputs.places import (
    Place,
    hash_at,
    is_named,
    is_output,
    layout_changes,
    leaf_at,
    places,
    unequal_inputs,
    unreadable,
)
from torchrig.metrics.outputs.sides import RecordingError, Side, Terms
from torchrig.protocol import Recording
from torchrig.results.document import Agreement, Difference, OutputCheck, Verdict

_DIFFERENCES_KEPT = 5
_MAJORITY = 0.9  # of the differing elements, for float64 to be on one arm's side

_Recordings = tuple[Recording, Recording]


def compare_outputs(baseline: Side, candidate: Side, terms: Terms) -> OutputCheck:
    sides, firsts = (baseline, candidate), (baseline.first, candidate.first)
    every, ignore = list(places(*firsts)), terms.rules.get("ignore", [])
    chosen = [each for each in every if not any(is_named(each.path, name) for name in ignore)]
    gatherer = EvidenceGatherer(sides, terms)
    gatherer.doubts += _first_doubts(firsts, chosen, bool(ignore))
    unequal = [
        place
        for place in chosen
        if hash_at(firsts[0], place) != hash_at(firsts[1], place) and not unreadable(firsts, place)
    ]
    try:
        if unequal:
            gatherer.gather(unequal)
        check = _conclusion(sides, terms, gatherer, bool(unequal))
    except RecordingError as error:
        check = unchecked(f"the hashes differ, but {error}")
    paths = [each.path for each in chosen if each.call == 1]
    notes = layout_changes(*firsts, paths, strides="layout" not in terms.axes)
    notes += [
        f"ignore names '{name}', which is no output of this case."
        for name in ignore
        if not any(is_named(each.path, name) for each in every)
    ]
    if any(each["partial"] for each in firsts):
        notes.append("What stays on the device, such as gradients, was not compared.")
    return {**check, "notes": notes} if notes else check


def unchecked(reason: str) -> OutputCheck:
    return {"verdict": "unchecked", "reason": reason, "outputs": None}


def _first_doubts(firsts: _Recordings, chosen: Sequence[Place], ignores: bool) -> list[str]:
    leaves = (leaf_at(first, place) for place in chosen for first in firsts)
    if any(leaf and leaf.get("text") != "None" for leaf in leaves):
        return [why for place in chosen if (why := unreadable(firsts, place))]
    return [
        "ignore leaves nothing to compare"
        if ignores
        else "the step returns nothing and changes no tensor"
    ]


def _conclusion(
    sides: tuple[Side, Side], terms: Terms, seen: EvidenceGatherer, hashes_differ: bool
) -> OutputCheck:
    doubts, wrong = list(seen.doubts), []
    for pair in (pair for pair in seen.pairs if pair.found.unexplained):
        if _is_certain(pair, terms):
            wrong.append(pair)
        elif pair.varies:
            doubts.append(seen.variation(pair.place, pair.varies))
        else:
            where = wording.sentence(wording.of_elements(pair.place, pair.leaves[0], pair.found))
            doubts.append(f"{where}; that may be rounding, and no run in float64 could decide")
    differences = seen.forms + [wording.of_elements(p.place, p.leaves[0], p.found) for p in wrong]
    cause, excuses = _other_cause((sides[0].first, sides[1].first), terms, differences)
    if differences and excuses:
        # Other inputs or draws can change a count or a text too, but not a dtype or a structure.
        doubts.insert(0, cause)
        differences, wrong = [each for each in seen.forms if _is_structural(sides, each)], []
    if differences:
        return _differs(differences, _closer(sides, wrong), cause, _figures(seen))
    if doubts:
        return unchecked(doubts[0])
    verdict: Verdict = "close" if hashes_differ else "identical"
    return {"verdict": verdict, "reason": None, "outputs": _figures(seen)}


def _differs(
    differences: Sequence[Difference], closer: str | None, cause: str, figures: Agreement
) -> OutputCheck:
    earliest: dict[str, Difference] = {}
    for each in sorted(differences, key=lambda each: each["call"]):
        earliest.setdefault(each["path"], each)
    first, *others = earliest.values()
    parts = [
        wording.sentence(first),
        others and f"{len(others):,} more {'parts differ' if others[1:] else 'part differs'}",
        closer and f"float64 agrees with {closer}",
        cause,
    ]
    reason = "; ".join(str(part) for part in parts if part)
    return {
        "verdict": "differs",
        "reason": reason,
        "outputs": {**figures, "agree": False, "reason": reason},
        "closer": closer,
        "differences": [first, *others][:_DIFFERENCES_KEPT],
    }


def _is_certain(pair: Pair, terms: Terms) -> bool:
    """Rounding can move a deep model's single gradients by any share, so they need float64."""
    finite = pair.found.worst and np.isfinite(pair.found.worst[1:]).all()
    needs_float64 = pair.place.path.endswith(".grad") and finite and "rtol" not in terms.rules
    return bool(pair.found.certain) and not (needs_float64 and not pair.evidence.references)


def _is_structural(sides: tuple[Side, Side], difference: Difference) -> bool:
    place = Place(difference["call"], difference["path"])
    old, new = (leaf_at(side.first, place) for side in sides)
    return not old or not new or (old["kind"], old.get("dtype")) != (new["kind"], new.get("dtype"))


def _other_cause(
    firsts: _Recordings, terms: Terms, differences: Sequence[Difference]
) -> tuple[str, bool]:
    """Why values could differ with every operator right, and whether that is to be expected.

    If it is not, it is the finding: a user's seeded results have changed.
    """
    expected = terms.built_in or not terms.same_target or bool(terms.axes)
    old, new = ([call["draws"] for call in first["calls"]] for first in firsts)
    if old != new:
        return "the arms draw other random numbers from the same seed", expected
    if inputs := unequal_inputs(*firsts):
        draws = firsts[0]["setup_draws"] != firsts[1]["setup_draws"]
        why = ", where the arms draw other random numbers from the same seed" * draws
        return f"{inputs[0]} already differs after the setup{why}", expected
    # Where what it returns agrees, the arms did use their draws alike.
    returned = any(leaf["kind"] != "text" for leaf in firsts[0]["calls"][0]["outputs"].values())
    agrees = returned and not any(is_output(each["path"]) for each in differences)
    if any(old) and not terms.same_draw_order and not agrees:
        return "the step draws random numbers, and the arms need not use them alike", True
    return "", False


def _closer(sides: tuple[Side, Side], wrong: Sequence[Pair]) -> str | None:
    count = sum(pair.found.certain for pair in wrong)
    for index, side in enumerate(sides):
        if count and sum(pair.found.nearer[index] for pair in wrong) >= _MAJORITY * count:
            return side.label
    return None


def _figures(seen: EvidenceGatherer) -> Agreement:
    """Over the arrays whose hashes differ. A NaN or a text that differs has no such figures."""
    tallies = [pair.found for pair in seen.pairs]
    figures: Agreement = {"agree": True}
    if seen.forms or any(each.largest_error == math.inf for each in tallies):
        return figures
    errors = [(each.largest_error, each.largest_value) for each in tallies]
    figures["max_abs_error"] = max((error for error, _ in errors), default=0)
    figures["max_rel_error"] = max((error / size for error, size in errors if size), default=0)
    ab, aa, bb = (sum(each.products[place] for each in tallies) for place in range(3))
    if not figures["max_abs_error"]:
        figures["cosine"] = 1.0
    elif 0 < aa * bb < math.inf:
        figures["cosine"] = min(1.0, ab / math.sqrt(aa * bb))
    return figures
