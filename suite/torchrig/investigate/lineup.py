"""The environments that a bisection searches, from the good one to the bad one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from torchrig.environments import releases
from torchrig.environments.named import Named
from torchrig.environments.recipes import Recipe, resolve
from torchrig.environments.specs import parse_spec
from torchrig.errors import InputError


def line_up(
    good: str | None,
    bad: str | None,
    listed: Sequence[str],
    requirements: Sequence[str],
    named: Mapping[str, Named],
    say: Callable[[str], None],
) -> list[Recipe]:
    """Those `listed`, or else the releases between the ends, with the keys of the good one."""
    specs = list(listed)
    if good and bad and not listed:
        ends = parse_spec(good), parse_spec(bad)
        if all(releases.is_release(end.source) for end in ends):
            typed = good.strip().removeprefix(ends[0].source)  # with its secrets, unlike str()
            if "label" in ends[0].keys:
                raise InputError("The keys of --good apply to every release, so it takes no label.")
            specs = [each + typed for each in releases.between(ends[0].source, ends[1].source)]
            bad += typed if bad.strip() == ends[1].source else ""
    specs[:0] = [good] if good and good not in specs[:1] else []
    specs += [bad] if bad and bad not in specs[1:][-1:] else []
    if len(specs) < 2:
        raise InputError("bisect needs --good and --bad, or two or more -e in their order.")
    return _with_one_python(specs, resolve(specs, requirements, named), say)


def _with_one_python(
    specs: Sequence[str], recipes: list[Recipe], say: Callable[[str], None]
) -> list[Recipe]:
    """A release fits the Python of a wheel or of a key, so that only torch changes."""
    free = [
        bool(recipe.release) and "python" not in parse_spec(spec).keys
        for spec, recipe in zip(specs, recipes, strict=True)
    ]
    fixed = {r.python for r, is_free in zip(recipes, free, strict=True) if r.locked and not is_free}
    if len(fixed) > 1:
        say(f"Warning: the Pythons differ ({', '.join(sorted(fixed))}), which may be the cause.")
    if len(fixed) != 1 or fixed == {releases.DEFAULT_PYTHON}:
        return recipes
    (python,) = fixed
    return [
        replace(recipe, python=python, spec=f"{recipe.spec},python={python}") if is_free else recipe
        for recipe, is_free in zip(recipes, free, strict=True)
    ]
