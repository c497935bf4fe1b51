"""Lines over packages: first one package after another, then the releases of the one at fault."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from packaging.version import Version

from torchrig.environments.context import BuildContext
from torchrig.environments.index import newest_for, versions_between
from torchrig.environments.moves import Move, moves, packages_in
from torchrig.environments.pins import COMPANIONS, Pin
from torchrig.environments.projects.bumps import follows_torch, name_of
from torchrig.environments.spec_syntax import parse_spec
from torchrig.environments.specs import EnvironmentSpec
from torchrig.errors import InputError
from torchrig.investigate.lines import Line, Place, line_of

_NOT_A_PACKAGE = (
    "No package's release accounts for it. What is left are the Python, variables and keys, "
    "local packages, and packages that only the good end has."
)


def package_line(good: EnvironmentSpec, bad: EnvironmentSpec, context: BuildContext) -> Line:
    """Each place is the one before it, with one more package as the bad end has it."""
    context = replace(context, say=lambda _: None)
    start, goal = (packages_in(spec, context).pins for spec in (good, bad))
    if good.project and bad.index and not good.index:
        good = replace(
            good, index=bad.index, text=f"{good.text},index={parse_spec(bad.text).keys['index']}"
        )
    specs, steps, pins = [good], [list[Move]()], start
    while found := _next(specs[-1], pins, goal, context):
        spec, after = found
        steps.append(moves(pins, after))
        specs.append(spec)
        pins = after
    if len(specs) == 1:
        return line_of([good, bad])
    places = [Place(good, good.label)]
    for spec, step in zip(specs[1:], steps[1:], strict=True):
        label, led = f"{step[0].name}=={step[0].after}", step[0]
        places.append(Place(replace(spec, label=label), str(led.after), _with(step), led.name))
    if _is_alike(places[-1].spec, pins, bad, goal):
        places[-1] = places[-1]._replace(spec=replace(bad, label=places[-1].spec.label))
    else:
        places.append(Place(bad, bad.label))

    def finer(at: int) -> Line | None:
        if at >= len(steps) or steps[at][0].before is None:
            return None
        return _release_line(places[at - 1].spec, places[at], steps[at][0], context)

    def remark(at: int) -> str:
        return f"The package at fault is {steps[at][0]}." if at < len(steps) else _NOT_A_PACKAGE

    only = finer(1) if len(places) == 2 else None
    return only or Line(places, "packages", finer, remark)


def _next(
    spec: EnvironmentSpec, pins: Mapping[str, Pin], goal: Mapping[str, Pin], context: BuildContext
) -> tuple[EnvironmentSpec, Mapping[str, Pin]] | None:
    """One that can move alone, or else the one that takes the fewest others with it."""
    left = [
        each for each in moves(pins, goal) if each.after and not COMPANIONS.fullmatch(each.name)
    ]
    with_torch = [each for each in left if follows_torch(each.name)]
    if left and left[0].name == "torch":
        left = [each for each in left if each not in with_torch]
    options = []
    for move in left:
        names = {move.name}
        if move.name == "torch":
            names |= {each.name for each in with_torch}
        try:
            dragged = moves(pins, packages_in(_bumped(spec, _at(goal, names)), context).pins)
        except InputError:  # it may be possible once others have moved
            continue
        others = {each.name for each in dragged if each.before and not follows_torch(each.name)}
        options.append((len(others - names), names | (others & {each.name for each in left})))
        if not options[-1][0]:
            break
    if not options:
        return None
    moved = _bumped(spec, _at(goal, min(options, key=lambda each: each[0])[1]))
    try:
        after = packages_in(moved, context).pins
    except InputError:
        return None
    return (moved, after) if moved.bumps != spec.bumps and moves(pins, after) else None


def _at(goal: Mapping[str, Pin], names: set[str]) -> list[str]:
    return [f"{name}=={goal[name].version}" for name in sorted(names)]


def _bumped(spec: EnvironmentSpec, bumps: Sequence[str]) -> EnvironmentSpec:
    names = {*map(name_of, bumps)}
    every = (*(each for each in spec.bumps if name_of(each) not in names), *bumps)
    parsed = parse_spec(spec.text)
    keys = {key: value for key, value in parsed.keys.items() if key != "label"}
    rest = (each for each in parsed.repeated if each[0] != "bump")
    text = replace(parsed, keys=keys, repeated=(*rest, *(("bump", each) for each in every)))
    return replace(spec, bumps=every, text=str(text))


def _with(step: Sequence[Move]) -> str:
    others = [str(each) for each in step[1:] if not COMPANIONS.fullmatch(each.name)]
    return f"with {', '.join(others)}" if others else ""


def _is_alike(
    one: EnvironmentSpec, pins: Mapping[str, Pin], other: EnvironmentSpec, goal: Mapping[str, Pin]
) -> bool:
    files = [{(p.name, p.version, p.location) for p in each.values()} for each in (pins, goal)]
    rest = [(each.python, each.variables, each.options, each.target) for each in (one, other)]
    return files[0] == files[1] and rest[0] == rest[1]


def _release_line(good: EnvironmentSpec, bad: Place, move: Move, context: BuildContext) -> Line:
    """All else stays as the good end has it, as far as each release allows."""
    old, new = (Version(Version(str(each)).public) for each in (move.before, move.after))
    low, high = sorted((old, new))
    newest = newest_for(move.name, good, packages_in(good, context), context)
    inside = versions_between(newest, low, high, new) if low != high else []
    specs = [(good, str(move.before))]
    for version in sorted(inside, reverse=old > new):
        specs.append((_bumped(good, [f"{move.name}=={version}"]), str(version)))
    specs.append((bad.spec, str(move.after)))
    places = [
        Place(replace(spec, label=f"{move.name}=={version}"), version, package=move.name)
        for spec, version in specs
    ]

    def remark(at: int) -> str:
        step = moves(*(packages_in(places[k].spec, context).pins for k in (at - 1, at)))
        others = _with([move, *(each for each in step if each.name != move.name)])
        return f"That release comes {others}." if others else ""

    return Line(places, "releases", remark=remark)
