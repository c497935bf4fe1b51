"""The requirements and local packages that a user adds to an environment."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchrig.environments import releases
from torchrig.environments.secrets import without_credentials
from torchrig.environments.sources.interface import EnvironmentSpec
from torchrig.environments.spec_syntax import ParsedSpec
from torchrig.errors import InputError


def refuse_requirements(parsed: ParsedSpec) -> None:
    if parsed.requirements or parsed.every("bump") or "index" in parsed.keys:
        raise InputError(
            f"'{parsed.source}' is used as it is, so nothing can be installed in it. "
            "Leave out with, --with, bump and index, or name a release or a wheel."
        )


def bumps_of(parsed: ParsedSpec) -> tuple[str, ...]:
    names = set()
    for text in parsed.every("bump"):
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            requirement = None
        if requirement is None or requirement.url or requirement.marker:
            raise InputError(
                "bump needs a requirement such as torch==2.14.1, not "
                f"'{without_credentials(text)}'. For a local package, use with."
            )
        if releases.is_release(text):
            raise InputError(f"bump needs the package too, as in torch=={text}.")
        if (name := canonicalize_name(requirement.name)) in names:
            raise InputError(f"One environment bumps {name} twice.")
        names.add(name)
    return tuple("".join(text.split()) for text in parsed.every("bump"))


def with_requirements(
    spec: EnvironmentSpec, additions: Sequence[str], folder: Path
) -> EnvironmentSpec:
    requirements, local = list(spec.requirements), list(spec.local_packages)
    for text in additions:
        if text.lower().endswith((".txt", ".lock")) and os.path.isfile(folder / text):
            raise InputError(f"{text} is a list of packages. Use -e requirements:{text}.")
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
