"""Build and remove Apptainer's environments: a folder of packages, mounted into a base.

No image is made, so building needs no root, and the packages are links to uv's cache.
"""

import platform
import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from torchrig.bundled import DOCKER
from torchrig.environments import usage
from torchrig.environments.context import require_disk
from torchrig.environments.locks import Lock, install_for_container, locks_for
from torchrig.environments.runtimes.apptainer import program
from torchrig.environments.runtimes.apptainer.bases import BASES, Base, find_base
from torchrig.environments.runtimes.apptainer.containers import ApptainerRuntime, Contents, Mount
from torchrig.environments.runtimes.interface import Builder, Built, Removed
from torchrig.environments.runtimes.references import base_of
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.targets import TARGETS, require_local_device
from torchrig.errors import BuildError
from torchrig.hashing import fingerprint
from torchrig.results.document import Image

_PACKAGES = "apptainer/packages"
_PLACE = Path("/opt/torchrig")  # of that folder in a container
_KEY = "[0-9a-f]" * 16
# The root is read-only at run time, so bytecode is compiled now or in every round.
# Some packages ship files for other Pythons, which don't compile and are never imported.
_COMPILE = """\
import compileall, os
for folder in ({packages!r}, os.path.dirname(os.__file__)):
    compileall.compile_dir(folder, quiet=2, workers=len(os.sched_getaffinity(0)))
"""


class ApptainerBuilder(Builder):
    name = "apptainer"
    kinds = ("packages", "image")
    has_base = True

    def require_usable(self, specs: Sequence[EnvironmentSpec]) -> None:
        super().require_usable(specs)
        program.version()

    def platform(self, spec: EnvironmentSpec) -> str:
        return TARGETS[spec.target].platform(platform.machine())

    def require_device(self, spec: EnvironmentSpec) -> None:
        require_local_device(spec)

    def build(self, spec: EnvironmentSpec, lock: Lock | None) -> Built:
        context = self.context
        if lock:
            base = find_base(base_of(spec, lock.python, context), context)
            folder, contents = self._installed(spec, lock, base)
            image: Image = {"tag": folder.name, "id": folder.name}
            image |= {"base": base.name, "base_digest": base.digest}
            location = str(folder)
        else:
            assert spec.image is not None
            base = find_base(spec.image, context)
            contents, location = Contents(base.root, spec.python), str(base.root)
            image = {"tag": base.name, "id": base.digest}
        return Built(spec, ApptainerRuntime(contents, spec, context.files), location, lock, image)

    def _installed(self, spec: EnvironmentSpec, lock: Lock, base: Base) -> tuple[Path, Contents]:
        """It counts as built only once torch has imported in it."""
        context, launcher = self.context, TARGETS[spec.target].launcher
        python = lock.minor_python
        script = (DOCKER / launcher).read_text() if launcher else None
        key = fingerprint(python, base.digest, self.platform(spec), script)
        folder = context.folder(_PACKAGES) / f"{fingerprint(lock.text)}-{key}"
        variables = {"PREPEND_PATH": str(_PLACE / "bin")}
        if script:
            variables["TORCHRIG_PYTHON"] = f"python{python}"
        else:  # Python's own images have no bytecode for the library, and a base stays as it is
            variables["PYTHONPYCACHEPREFIX"] = str(_PLACE / "bytecode")
        mount = Mount(folder, _PLACE)
        contents = Contents(base.root, str(_PLACE / "bin/python"), (mount,), variables)
        usage.use(folder.name, context)
        with context.exclusive(folder.name):
            if not (folder / "ready").exists():
                shutil.rmtree(folder, ignore_errors=True)
                require_disk(folder.parent, lock.text)
                context.say(f"Installing {spec.label} for Apptainer, on {base.name}.")
                writable = replace(contents, mounts=(replace(mount, writable=True),))
                try:
                    (folder / "bin").mkdir(parents=True)
                    self._fill(folder, writable, spec, lock)
                except BaseException:
                    shutil.rmtree(folder, ignore_errors=True)
                    raise
                (folder / "ready").touch()
        return folder, contents

    def _fill(self, folder: Path, contents: Contents, spec: EnvironmentSpec, lock: Lock) -> None:
        launcher, python = TARGETS[spec.target].launcher, lock.minor_python
        # As the CPU's, since building needs no device.
        with closing(ApptainerRuntime(contents, EnvironmentSpec(spec.label), None)) as container:
            container.open()
            if container.shares_network:
                self.context.say("This machine lets no container leave its network.")
            try:
                container.run("run it", f"python{python}", "-c", "import venv" * (not launcher))
            except BuildError as error:
                raise BuildError(
                    f"The base of {spec.label} needs Python {python}. {error}"
                ) from error
            if launcher:
                packages = "packages"
                shutil.copyfile(DOCKER / launcher, folder / "bin/python")
                (folder / "bin/python").chmod(0o755)
            else:  # a venv, so that no package of the base can be imported
                packages = f"lib/python{python}/site-packages"
                venv = "-m", "venv", "--without-pip", str(_PLACE)
                container.run("make a venv", f"python{python}", *venv)
            where = self.platform(spec)
            install_for_container(lock, spec, self.context, folder / packages, where)
            code = _COMPILE.format(packages=str(_PLACE / packages))
            container.run(f"compile {spec.label}", contents.python, "-c", code)
            container.run(f"import torch in {spec.label}", contents.python, "-c", "import torch")

    def clean(self, specs: Sequence[EnvironmentSpec] | None, dry_run: bool) -> list[Removed]:
        """Bases go only when everything does."""
        context = self.context
        folders = sorted(context.cache.glob(f"{_PACKAGES}/{_KEY}-{_KEY}"))
        if specs is not None and folders:
            locks = locks_for(specs, context, self.platform)
            wanted = tuple(fingerprint(lock.text) for lock in locks if lock)
            folders = [folder for folder in folders if folder.name.startswith(wanted)]
        found = [("venv", folder) for folder in folders]
        if specs is None:
            found += [("base", folder) for folder in sorted(context.cache.glob(f"{BASES}/{_KEY}"))]
        return [self.remove_folder(kind, folder, dry_run) for kind, folder in found]
