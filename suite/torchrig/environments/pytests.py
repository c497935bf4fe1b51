"""pytest for an environment that lacks it. It goes beside the environment, which stays as built."""

import sys
import tarfile
from pathlib import Path

from torchrig.atomic import atomic_path
from torchrig.environments.context import BuildContext
from torchrig.errors import BuildError
from torchrig.hashing import fingerprint

_REQUIREMENTS = ("pytest>=8,<10", "pytest-benchmark>=4,<6")


def pytest_archive(python: str, context: BuildContext) -> Path:
    """For that minor version. It is installed once, so all arms and runs get the same release."""
    key = fingerprint(_REQUIREMENTS, python)
    path = context.folder("pytest") / f"{key}.tar"
    with context.exclusive(key):
        if path.exists():
            return path
        context.say(f"Fetching pytest for Python {python}.")
        with context.scratch_folder(key) as folder:
            try:
                context.uv(
                    "fetch pytest",
                    *("pip", "install", "--target", folder, "--python-version", python),
                    *("--python", sys.executable, "--link-mode", "copy", *_REQUIREMENTS),
                )
            except BuildError as error:
                raise BuildError(f"{error}\nOr install pytest in the environment.") from error
            with atomic_path(path) as partial, tarfile.open(partial, "w") as tar:
                tar.add(folder, ".")
    return path
