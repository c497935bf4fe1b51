"""The `apptainer` program."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from torchrig.environments.context import die_with_parent
from torchrig.environments.secrets import without_credentials
from torchrig.errors import BuildError

# Through these, a shell or a site's module would add folders and variables to every container.
_LEAKING = re.compile(r"APPTAINER|SINGULARITY|TERM$|(?i:\w+_proxy)$")


def is_installed() -> bool:
    return shutil.which("apptainer") is not None


def command(*arguments: str) -> list[str]:
    if (path := shutil.which("apptainer")) is None:
        raise BuildError(
            "There is no apptainer on the PATH. On a cluster, try `module load apptainer`."
        )
    return [path, "--quiet", *arguments]


def variables_for(container: Mapping[str, str]) -> dict[str, str]:
    """Those that give a container these alone. Any user of the machine can read a command line."""
    own = {name: value for name, value in os.environ.items() if not _LEAKING.match(name)}
    return own | {f"APPTAINERENV_{name}": value for name, value in container.items()}


def call(
    doing: str, words: Sequence[str], variables: Mapping[str, str], stdin: int = subprocess.DEVNULL
) -> str:
    """Run a `command` to its end, and return what it printed."""
    done = subprocess.run(
        words,
        env=variables,
        stdin=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        preexec_fn=die_with_parent,
    )
    if done.returncode:
        printed = without_credentials(done.stderr.strip()) or f"It exited with {done.returncode}."
        raise BuildError(f"Apptainer could not {doing}:\n{printed}")
    return done.stdout


def version() -> str:
    return call("tell its version", command("version"), os.environ).strip()
