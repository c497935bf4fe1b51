"""The environments that a bisection searches, from the good one to the bad one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from packaging.version import Version

from torchrig.environments import releases
from torchrig.environments.context import BuildContext
from torchrig.environments.index import versions_between
from torchrig.environments.named import Named
from torchrig.environments.spec_syntax import parse_spec
from torchrig.environments.specs import EnvironmentSpec, resolve
from torchrig.errors import BuildError, InputError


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
    inside = {each for each in known if low < each < high}
    if low != high and not {low, high} <= known:
        # The index of the good end is searched, and need not have a bad end that names another.
        expected = high if ends[0].index == ends[1].index or context.offline else good
        try:
            inside.update(versions_between("torch", low, high, expected, ends[0], context))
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
