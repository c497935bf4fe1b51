"""The `venv` runtime: a venv from a lock, built once and shared by every run."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from torchrig.atomic import atomic_path
from torchrig.environments import usage
from torchrig.environments.context import BuildContext, require_disk
from torchrig.environments.locks import Lock, install, locks_for
from torchrig.environments.pins import entries_of
from torchrig.environments.runtimes.interface import Builder, Built, Removed
from torchrig.environments.runtimes.python import LocalRuntime
from torchrig.environments.runtimes.venv_layers import LOCK, link_shared
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.targets import require_local_device
from torchrig.environments.wheels import PLACEHOLDER
from torchrig.errors import BuildError
from torchrig.hashing import fingerprint

_ASKED = "python.txt"  # in a venv: the Python that was asked for, such as 3.11


class VenvBuilder(Builder):
    name = "venv"
    kinds = ("packages",)

    def require_usable(self, specs: Sequence[EnvironmentSpec]) -> None:
        """An interpreter of this machine may run beside venvs."""
        super().require_usable([spec for spec in specs if spec.kind != "interpreter"])

    def require_device(self, spec: EnvironmentSpec) -> None:
        require_local_device(spec)

    def build(self, spec: EnvironmentSpec, lock: Lock | None) -> Built:
        assert lock is not None
        python = _build(spec, lock, self.context)
        return Built(spec, LocalRuntime(python, self.name, spec), str(python), lock)

    def clean(self, specs: Sequence[EnvironmentSpec] | None, dry_run: bool) -> list[Removed]:
        return [self.remove_folder(*each, dry_run) for each in self._built_folders(specs)]

    def _built_folders(self, specs: Sequence[EnvironmentSpec] | None) -> list[tuple[str, Path]]:
        context = self.context
        if specs is None:
            # Only names that we make: --cache-dir may be a folder that holds the user's own venvs/.
            key = "[0-9a-f]" * 16
            patterns = {"venv": f"venvs/{key}", "context": f"contexts/{key}"}
            return [(k, path) for k, glob in patterns.items() for path in context.cache.glob(glob)]
        locks = zip(specs, locks_for(specs, context, self.platform), strict=True)
        folders = {_folder(spec, lock, context) for spec, lock in locks if lock}
        return [("venv", folder) for folder in sorted(folders) if folder.exists()]


def _folder(spec: EnvironmentSpec, lock: Lock, context: BuildContext) -> Path:
    return context.folder("venvs") / fingerprint(lock.text, spec.python)


def _build(spec: EnvironmentSpec, lock: Lock, context: BuildContext) -> Path:
    """Return its interpreter. A venv counts as built only once its torch has imported."""
    folder = _folder(spec, lock, context)
    python, ready = folder / "bin" / "python", folder / "ready"
    usage.use(folder.name, context)
    with context.exclusive(folder.name):
        if ready.exists() and python.exists():
            if not (folder / LOCK).exists():  # one of an earlier release can be shared too
                with atomic_path(folder / LOCK) as partial:
                    partial.write_text(lock.text)
            if not (folder / _ASKED).exists():
                (folder / _ASKED).write_text(spec.python)
            return python
        shutil.rmtree(folder, ignore_errors=True)
        context.say(f"Building a venv for {spec.label}.")
        try:
            context.uv(
                f"find Python {spec.python} for {spec.label} (name one with python=PATH)",
                *("venv", "--no-project", "--python", _usual_python(spec, folder), folder),
            )
            shared = link_shared(folder, lock, context)
            rest = lock.only(lambda name: name not in shared)
            require_disk(folder.parent, rest.text)
            install(rest, spec, context, "--python", python, "--compile-bytecode")
            # The import would be half of the wait after an edit.
            if "torch" not in shared or any(PLACEHOLDER not in e for e in entries_of(rest.text)):
                _import_torch(python, spec)
            (folder / LOCK).write_text(lock.text)
            (folder / _ASKED).write_text(spec.python)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        ready.touch()
    return python


def _usual_python(spec: EnvironmentSpec, folder: Path) -> str:
    """The interpreter that this request got before. Another PATH must not give one arm another."""
    for asked in sorted(folder.parent.glob(f"*/{_ASKED}")):
        with suppress(OSError):
            if asked.read_text() == spec.python and not os.path.exists(spec.python):
                return str((asked.parent / "bin" / "python").resolve(strict=True))
    return spec.python


def _import_torch(python: Path, spec: EnvironmentSpec) -> None:
    done = subprocess.run([python, "-I", "-c", "import torch"], capture_output=True, text=True)
    if done.returncode:
        raise BuildError(f"torch does not import in {spec.label}:\n{done.stderr.strip()}")
