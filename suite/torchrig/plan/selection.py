"""Which cases of some suites the selection flags leave."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from torchrig.catalog.suggestions import suggestion
from torchrig.errors import InputError, unknown
from torchrig.plan.axis_names import require_own_values
from torchrig.plan.cases import Case, Value, default_case
from torchrig.plan.keywords import matcher, words_in
from torchrig.plan.suites import CPU_TAG, MAX_CASES, Suite
from torchrig.plan.typed_values import read_value, split_at_commas

_NAMED = 12


@dataclass(frozen=True)
class Selection:
    keywords: str | None = None
    ids: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    threads: tuple[Value, ...] = ()


def select(suites: Sequence[Suite], selection: Selection, across: str | None = None) -> list[Case]:
    """`across` names an axis that the arms choose, which therefore leaves the ids."""
    cases = _tagged([case for suite in suites for case in suite.cases], selection)
    if len(cases) * max(1, len(selection.threads)) > MAX_CASES:
        raise InputError(f"The plan has more cases than the limit of {MAX_CASES:,}.")
    if selection.threads:
        cases = [case.with_values({"threads": n}) for case in cases for n in selection.threads]
    if across:
        if not any(case.has(across) for case in cases):
            raise unknown("axis", across, {k for case in cases for k in (*case.params, *case.axes)})
        cases = [case.without(across) for case in cases if case.has(across)]
    by_id = _distinct(cases)
    if selection.ids:
        by_id = _distinct(
            case
            for case_id in selection.ids
            for case in _exact(case_id, by_id) or _spelt_out(case_id, by_id, selection, across)
        )
    workloads = {name: case.workload.name for name, case in by_id.items()}
    chosen = [by_id[name] for name in matching(selection.keywords, workloads)]
    for case in chosen:
        require_own_values(case, "threads", selection.threads)
    return chosen


def select_one(suites: Sequence[Suite], selection: Selection) -> Case:
    """A whole id after -k means that case, although longer ids may contain it."""
    if any(case.id == selection.keywords for suite in suites for case in suite.cases):
        selection = replace(selection, keywords=None, ids=(str(selection.keywords),))
    cases = {case.id: case for case in select(suites, selection)}
    return cases[only(list(cases))]


def matching(keywords: str | None, workloads: Mapping[str, str]) -> list[str]:
    """Of the ids in `workloads`, which has each one's workload."""
    if keywords is None:
        return list(workloads)
    if kept := list(filter(matcher(keywords), workloads)):
        return kept
    hint = suggestion(words_in(keywords)[0], workloads.values())
    raise InputError(f"-k '{keywords}' matches no case. {hint}")


def only(ids: Sequence[str]) -> str:
    if len(ids) > 1:
        named = "".join(f"\n  {name!r}" for name in ids[:_NAMED]) + "\n  ..." * (len(ids) > _NAMED)
        raise InputError(f"This takes one case, and {len(ids):,} match. Give -k one id:{named}")
    return ids[0]


def values_in(case_id: str) -> dict[str, Value]:
    """Those between an id's brackets, where no text holds a comma."""
    inner = case_id.partition("[")[2].removesuffix("]")
    pairs = (each.partition("=") for each in split_at_commas(inner))
    return {name.strip(): read_value(text) for name, _, text in pairs if name.strip()}


def _tagged(cases: list[Case], selection: Selection) -> list[Case]:
    known = {tag for case in cases for tag in case.tags} | {"all"}
    for tag in selection.tags:
        if tag not in known:
            raise unknown("tag", tag, known)
    if "all" in selection.tags or (selection.ids and not selection.tags):
        return cases
    if selection.tags:
        return [case for case in cases if case.tags.intersection(selection.tags)]
    if usual := [case for case in cases if not case.optional]:
        if selection.keywords and not any(map(matcher(selection.keywords), (c.id for c in usual))):
            usual += [case for case in cases if case.is_built_in and CPU_TAG in case.tags]
        return usual
    raise InputError("Every case has an optional tag. Choose some with --tag.")


def _distinct(cases: Iterable[Case]) -> dict[str, Case]:
    by_id: dict[str, Case] = {}
    for case in cases:
        first = by_id.setdefault(case.id, case)
        if first.definition != case.definition:
            raise InputError(f"Two different cases have the id '{case.id}'. Rename one.")
        if first.output_rules != case.output_rules:
            raise InputError(
                f"Two cases with the id '{case.id}' differ in tolerance or ignore. "
                "Give both the same, or run them apart."
            )
    return by_id


def _exact(case_id: str, by_id: dict[str, Case]) -> list[Case]:
    """An id from a result selects its case again, whatever --threads that run had."""
    if case_id in by_id:
        return [by_id[case_id]]
    threads = case_id.partition("threads=")[2].replace("]", ",").partition(",")[0]
    if threads == "all" or threads.isdecimal():
        for case in (each for each in by_id.values() if "threads" not in each.hidden):
            variant = case.with_values({"threads": threads if threads == "all" else int(threads)})
            if variant.id == case_id:
                return [variant]
    return []


def _spelt_out(
    case_id: str, by_id: dict[str, Case], selection: Selection, across: str | None
) -> list[Case]:
    """A model of the suites, with the id's values in place of its defaults."""
    for known in by_id.values():
        if known.workload.name == case_id.partition("[")[0] and known.kind == "model":
            usual, values = default_case(known.workload), values_in(case_id)
            for name, value in values.items():
                require_own_values(known, name, [value])
            linked = {name: usual.params[name] for name in known.linked}
            case = replace(known, params=usual.params, axes=usual.axes)
            case = case.with_values(linked | values)
            counts = () if "threads" in values else selection.threads
            cases = [case.with_values({"threads": count}) for count in counts] or [case]
            return [each.without(across) if across else each for each in cases]
    raise unknown("case", case_id, by_id)
