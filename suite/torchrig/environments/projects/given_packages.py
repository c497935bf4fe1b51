"""The wheel of a local package that `with` names."""

from contextlib import suppress
from pathlib import Path

from torchrig.environments import wheels
from torchrig.environments.context import BuildContext
from torchrig.environments.projects import git
from torchrig.environments.projects.copies import copy_of, walk, working_files
from torchrig.environments.projects.project import Project
from torchrig.errors import BuildError


def wheel_of_given(package: Path, python: str, context: BuildContext) -> Path:
    """A folder is built in a copy, since a build writes where it runs."""
    if not package.is_dir():
        return wheels.store(package, python, context)
    top = None
    with suppress(BuildError):  # such as a repository of another user
        top = git.top_of(package)
    project = Project(package, top)
    files = working_files(project, top or package, context)
    # Git may ignore generated modules and data that the package needs.
    inner = {e.parent for e in files if e.name == "__init__.py" and package in e.parent.parents}
    files += [path for each in inner if each.parent not in inner for path in walk(each, set())]
    with copy_of(project, context, sorted({*files})) as copy:
        try:
            return wheels.store(copy.folder, python, context)
        except BuildError as error:
            raise BuildError(copy.without_root(str(error))) from error
