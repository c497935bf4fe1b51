"""torch releases, and what goes with each."""

import re

from packaging.version import Version

from torchrig.errors import InputError, unknown

DEFAULT_PYTHON = "3.11"  # the one version that every known release has wheels for

# The last patch of each minor release of torch 2. A later release is tried, not refused.
_LAST_PATCH = (1, 2, 2, 1, 1, 1, 0, 1, 0, 1, 0, 0, 1, 0, 1, 0, 0)
KNOWN = tuple(
    f"2.{minor}.{patch}" for minor, last in enumerate(_LAST_PATCH) for patch in range(last + 1)
)
_RELEASE = re.compile(r"\d+\.\d+\.\d+((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[a-z0-9.]+)?")


def is_release(text: str) -> bool:
    return bool(_RELEASE.fullmatch(text))


def requirements_for(release: str) -> tuple[str, ...]:
    version = Version(release)
    if version < Version("2"):
        raise InputError(
            f"torch {release} is too old. The oldest release that works is {KNOWN[0]}."
        )
    # Up to 0.28 torchvision pins its torch, so the resolver finds the pair.
    if version.release[:2] <= (2, 13):
        torchvision = f"torchvision==0.{version.minor + 15}.*"
    elif version.release[:2] == (2, 14):
        torchvision = f"torchvision>=0.29,<=0.29.{version.micro}"
    else:
        torchvision = "torchvision>=0.29.2"
    if version.is_prerelease:
        torchvision = "torchvision>=0.dev0"
    # Wheels before 2.3 were built against NumPy 1, and those before 2.2 need pkg_resources.
    numpy = ("numpy<2",) if version < Version("2.3") else ()
    setuptools = ("setuptools<80",) if version < Version("2.2") else ()
    return (f"torch=={release}", torchvision, *numpy, *setuptools)


def unknown_release(release: str) -> InputError:
    """Suggest the newest known release that is not past this one."""
    numbers = tuple(map(int, re.findall(r"\d+", release)[:3]))
    earlier = [each for each in KNOWN if Version(each).release[: len(numbers)] <= numbers]
    if not earlier:
        return unknown("torch release", release, KNOWN)
    return InputError(f"Unknown torch release '{release}'. The nearest is '{earlier[-1]}'.")
