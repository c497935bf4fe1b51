"""What every runtime offers: a `Builder`, and a `Runtime` for each environment that it builds."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from torchrig.environments.cache_limit import Stored, parts_of
from torchrig.environments.context import BuildContext
from torchrig.environments.locks import Lock
from torchrig.environments.sources.interface import Kind
from torchrig.environments.specs import EnvironmentSpec
from torchrig.errors import InputError
from torchrig.results.document import Image

ERRORS_KEPT = 4000  # bytes
EXIT_SECONDS = 2


class Process(Protocol):
    """An interpreter's standard streams. Both calls raise OSError once it has gone.

    One thread may read while another writes.
    """

    def write(self, data: bytes) -> None: ...

    def read(self, timeout: float | None) -> bytes:
        """Some of its output, or nothing at its end. Raises TimeoutError."""

    def end(self) -> str:
        """Make sure that it has gone, and return the last of its error output."""


class Runtime(Protocol):
    """`scratch` is a folder, as the interpreters see it, that lasts until `close`."""

    name: str
    scratch: str

    def open(self, pipes: Path | None = None) -> None:
        """The interpreters see the folder `pipes` at the same path, if that can be done."""

    def start(self, arguments: Sequence[str], variables: Mapping[str, str]) -> Process: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Built:
    """`location` is an interpreter's path, an image's tag or a folder."""

    spec: EnvironmentSpec
    runtime: Runtime
    location: str
    lock: Lock | None = None
    image: Image | None = None


class Removed(NamedTuple):
    kind: str
    name: str
    size: int


class Builder(ABC):
    """Builds and removes the environments of one runtime. Making one starts nothing.

    `kinds` are the environments that it can host. One that `has_base` installs onto a base image.
    """

    name: ClassVar[str]
    kinds: ClassVar[tuple[Kind, ...]]
    has_base: ClassVar[bool] = False

    def __init__(self, context: BuildContext) -> None:
        self.context = context

    def require_usable(self, specs: Sequence[EnvironmentSpec]) -> None:
        """Refuse what it can't host, or a machine that lacks it."""
        for spec in specs:
            if spec.kind not in self.kinds:
                raise InputError(f"{spec.text} can't run with --runtime {self.name}.")

    def platform(self, spec: EnvironmentSpec) -> str | None:
        """The one to lock for, as uv names it, or None for this machine."""
        return None

    def runs_here(self) -> bool:
        """Whether its environments get this machine's devices."""
        return True

    @abstractmethod
    def require_device(self, spec: EnvironmentSpec) -> None:
        """Stop a run that lacks its device before anything large is downloaded."""

    @abstractmethod
    def build(self, spec: EnvironmentSpec, lock: Lock | None) -> Built:
        """There is a lock if the spec is `locked`."""

    @abstractmethod
    def clean(self, specs: Sequence[EnvironmentSpec] | None, dry_run: bool) -> list[Removed]:
        """Remove what it built for `specs`, or with None all that it ever built."""

    def images(self) -> list[Stored]:
        """What it keeps outside the cache's folder, and counts towards the cache's limit."""
        return []

    def remove_folder(self, kind: str, folder: Path, dry_run: bool) -> Removed:
        """One of the cache, which counts as built while it has the file `ready`."""
        with self.context.exclusive(folder.name):
            size = sum(parts_of(folder).values())
            if not dry_run:
                (folder / "ready").unlink(missing_ok=True)
                shutil.rmtree(folder)
        return Removed(kind, str(folder), size)
