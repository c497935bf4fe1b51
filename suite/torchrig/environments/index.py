"""The versions that the index has of a package.

uv reads the index, so its settings, credentials and rules are those of the later install.
"""

import sys
from collections.abc import Callable

from packaging.requirements import Requirement
from packaging.version import Version

from torchrig.environments.context import BuildContext
from torchrig.environments.locks import index_variables, python_version
from torchrig.environments.moves import platform_for
from torchrig.environments.pins import Platform
from torchrig.environments.projects.compiling import ConflictError
from torchrig.environments.projects.locking import Packages, resolver_for
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.temporary import temporary_folder
from torchrig.errors import BuildError

# The newest version within some specifiers, with or without pre-releases. Yanked ones are left out.
Newest = Callable[[str, bool], Version]


def newest_torch(spec: EnvironmentSpec, context: BuildContext) -> Newest:
    """For any platform, and with no download."""
    python = python_version(spec.python)

    def newest(specifiers: str, pre: bool) -> Version:
        with temporary_folder() as scratch:
            source, output = scratch / "in.txt", scratch / "out.txt"
            source.write_text(f"torch{specifiers}")
            context.uv(
                "list the releases of torch",
                *("pip", "compile", source, "--output-file", output, "--no-deps", "--universal"),
                *("--no-header", "--no-annotate", "--python", sys.executable),
                *("--python-version", python, "--fork-strategy", "fewest", *_choice(pre)),
                variables=index_variables(spec),
            )
            lines = [line for line in output.read_text().splitlines() if line.startswith("torch")]
        pins = (pin for line in lines for pin in Requirement(line).specifier)
        return max(Version(Version(pin.version).public) for pin in pins)

    return newest


def newest_for(
    package: str, spec: EnvironmentSpec, packages: Packages, context: BuildContext
) -> Newest:
    """As a bump of `spec` would find it."""
    target = Platform(python_version(spec.python), platform_for(spec, context))
    resolve = resolver_for(packages, spec, target, context)

    def newest(specifiers: str, pre: bool) -> Version:
        (pin,) = resolve([package + specifiers], "--no-deps", *_choice(pre), free=[package]).pins
        return Version(Version(pin.version).public)

    return newest


def _choice(pre: bool) -> tuple[str, ...]:
    return "--resolution", "highest", "--prerelease", "allow" if pre else "disallow"


def versions_between(
    newest: Newest, low: Version, high: Version, expected: Version
) -> list[Version]:
    """In no order. Pre-releases count if an end is one, and between two nightlies only nightlies.

    uv finds nothing alike in an empty range, in an index that refuses us, and in a list that was
    cached long ago. So the index must first show a version that it is `expected` to have.
    """
    pre = low.is_prerelease or high.is_prerelease
    newest(f"=={expected}", pre)
    found = [high]
    while below := _if_any(newest, f">={low},!={low},<={found[-1]},!={found[-1]}", pre):
        found.append(below)
    nightly = low.is_devrelease and high.is_devrelease
    return [each for each in found[1:] if each.is_devrelease or not nightly]


def nightly_of(day: int, newest: Newest) -> Version | None:
    """The last that is from that day, such as 20270131, or from before it."""
    found = _if_any(newest, "", True)
    while found and not (found.dev and found.dev <= day):
        bound = f"<={found.base_version}.dev{day}" if found.dev else f"<={found},!={found}"
        found = _if_any(newest, f"{bound},!={found}", True)
    return found


def _if_any(newest: Newest, specifiers: str, pre: bool) -> Version | None:
    try:
        return newest(specifiers, pre)
    except (BuildError, ConflictError) as error:
        if "No solution found" not in str(error):
            raise
        return None
