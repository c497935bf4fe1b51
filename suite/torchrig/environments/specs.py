"""From what the user typed to exactly what each environment is made of."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from torchrig.environments import releases
from torchrig.environments.named import Named
from torchrig.environments.options import OPTIONS, Options, resolve_options
from torchrig.environments.secrets import without_credentials
from torchrig.environments.spec_syntax import ParsedSpec, parse_spec
from torchrig.environments.targets import TARGETS
from torchrig.errors import InputError, unknown


@dataclass(frozen=True)
class EnvironmentSpec:
    """One of three: packages to lock and install, an `interpreter` as it is, or an `image`.

    `pins` is the text of a lock that takes the place of the requirements.
    """

    label: str
    text: str = ""
    target: str = "cpu"
    python: str = releases.DEFAULT_PYTHON
    variables: Mapping[str, str] = field(default_factory=dict)
    requirements: tuple[str, ...] = ()
    local_packages: tuple[Path, ...] = ()
    index: str | None = None
    named: Named | None = None
    release: str | None = None
    interpreter: str | None = None
    image: str | None = None
    pins: str | None = None
    options: Options = field(default_factory=lambda: resolve_options("cpu", {}))

    @property
    def locked(self) -> bool:
        return self.interpreter is None and self.image is None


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
    base = _source(parsed.source, named)
    target = parsed.keys.get("target", base.target).lower()
    if target not in TARGETS:
        raise unknown("target", target, TARGETS)
    if not base.locked and (parsed.requirements or "index" in parsed.keys):
        raise InputError(
            f"'{parsed.source}' is used as it is, so nothing can be installed in it. "
            "Leave out with, --with and index, or name a release or a wheel."
        )
    if base.interpreter and "python" in parsed.keys:
        raise InputError(f"'{parsed.source}' is an interpreter already. Leave out the key python.")
    flagged = {name: text for name, text in options_for(target).items() if name not in parsed.keys}
    parsed = replace(parsed, keys={**parsed.keys, **flagged})
    options = {name: text for name, text in parsed.keys.items() if name in OPTIONS}
    spec = replace(
        base,
        options=resolve_options(target, {**(base.named.options if base.named else {}), **options}),
        text=str(parsed),
        target=target,
        python=parsed.keys.get("python", base.python),
        variables={**base.variables, **parsed.variables},
        index=parsed.keys.get("index"),
    )
    if spec.options.get("gpus") and "CUDA_VISIBLE_DEVICES" in spec.variables:
        raise InputError("gpus and env.CUDA_VISIBLE_DEVICES both choose GPUs. Leave one out.")
    if spec.locked and not re.fullmatch(r"3\.\d+(\.\d+)?", spec.python):
        spec = replace(spec, python=_executable(spec.python))
    # What a GPU's clocks and energy are read with. A named environment lists its own packages.
    monitor = ["nvidia-ml-py"] if target == "cuda" and spec.locked and not spec.named else []
    return _with(spec, [*parsed.requirements, *monitor], Path.cwd())


def _source(source: str, named: Mapping[str, Named]) -> EnvironmentSpec:
    kind, _, rest = source.partition(":")
    if entry := named.get(source):
        spec = EnvironmentSpec(source, "", entry.target, entry.python, entry.variables, named=entry)
        return _with(spec, entry.requirements, entry.folder)
    if releases.is_release(source):
        return EnvironmentSpec(
            source, release=source, requirements=releases.requirements_for(source)
        )
    if source == "current":
        return EnvironmentSpec(source, interpreter=sys.executable)
    if kind == "python" and rest:
        path = Path(_executable(rest))
        in_venv = (path.parent.parent / "pyvenv.cfg").exists()
        return EnvironmentSpec(
            path.parent.parent.name if in_venv else path.name, interpreter=str(path)
        )
    if kind == "wheel" and rest:
        return _own_build(Path(os.path.expanduser(rest)).absolute())
    if kind == "image" and rest:
        return EnvironmentSpec(rest.rpartition("/")[2], python="python3", image=rest)
    if re.match(r"v?\d", source):
        raise releases.unknown_release(source)
    choices = [*named, "current", "python:PATH", "wheel:PATH", "image:REF"]
    raise unknown("environment", without_credentials(source), choices)


def _executable(name: str) -> str:
    """Links are kept: following a venv's would leave the venv."""
    found = shutil.which(os.path.expanduser(name))
    if found is None:
        raise InputError(f"There is no Python at '{name}'. Give the path of the program itself.")
    return os.path.abspath(found)


def _own_build(wheel: Path) -> EnvironmentSpec:
    try:
        name, version, _, tags = parse_wheel_filename(wheel.name)
    except InvalidWheelFilename as error:
        raise InputError(
            f"wheel: needs a .whl file under the name it was built with: {error}"
        ) from error
    if name != "torch":
        raise InputError(f"wheel: needs a build of torch. Add {wheel.name} through with= instead.")
    minors = [m[1] for tag in tags if (m := re.fullmatch(r"cp3(\d+)", tag.abi))]
    python = f"3.{min(minors)}" if minors else releases.DEFAULT_PYTHON
    return _with(EnvironmentSpec(str(version), python=python), [str(wheel), "numpy"], wheel.parent)


def _with(spec: EnvironmentSpec, additions: Sequence[str], folder: Path) -> EnvironmentSpec:
    requirements, local = list(spec.requirements), list(spec.local_packages)
    for text in additions:
        if "://" not in text and (
            text.startswith((".", "~")) or "/" in text or text.endswith(".whl")
        ):
            path = folder / os.path.expanduser(text)
            if not os.path.exists(path):
                raise InputError(f"There is no package at '{text}'.")
            local.append(path.resolve())
            continue
        try:
            address = Requirement(text).url
        except InvalidRequirement as error:
            raise InputError(
                f"'{without_credentials(text)}' is neither a requirement, such as numpy==1.26.4, "
                "nor a path, such as ./package."
            ) from error
        if address:
            raise InputError(
                f"A lock holds no address, so '{without_credentials(text)}' can't be in one. "
                "Download the package and give its path, or use the key index."
            )
        requirements.append(text)
    return replace(spec, requirements=tuple(requirements), local_packages=tuple(local))
