"""The environments that a bisection searches, from the good one to the bad one."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date

from packaging.version import Version

from torchrig.environments import releases
from torchrig.environments.context import BuildContext
from torchrig.environments.index import newest_torch, nightly_of, versions_between
from torchrig.environments.named import Named
from torchrig.environments.spec_syntax import ParsedSpec, parse_spec
from torchrig.environments.specs import EnvironmentSpec, resolve
from torchrig.errors import BuildError, InputError
from torchrig.investigate.commit_lines import commit_line, differ_in_revision
from torchrig.investigate.lines import Line, line_of
from torchrig.investigate.package_lines import package_line

_DAY = re.compile(r"(?:nightly:)?(\d{4}-\d\d-\d\d|\d{8})")


def first_line(
    good: str | None,
    bad: str | None,
    listed: Sequence[str],
    requirements: Sequence[str],
    named: Mapping[str, Named],
    context: BuildContext,
) -> Line:
    """Over whatever the ends differ in."""
    if good and bad and not listed:
        ends = parse_spec(good), parse_spec(bad)
        ends = _dated(ends[0], ends[0], context), _dated(ends[1], ends[0], context)
        good, bad = (end.typed() for end in ends)
        if not _differ_in_release(*ends):
            if ends[1].keys.keys() <= {"rev"} and ends[0].keys.get("rev") != ends[1].keys.get(
                "rev"
            ):
                bad = _with_keys_of(*ends).typed()
            specs = resolve([good, bad], requirements, named)
            if differ_in_revision(*specs):
                return commit_line(specs[0], specs[1], context)
            if all(spec.locked for spec in specs):
                one, other = _with_one_python([good, bad], specs, context.say)
                return package_line(one, other, context)
    return line_of(search_range(good, bad, listed, requirements, named, context))


def _differ_in_release(good: ParsedSpec, bad: ParsedSpec) -> bool:
    """In that and in no other package. A bare release takes the keys of the good one."""
    added = [(sorted(end.requirements), end.repeated) for end in (good, bad)]
    is_alike = added[0] == added[1] or bad == ParsedSpec(bad.source)
    are_releases = releases.is_release(good.source) and releases.is_release(bad.source)
    return are_releases and good.source != bad.source and is_alike


def _with_keys_of(good: ParsedSpec, bad: ParsedSpec) -> ParsedSpec:
    """For an end that names only its revision."""
    if good.source != bad.source or bad.repeated or bad.requirements or bad.variables:
        return bad
    keys = {key: value for key, value in good.keys.items() if key not in ("rev", "label")}
    return replace(good, keys={**keys, **bad.keys})


def _dated(end: ParsedSpec, good: ParsedSpec, context: BuildContext) -> ParsedSpec:
    """A date stands for the nightly of that day, or the last before it."""
    if not (found := _DAY.fullmatch(end.source)):
        return end
    try:
        day = date.fromisoformat(found[1])
    except ValueError as error:
        raise InputError(f"{found[1]} is not a date: {error}.") from error
    keys = {**good.keys, **end.keys}
    spec = EnvironmentSpec(
        "", index=keys.get("index"), python=keys.get("python", releases.DEFAULT_PYTHON)
    )
    if version := nightly_of(int(f"{day:%Y%m%d}"), newest_torch(spec, context)):
        return replace(end, source=str(version))
    raise InputError(
        f"The index has no nightly of torch from {day} or before. Name a nightly index with the "
        "key index, such as PyTorch's https://download.pytorch.org/whl/nightly/cpu."
    )


def search_range(
    good: str | None,
    bad: str | None,
    listed: Sequence[str],
    requirements: Sequence[str],
    named: Mapping[str, Named],
    context: BuildContext,
) -> list[EnvironmentSpec]:
    """Those `listed`, or else the releases between the ends, with the keys of the good one."""
    texts = list(listed)
    if good and bad and not listed:
        ends = parse_spec(good), parse_spec(bad)
        if all(releases.is_release(end.source) for end in ends):
            typed = good.strip().removeprefix(ends[0].source)  # with its secrets, unlike str()
            if "label" in ends[0].keys:
                raise InputError("The keys of --good apply to every release, so it takes no label.")
            bad += typed if bad.strip() == ends[1].source else ""
            specs = resolve([good, bad], requirements, named)
            between = _releases_between(
                _with_one_python([good, bad], specs, lambda _: None), context
            )
            texts = [each + typed for each in between]
    texts[:0] = [good] if good and good not in texts[:1] else []
    texts += [bad] if bad and bad not in texts[1:][-1:] else []
    if len(texts) < 2:
        raise InputError("bisect needs --good and --bad, or two or more -e in their order.")
    return _with_one_python(texts, resolve(texts, requirements, named), context.say)


def _releases_between(ends: Sequence[EnvironmentSpec], context: BuildContext) -> list[str]:
    """In their order. The table is whole between two releases that it has, and only there."""
    good, bad = (Version(Version(str(end.release)).public) for end in ends)
    low, high = sorted((good, bad))
    known = set(map(Version, releases.KNOWN))
    nightly = low.is_devrelease and high.is_devrelease
    inside = {each for each in known if low < each < high and not nightly}
    if low != high and not {low, high} <= known:
        # The index of the good end is searched, and need not have a bad end that names another.
        expected = high if ends[0].index == ends[1].index or context.offline else good
        try:
            inside.update(versions_between(newest_torch(ends[0], context), low, high, expected))
        except BuildError as error:
            raise BuildError(
                f"{error}\nOnly the index knows the releases between {good} and {bad}. "
                "To search without it, name each one with -e."
            ) from error
    return [str(each) for each in sorted(inside, reverse=good > bad)]


def _with_one_python(
    texts: Sequence[str], specs: list[EnvironmentSpec], say: Callable[[str], None]
) -> list[EnvironmentSpec]:
    """A release fits the Python of a wheel or of a key, so that only torch changes."""
    free = [
        bool(spec.release) and "python" not in parse_spec(text).keys
        for text, spec in zip(texts, specs, strict=True)
    ]
    fixed = {r.python for r, is_free in zip(specs, free, strict=True) if r.locked and not is_free}
    if len(fixed) > 1:
        say(f"Warning: the Pythons differ ({', '.join(sorted(fixed))}), which may be the cause.")
    if len(fixed) != 1 or fixed == {releases.DEFAULT_PYTHON}:
        return specs
    (python,) = fixed
    return [
        replace(spec, python=python, text=f"{spec.text},python={python}") if is_free else spec
        for spec, is_free in zip(specs, free, strict=True)
    ]
