"""Run a user's file from its text, with the sibling modules that came with it."""

from __future__ import annotations

import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from torchrig.workloads import given_packages, project_code, source


def run_file(
    definition: dict[str, Any], name: str, paths: dict[str, str] | None = None
) -> ModuleType:
    """Run `file` as the module `name`.

    `sources` has each file's text, and `paths` its place on the host, under the path that its
    import spells.
    """
    file, siblings = definition["file"], _Siblings(definition["sources"], paths or {})
    sys.meta_path.insert(0, siblings)
    sys.argv = [file]
    module = sys.modules[name] = ModuleType(name)
    module.__package__ = file.rpartition("/")[0].replace("/", ".")
    siblings.run(file, module)
    return module


class _Siblings(MetaPathFinder, Loader):
    def __init__(self, sources: dict[str, str], paths: dict[str, str]) -> None:
        self._sources, self._paths = sources, paths

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        stem = fullname.replace(".", "/")
        if project_code.provides(fullname) or given_packages.provides(fullname):
            return None
        if f"{stem}.py" in self._sources:
            return ModuleSpec(fullname, self, origin=f"{stem}.py")
        if any(name.startswith(f"{stem}/") for name in self._sources):
            return ModuleSpec(fullname, self, origin=f"{stem}/__init__.py", is_package=True)
        return None

    def exec_module(self, module: Any) -> None:
        self.run(module.__spec__.origin, module)

    def run(self, file: str, module: ModuleType) -> None:
        path = module.__file__ = self._paths.get(file, file)
        source.execute(source.parse(self._sources.get(file, ""), path), path, vars(module))
