"""One operator in two arms, from its templates to its findings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from torchrig.conformance import kinds
from torchrig.conformance.arms import Arm
from torchrig.conformance.arrays import COMPLEX, DTYPES, HALVES
from torchrig.conformance.differences import ADVANCING, Difference
from torchrig.conformance.findings import finding, kind_of, warning_finding
from torchrig.conformance.forms import forms_of, usable
from torchrig.conformance.judging import CLOSE, Judge, Trial
from torchrig.conformance.samples import Sample
from torchrig.conformance.shrinking import shrink
from torchrig.conformance.unspecified import Rules
from torchrig.conformance.variants import compiled_variants, variants
from torchrig.metrics.new_warnings import new_warnings
from torchrig.protocol import Evaluation, Warned
from torchrig.results.document import Change

_TRIED = 3  # of the samples that show one change, before it is put down to chance
_DRIFT = 0.5  # of a value's size
_SPELT = 12  # characters that an element takes in a script
_BY_KIND = ("values", "gradient")


@dataclass
class Found:
    """Counts are of samples. The `unsteady` ones differ from themselves in one arm."""

    changes: list[Change] = field(default_factory=list)
    warnings: list[Warned] = field(default_factory=list)
    compared: int = 0
    close: int = 0
    unsteady: int = 0
    reason: str = "no sample ran in both arms"  # if none was compared


def samples_for(
    templates: Sequence[Sample], fixed: Sequence[Sample], arm: Arm, rules: Rules, compiled: bool
) -> list[Sample]:
    """The baseline decides what is valid, and every arm gets the same. `fixed` ones don't vary."""
    valid = usable([each for each in map(rules.specified, templates) if each], arm)
    forms = forms_of(valid, arm, rules)
    if compiled:
        return compiled_variants(forms, rules)
    typed = [each.renamed_to(dtype) for each in fixed for dtype in (each.dtype, *each.dtypes)]
    return [*usable(typed, arm), *variants(valid, forms, rules)]


def search(samples: Sequence[Sample], olds: Sequence[Evaluation], judge: Judge) -> Found:
    news, found = judge.new.evaluate(samples), Found()
    trials = list(zip(samples, olds, news, strict=True))
    both = [sample for sample, old, new in trials if old["status"] == new["status"] == "ok"]
    found.compared = sum(map(judge.can_compare, both))
    if uncompiled := next((e for e in (*olds, *news) if e["status"] == "missing"), None):
        found.reason = uncompiled["reason"]
    differences = list(_differences(trials, judge, found))
    ran = sum(old["status"] == "ok" and not s.gradient for s, old, _ in trials)
    found.changes += _changes(differences, judge, found, ran)
    found.changes += _warnings(trials, judge, found)
    return found


def _digest(found: Evaluation) -> object:
    parts = [{**each, "data": ""} for each in found.get("parts", ())]
    return found["status"], parts, found.get("draws")


def _differences(trials: Sequence[Trial], judge: Judge, found: Found) -> Iterator[Difference]:
    """Values move only for samples whose hashes differ, and each arm must then repeat itself."""
    unequal = {at: each for at, each in enumerate(trials) if _digest(each[1]) != _digest(each[2])}
    ran = [at for at, (_, old, new) in unequal.items() if old["status"] == new["status"] == "ok"]
    for at, again in zip(ran, judge.evaluate([trials[at][0] for at in ran]), strict=True):
        unequal[at] = again
        if judge.rules.sets_values and [*map(_digest, again[1:])] != [
            *map(_digest, trials[at][1:])
        ]:
            found.unsteady += 1
            del unequal[at]
    judged = dict(zip(unequal, judge.weigh(list(unequal.values())), strict=True))
    for at, each in judged.items():
        found.close += each == CLOSE
        forward = judged.get(at - 1) if trials[at][0].gradient else None
        follows = isinstance(forward, Difference) and forward.aspect != "strides"
        if isinstance(each, Difference) and not follows:
            yield each


def _plainness(difference: Difference) -> tuple[int, ...]:
    sample = difference.sample
    return (
        kinds.KINDS.index(sample.kind),
        sample.gradient,
        DTYPES.index(sample.dtype),
        not sample.size,
        sample.size,
    )


