"""The environments of a result, as specs again."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torchrig.environments.given_gpus import VISIBLE
from torchrig.environments.options import FOLDERS, OPTIONS, Options, honours, resolve_options
from torchrig.environments.pins import Index
from torchrig.environments.runtimes.apptainer import program as apptainer
from torchrig.environments.secrets import HIDDEN
from torchrig.environments.spec_syntax import parse_spec
from torchrig.environments.specs import EnvironmentSpec, resolve
from torchrig.environments.targets import TARGETS
from torchrig.environments.wheels import PLACEHOLDER
from torchrig.errors import InputError, unknown
from torchrig.plan.planning import Arm
from torchrig.results.document import Environment, Result

# A requirements file can also name indexes, addresses and other files. A lock of ours never does.
_PIN = re.compile(
    rf"(?P<name>[A-Za-z0-9][\w.-]*)(?:\[[\w.,-]+\])?"
    rf"(?:==(?P<version>[\w.+!-]+)| @ {re.escape(PLACEHOLDER)}/[0-9a-f]{{64}}/[\w.+!%-]+\.whl)"
    r"(?: ;(?: (?!-)[\w.'\"<>=!~()*-]+)+)?(?: --hash=sha256:[0-9a-f]{64})+",
    re.ASCII,
)


def environments_of(result: Result, arms: Sequence[Arm]) -> list[Environment]:
    by_label = {each["label"]: each for each in result["environments"]}
    return [by_label[label] for label in dict.fromkeys(arm.environment for arm in arms)]


def runtime_of(environments: Sequence[Environment], say: Callable[[str], None]) -> str:
    """The nearest that this machine has to what hosted them."""
    recorded = {each.get("runtime") for each in environments}
    if "docker" in recorded:
        return "auto"
    if "apptainer" not in recorded:
        return "venv"
    if apptainer.is_installed():
        return "apptainer"
    say("This ran in Apptainer, which is not on the PATH: using venvs from the same locks.")
    return "venv"


def pins(environment: Environment) -> list[str]:
    """What its lock installs, as `name version`."""
    found = []
    for line in environment.get("lock", "").replace("\\\n", " ").split("\n"):
        pin = _PIN.fullmatch(" ".join(filter(None, line.split(" "))))
        if pin:
            found.append(f"{pin['name']}=={pin['version']}" if pin["version"] else pin["name"])
        elif line.strip(" ") and not re.fullmatch(r" *#[ -~]*", line):
            raise InputError(
                f"The lock of {environment['label']!r} has a line that is not a package "
                f"with its hashes: {line[:80]!r}."
            )
    return found


def variables(environment: Environment) -> dict[str, str]:
    """A secret is not in the result, and comes from this shell if it is set there."""
    found = {
        name: os.environ.get(name) if value == HIDDEN else value
        for name, value in environment["variables"].items()
    }
    # Unless -e set it, `gpus` or that machine's scheduler did, and would here.
    if VISIBLE not in parse_spec(environment.get("spec") or "?").variables:
        found.pop(VISIBLE, None)
    for name, value in found.items():
        if not re.fullmatch(r"[^=\0]+", name) or "\0" in (value or ""):
            raise InputError(f"{name!r} of {environment['label']!r} can't be a variable.")
    return {name: value for name, value in found.items() if value is not None}


def index_of(environment: Environment) -> str | None:
    return parse_spec(spec).keys.get("index") if (spec := environment.get("spec")) else None


def python_of(environment: Environment) -> str:
    if python := re.match(r"3\.\d+", environment.get("python", ""), re.ASCII):
        return python[0]
    raise InputError(f"The result does not say which Python {environment['label']!r} had.")


def spec_of(
    environment: Environment, wheels: Sequence[Path], interpreter: str | None
) -> EnvironmentSpec:
    """`interpreter` is the SPEC of one that is used as it is, where there is no lock."""
    label, target = environment["label"], environment.get("target", "cpu")
    if target not in TARGETS:
        raise unknown("target", target, TARGETS)
    if interpreter:
        (spec,) = resolve([interpreter], (), {})
    else:
        spec = EnvironmentSpec(
            label,
            environment.get("spec", ""),
            python=python_of(environment),
            local_packages=tuple(wheels),
            index=None if "project" in environment else index_of(environment),
            origins={
                name: Index(each["address"], flat=each["flat"])
                for each in environment.get("indexes", ())
                for name in each["packages"]
            },
            pins=environment["lock"],
        )
    options = _options(target, environment.get("settings", {}))
    return replace(
        spec, label=label, target=target, variables=variables(environment), options=options
    )


def _options(target: str, settings: Mapping[str, Any]) -> Options:
    """Without those that name a folder to write to."""
    given = {
        name: ",".join(map(str, value)) if isinstance(value, list) else str(value)
        for name, value in settings.items()
        if name in OPTIONS and name not in FOLDERS and honours(target, name)
    }
    return resolve_options(target, given)
