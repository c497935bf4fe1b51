"""A project's files as a wheel, so that they are part of the environment and pinned with it.

Tests and programs run in a copy of the user's folder, and a file of workloads brings the modules
beside it. Those would hide the code of another commit, so `workloads/project_code.py` puts these
in their place.
"""

import base64
import hashlib
import json
import os
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from torchrig.environments import wheels
from torchrig.environments.context import BuildContext
from torchrig.environments.projects.copies import Copy, identity, is_setting, working_files
from torchrig.environments.projects.project import PYPROJECT, read_toml
from torchrig.environments.projects.reading import FILES
from torchrig.environments.projects.settings import name_in
from torchrig.environments.temporary import temporary_folder

NAME = "torchrig_project"
_DATA_BYTES = 20_000_000  # of files that are no code and are the same in the user's folder
_TEST_FOLDERS = {"test", "tests", "benchmarks"}


def code_wheel(
    copy: Copy, file: Path, built: Sequence[Path], is_package: bool, context: BuildContext
) -> Path:
    """`file` is the lock, and `built` are the wheels of the project's own folders."""
    folder, here = copy.project.folder, Path.cwd().resolve()
    inside = [path for path in copy.hashes if _is_kept(path, folder) and copy.of(path).is_file()]
    names = {str(path.relative_to(folder)): copy.of(path) for path in _chosen(copy, inside)}
    packaged = {name for wheel in built for name in _top_names(_names_in(wheel))}
    roots = [] if is_package else ["", "src"]
    loose = [
        n.removeprefix(f"{r}/") for r in roots for n in names if not r or n.startswith(f"{r}/")
    ]
    now = working_files(copy.project, copy.top, context) if copy.project.commit else []
    listing = os.path.relpath(copy.real(file), folder)
    marks = [each for each in (PYPROJECT, "setup.py", *FILES) if (folder / each).exists()]
    manifest = {
        "name": name_in(read_toml(folder / PYPROJECT)),
        "mark": marks[0] if marks else listing,
        "start": str(here.relative_to(folder)) if here.is_relative_to(folder) else ".",
        "packaged": sorted(packaged),
        "modules": sorted(packaged | _top_names(loose)),
        "files": sorted(names),
        "absent": sorted(str(path.relative_to(folder)) for path in _absent(copy, now)),
    }
    if not manifest["name"] and copy.project.top and folder != copy.top:
        manifest["within"] = str(folder.relative_to(copy.top))
    contents = {f"{NAME}/files/{name}": path.read_bytes() for name, path in names.items()}
    contents[f"{NAME}/manifest.json"] = json.dumps(manifest).encode()
    contents[f"{NAME}.pth"] = "".join(f"{NAME}/files/{each}\n" for each in roots).encode()
    with temporary_folder(context.folder("wheels")) as scratch:
        return wheels.store(_written(contents, scratch), "", context)


def _is_kept(path: Path, folder: Path) -> bool:
    """Tests and their settings are the question, so every arm gets today's.

    Files of variables and of requirements may hold secrets, which must not reach an image.
    """
    if not path.is_relative_to(folder) or path.name in ("pytest.ini", "pytest.toml", "tox.ini"):
        return False
    is_module = path.name == "setup.py" and path.parent != folder
    if (is_setting(path) and not is_module) or path.name.startswith(".env"):
        return False
    is_test = path.match("test_*.py") or path.match("*_test.py") or path.name == "conftest.py"
    return not is_test and _TEST_FOLDERS.isdisjoint(path.relative_to(folder).parts[:-1])


def _absent(copy: Copy, now: Sequence[Path]) -> Iterable[Path]:
    """Today's files that the revision lacks, in its packages or in the way of its modules."""
    folder, then = copy.project.folder, copy.hashes
    packages = {path.parent for path in then if path.name == "__init__.py"} - {folder}
    modules = {path.with_suffix("") for path in then if path.suffix == ".py"}
    # A module may have become a package, or have moved into src or out of it.
    homes = folder, folder / "src"
    tops = {each.name for each in packages | modules if each.parent in homes}
    taken = modules | {home / name for home in homes for name in tops}
    packages |= taken & {path.parent for path in now if path.name == "__init__.py"}
    for path in now:
        is_inside = any(each in packages for each in path.parents if folder in each.parents)
        is_in_the_way = path.suffix == ".py" and path.with_suffix("") in taken
        if path not in then and _is_kept(path, folder) and (is_inside or is_in_the_way):
            yield path


def _chosen(copy: Copy, paths: Iterable[Path]) -> Iterable[Path]:
    room = _DATA_BYTES
    for size, path in sorted((copy.of(path).stat().st_size, path) for path in paths):
        room -= 0 if path.suffix == ".py" else size
        if path.suffix == ".py" or room >= 0 or (copy.project.commit and _differs(copy, path)):
            yield path


def _differs(copy: Copy, path: Path) -> bool:
    if not path.is_file():
        return True
    is_same = identity(path) == copy.hashes[path]
    return not is_same and wheels.sha256(path) != wheels.sha256(copy.of(path))


def _names_in(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        return archive.namelist()


def _top_names(names: Iterable[str]) -> set[str]:
    """What can be imported from files with these names."""
    found = (
        n.partition("/")[0] if "/" in n else n.partition(".")[0]
        for n in names
        if n.endswith((".py", ".so"))
    )
    return {each for each in found if each.isidentifier()} - _TEST_FOLDERS


def _written(contents: dict[str, bytes], folder: Path) -> Path:
    """The same contents give the same bytes."""
    info = f"{NAME}-0.dist-info"
    contents[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {NAME}\nVersion: 0\n".encode()
    contents[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    rows = [f"{info}/RECORD,,\n"]
    for name, data in sorted(contents.items()):
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        quoted = name.replace('"', '""')
        rows.append(f'"{quoted}",sha256={digest},{len(data)}\n')
    contents[f"{info}/RECORD"] = "".join(rows).encode()
    path = folder / f"{NAME}-0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in sorted(contents.items()):
            archive.writestr(zipfile.ZipInfo(name), data)
    return path