def _changes(
    differences: Sequence[Difference], judge: Judge, found: Found, ran: int
) -> list[Change]:
    """Groups that shrink to the same kind are one change, as is all that ordinary values show."""
    groups: dict[object, list[Difference]] = defaultdict(list)
    for each in sorted(differences, key=_plainness):
        groups[_key(each, each.sample.kind)].append(each)
    if ("stream", "") in groups:  # other draws are the clearer sign of the same change
        groups["stream", ""] += groups.pop(("stream", ADVANCING), [])
    examples: dict[object, Difference] = {}
    members: dict[object, list[Difference]] = defaultdict(list)
    for group in groups.values():
        ordinary = _key(group[0], kinds.ORDINARY)
        plain = {each.sample.dtype for each in members.get(ordinary, ())}
        members[ordinary] += [each for each in group if each.sample.dtype in plain]
        if not (rest := [each for each in group if each.sample.dtype not in plain]):
            continue
        if example := _example(rest, judge):
            alike = (key for key, each in examples.items() if _shows_the_same(each, example))
            key = next(alike, _key(example, kind_of(example.sample)))
            examples.setdefault(key, example)
            members[key] += rest
        else:
            found.unsteady += len(rest)
    return [
        finding(
            *(example, judge, {example.sample.dtype, *(e.sample.dtype for e in members[key])}),
            count=len(members[key]),
            always=example.aspect == "error" and not found.compared and len(members[key]) >= ran,
        )
        for key, example in examples.items()
    ]


def _key(difference: Difference, kind: str) -> object:
    if difference.aspect in _BY_KIND:
        return (
            difference.aspect,
            kind,
            kind != kinds.ORDINARY and difference.sample.dtype in COMPLEX,
        )
    return difference.aspect, difference.cause


def _shows_the_same(one: Difference, other: Difference) -> bool:
    return one.is_like(other) and (one.seen == other.seen or all(map(_is_drift, (one, other))))


def _is_drift(difference: Difference) -> bool:
    """Whether it looks like the error of a sum in 16 bits, which inputs of any kind may show."""
    if not (found := difference.suspect) or found.precision not in HALVES:
        return False
    old, new = (complex(each[found.worst]) for each in (found.old, found.new))
    return abs(old - new) < _DRIFT * min(abs(old), abs(new))


def _example(group: Sequence[Difference], judge: Judge) -> Difference | None:
    """One that shows in new processes, as it will for whoever runs its script."""
    for difference in group[:: max(1, len(group) // _TRIED)][:_TRIED]:
        is_slow = any(each.startswith("hangs") for each in difference.seen)
        small = difference if is_slow else shrink(difference, judge)
        for each in dict.fromkeys([small, difference]):
            if _is_confirmed(each, judge):
                return each
    return None


def _is_confirmed(difference: Difference, judge: Judge) -> bool:
    for _ in range(1 if difference.is_harmless else 2):
        (again,) = judge.judge([difference.sample], fresh=True)
        if not (isinstance(again, Difference) and again.is_like(difference)):
            return False
        if difference.suspect and _bytes(again) != _bytes(difference):
            return False
    return not difference.suspect or _holds_in_a_new_interpreter(difference, judge)


def _holds_in_a_new_interpreter(difference: Difference, judge: Judge) -> bool:
    """A stray read may find the address of a library, which only a new interpreter moves.

    The baseline is enough: if only the candidate reads such a thing, that is a real change.
    """
    samples = [difference.sample]
    olds = judge.old.evaluate(samples, True, new_interpreter=True)
    news = judge.new.evaluate(samples, True, fresh=True)
    (again,) = judge.weigh(list(zip(samples, olds, news, strict=True)))
    return isinstance(again, Difference) and _bytes(again) == _bytes(difference)


def _bytes(difference: Difference) -> tuple[bytes, ...]:
    """Of the whole part, since a read of freed memory may move only some of its elements."""
    found = difference.suspect
    return (found.old.tobytes(), found.new.tobytes()) if found else ()


def _warnings(trials: Sequence[Trial], judge: Judge, found: Found) -> Iterator[Change]:
    """Those that the baseline gives for no sample, on samples that it runs."""
    known = [each for _, old, _ in trials for each in old.get("warnings", ())]
    heard = [
        (s, each)
        for s, old, new in trials
        if old["status"] == "ok"
        for each in new.get("warnings", ())
    ]
    distinct = list({each["text"]: each for each in known}.values())
    found.warnings = new_warnings(
        distinct, list({w["text"]: w for _, w in reversed(heard)}.values())
    )
    for warned in found.warnings:
        giving = [sample for sample, each in heard if each["text"] == warned["text"]]
        example = min(giving, key=lambda e: (len(e.code()) + _SPELT * e.size, e.dtype != "float32"))
        yield warning_finding(example, warned, judge, {e.dtype for e in giving}, len(giving))
