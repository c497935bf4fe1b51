"""What the flags that commands share ask for. A default stands for a flag that a command lacks."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from torchrig.commands.output import say
from torchrig.environments.context import BuildContext
from torchrig.environments.named import named_environments
from torchrig.environments.specs import EnvironmentSpec, resolve
from torchrig.errors import InputError
from torchrig.measure.slurm import Cluster
from torchrig.plan.planning import Across, Settings
from torchrig.plan.selection import Selection


@dataclass(frozen=True, kw_only=True)
class EnvironmentOptions:
    """Which environments are meant, and what hosts them."""

    specs: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    environments_file: Path | None = None
    runtime: str
    base_image: str | None
    offline: bool
    cache_dir: Path | None
    files: Path | None = None
    slurm: Cluster | None = None

    def resolved(
        self, options_for: Callable[[str], Mapping[str, str]] = lambda _: {}
    ) -> list[EnvironmentSpec]:
        named = named_environments(self.environments_file)
        return resolve(self.specs, self.requirements, named, options_for)

    def context(self, notes: Callable[[str], None] = say) -> BuildContext:
        cache = Path(os.path.expanduser(self.cache_dir or user_cache_path("torchrig"))).absolute()
        runtime = self.runtime
        if self.slurm:
            has_image = any(spec.startswith("image:") for spec in self.specs)
            if runtime == "docker" or (has_image and runtime != "apptainer"):
                raise InputError(
                    "For containers under --slurm, use --runtime apptainer: nodes have no Docker."
                )
            runtime = "venv" if runtime == "auto" else runtime
        return BuildContext(cache, runtime, self.base_image, self.offline, self.files, notes)

    def hosting_flags(self) -> tuple[str, ...]:
        """Those that change what an environment is or sees, and that its spec doesn't hold."""
        given = {
            "--environments": self.environments_file,
            "--runtime": self.runtime != "auto" and self.runtime,
            "--base-image": self.runtime not in ("venv", "python") and self.base_image,
            "--files": self.files,
        }
        return tuple(word for flag, value in given.items() if value for word in (flag, str(value)))


@dataclass(frozen=True, kw_only=True)
class RunOptions(EnvironmentOptions):
    """What to measure in them, for how long, and what becomes of the result."""

    selection: Selection
    across: Across | None = None
    margin: float = Settings.margin
    seed: int | None = None
    rounds: int | None = None
    budget: float | None = None
    timeout: float = Settings.timeout
    dry_run: bool = False
    out: Path | None = None
    resume: bool = False
    shard: tuple[int, int] | None = None
    gates: frozenset[str] = frozenset()
    format_: str
    timed: bool = True
    sustain: float | None = None
    lanes: int | None = None

    def settings(self, seed: int) -> Settings:
        limits = self.margin, self.rounds, self.budget, self.timeout
        return Settings(
            seed,
            *limits,
            self.across,
            flags=self.hosting_flags(),
            timed=self.timed,
            sustain=self.sustain,
            lanes=self.lanes,
        )
