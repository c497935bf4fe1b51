"""What every source gives: the spec of an environment, from the start of `-e`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from torchrig.environments import releases
from torchrig.environments.named import Named
from torchrig.environments.options import Options, resolve_options
from torchrig.environments.pins import Index
from torchrig.environments.projects.project import Project
from torchrig.environments.spec_syntax import ParsedSpec

# All that a runtime needs to know of an environment's source.
Kind = Literal["packages", "interpreter", "image"]


@dataclass(frozen=True)
class EnvironmentSpec:
    """One of three: packages to lock and install, an `interpreter` as it is, or an `image`.

    `pins` is the text of a lock that takes the place of the requirements, and `origins` has the
    indexes of its packages. `bumps` move packages once all else is locked.
    """

    label: str
    text: str = ""
    target: str = "cpu"
    python: str = releases.DEFAULT_PYTHON
    variables: Mapping[str, str] = field(default_factory=dict)
    requirements: tuple[str, ...] = ()
    local_packages: tuple[Path, ...] = ()
    index: str | None = None
    named: Named | None = None
    release: str | None = None
    interpreter: str | None = None
    image: str | None = None
    pins: str | None = None
    options: Options = field(default_factory=lambda: resolve_options("cpu", {}))
    project: Project | None = None
    bumps: tuple[str, ...] = ()
    origins: Mapping[str, Index] = field(default_factory=dict)

    @property
    def kind(self) -> Kind:
        return "interpreter" if self.interpreter else "image" if self.image else "packages"

    @property
    def locked(self) -> bool:
        return self.kind == "packages"


class Source(NamedTuple):
    """`read` gives None for another source's SPEC. The keys that all share are applied after it.

    `forms` are offered to a user whose SPEC no source reads.
    """

    read: Callable[[ParsedSpec, Mapping[str, Named]], EnvironmentSpec | None]
    forms: tuple[str, ...] = ()
