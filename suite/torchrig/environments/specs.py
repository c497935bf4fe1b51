"""From what the user typed to exactly what each environment is made of."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from torchrig.environments.named import Named
from torchrig.environments.options import OPTIONS, resolve_options
from torchrig.environments.requirements import bumps_of, with_requirements
from torchrig.environments.sources.interface import EnvironmentSpec
from torchrig.environments.sources.interpreter import find_python
from torchrig.environments.sources.table import read_source
from torchrig.environments.spec_syntax import OF_PROJECTS, ParsedSpec, parse_spec
from torchrig.environments.targets import TARGETS
from torchrig.errors import InputError, unknown

__all__ = ["EnvironmentSpec", "resolve"]


def resolve(
    texts: Sequence[str],
    extra: Sequence[str],
    named: Mapping[str, Named],
    options_for: Callable[[str], Mapping[str, str]] = lambda _: {},
) -> list[EnvironmentSpec]:
    """Labels come out distinct.

    `extra` are requirements for every environment. `options_for` a target are those that a
    command's flags set, wherever -e itself does not.
    """
    all_parsed = [parse_spec(text) for text in texts or ["cpu"]]
    chosen = [parsed.keys["label"] for parsed in all_parsed if "label" in parsed.keys]
    if twice := [label for label in chosen if chosen.count(label) > 1]:
        raise InputError(f"Two environments have the label '{twice[0]}'.")
    specs, taken = [], set(chosen)
    for parsed in all_parsed:
        whole = replace(parsed, requirements=(*parsed.requirements, *extra))
        spec = _resolved(whole, named, options_for)
        label, copy = parsed.keys.get("label", spec.label), 1
        while "label" not in parsed.keys and label in taken:
            copy += 1
            label = f"{spec.label}#{copy}"
        taken.add(label)
        specs.append(replace(spec, label=label))
    return specs


def _resolved(
    parsed: ParsedSpec, named: Mapping[str, Named], options_for: Callable[[str], Mapping[str, str]]
) -> EnvironmentSpec:
    base = read_source(parsed, named)
    given = [key for key in OF_PROJECTS if key in parsed.keys or parsed.every(key)]
    if given and not base.project:
        raise InputError(f"The key {given[0]} is for project:DIR, and not for '{base.label}'.")
    bumps = bumps_of(parsed)
    target = parsed.keys.get("target", base.target).lower()
    if target not in TARGETS:
        raise unknown("target", target, TARGETS)
    flagged = {name: text for name, text in options_for(target).items() if name not in parsed.keys}
    parsed = replace(parsed, keys={**parsed.keys, **flagged})
    options = {name: text for name, text in parsed.keys.items() if name in OPTIONS}
    spec = replace(
        base,
        options=resolve_options(target, {**(base.named.options if base.named else {}), **options}),
        label="+".join([base.label, *bumps]),
        bumps=bumps,
        text=str(parsed),
        target=target,
        python=parsed.keys.get("python", base.python),
        variables={**base.variables, **parsed.variables},
        index=parsed.keys.get("index"),
    )
    if spec.options.get("gpus") and "CUDA_VISIBLE_DEVICES" in spec.variables:
        raise InputError("gpus and env.CUDA_VISIBLE_DEVICES both choose GPUs. Leave one out.")
    if spec.locked and not re.fullmatch(r"3\.\d+(\.\d+)?", spec.python):
        spec = replace(spec, python=find_python(spec.python))
    # What a GPU's clocks and energy are read with. A named environment lists its own packages.
    monitor = ["nvidia-ml-py"] if target == "cuda" and spec.locked and not spec.named else []
    return with_requirements(spec, [*parsed.requirements, *monitor], Path.cwd())
