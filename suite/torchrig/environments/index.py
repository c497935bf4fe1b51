"""The versions that the index has of a package.

uv reads the index, so its settings, credentials and rules are those of the later install.
"""

import sys

from packaging.requirements import Requirement
from packaging.version import Version

from torchrig.environments.context import BuildContext
from torchrig.environments.locks import index_variables, python_version
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.temporary import temporary_folder
from torchrig.errors import BuildError


def versions_between(
    package: str,
    low: Version,
    high: Version,
    expected: Version,
    spec: EnvironmentSpec,
    context: BuildContext,
) -> list[Version]:
    """In no order. Yanked ones are left out, and pre-releases unless an end is one.

    uv finds nothing alike in an empty range, in an index that refuses us, and in a list that was
    cached long ago. So the index must first show a version that it is `expected` to have.
    """
    pre = "allow" if low.is_prerelease or high.is_prerelease else "disallow"
    options = ["--prerelease", pre, "--python-version", python_version(spec.python)]

    def newest(specifiers: str) -> Version:
        with temporary_folder() as scratch:
            source, output = scratch / "in.txt", scratch / "out.txt"
            source.write_text(package + specifiers)
            context.uv(
                f"list the releases of {package}",
                *("pip", "compile", source, "--output-file", output, "--no-deps", "--universal"),
                *("--no-header", "--no-annotate", "--python", sys.executable, *options),
                *("--resolution", "highest", "--fork-strategy", "fewest"),
                variables=index_variables(spec),
            )
            lines = [line for line in output.read_text().splitlines() if line.startswith(package)]
        pins = (pin for line in lines for pin in Requirement(line).specifier)
        return max(Version(Version(pin.version).public) for pin in pins)

    newest(f"=={expected}")
    found = [high]
    while True:
        try:
            found.append(newest(f">={low},!={low},<={found[-1]},!={found[-1]}"))
        except BuildError as error:
            if "No solution found" not in str(error):
                raise
            return found[1:]
