"""A venv from a lock, built once and shared by every run."""

import shutil
import subprocess
from pathlib import Path

from torchrig.environments.context import BuildContext, require_disk
from torchrig.environments.locks import Lock, install
from torchrig.environments.specs import EnvironmentSpec
from torchrig.errors import BuildError
from torchrig.hashing import fingerprint


def venv_folder(spec: EnvironmentSpec, lock: Lock, context: BuildContext) -> Path:
    return context.folder("venvs") / fingerprint(lock.text, spec.python)


def build_venv(spec: EnvironmentSpec, lock: Lock, context: BuildContext) -> Path:
    """Return its interpreter. A venv counts as built only once torch has imported in it."""
    folder = venv_folder(spec, lock, context)
    python, ready = folder / "bin" / "python", folder / "ready"
    with context.exclusive(folder.name):
        if ready.exists() and python.exists():
            return python
        shutil.rmtree(folder, ignore_errors=True)
        require_disk(folder.parent, lock.text)
        context.say(f"Building a venv for {spec.label}.")
        try:
            context.uv(
                f"find Python {spec.python} for {spec.label} (name one with python=PATH)",
                *("venv", "--no-project", "--python", spec.python, folder),
            )
            install(lock, spec, context, "--python", python, "--compile-bytecode")
            done = subprocess.run(
                [python, "-I", "-c", "import torch"], capture_output=True, text=True
            )
            if done.returncode:
                raise BuildError(f"torch does not import in {spec.label}:\n{done.stderr.strip()}")
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        ready.touch()
    return python
