"""What the flags that commands share ask for. A default stands for a flag that a command lacks."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from torchrig.catalog.programs import SERIES_KEYS
from torchrig.commands.output import say
from torchrig.environments.context import BuildContext
from torchrig.environments.named import named_environments
from torchrig.environments.specs import EnvironmentSpec, resolve
from torchrig.errors import InputError
from torchrig.measure.slurm import Cluster
from torchrig.plan.planning import Across, Settings
from torchrig.plan.programs import named_patterns
from torchrig.plan.selection import Selection
from torchrig.yamlfiles import read_scalar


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
    cache_limit: float | None = None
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
        limit = self.cache_limit or BuildContext.limit
        return BuildContext(
            cache, runtime, self.base_image, self.offline, self.files, notes, limit=limit
        )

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
class ProgramOptions:
    """The flags that stand for a suite's entry with a `command`."""

    command: tuple[str, ...] = ()
    series: tuple[str, ...] = ()
    rates: tuple[str, ...] = ()
    times: tuple[str, ...] = ()
    compare: tuple[str, ...] = ()
    prepare: str | None = None
    tolerance: str | None = None
    ignore: tuple[str, ...] = ()

    def entry(self) -> dict[str, Any]:
        # One word with spaces in it is a whole line, as for a shell.
        is_line = len(self.command) == 1 and not os.path.exists(self.command[0])
        entry = {
            "command": self.command[0] if is_line else self.command,
            **{key: named_patterns(flag, getattr(self, key)) for key, flag in SERIES_KEYS.items()},
            "compare": self.compare,
            "prepare": self.prepare,
            "ignore": list(self.ignore),
        }
        return entry | ({"tolerance": read_scalar(self.tolerance)} if self.tolerance else {})

    def require_command(self) -> None:
        given = [name for name, value in vars(self).items() if value]
        if given and not self.command:
            flag = SERIES_KEYS.get(given[0], f"--{given[0]}")
            raise InputError(f"{flag} is for a program. Put its command last, after --.")


@dataclass(frozen=True, kw_only=True)
class GenerationOptions:
    """The flags that stand for a suite's entry with a `task`."""

    task: str | None = None
    prompts: str | None = None
    tokens: int | None = None

    def entry(self) -> dict[str, Any]:
        if not self.prompts:
            raise InputError("--task generate needs --prompts, a file with a prompt on each line.")
        params = {"tokens": self.tokens} if self.tokens else {}
        return {"task": self.task, "prompts": self.prompts, "params": params}

    def require_used(self, names: Iterable[str]) -> None:
        if (self.prompts or self.tokens) and not self.task:
            raise InputError("--prompts and --tokens need --task generate.")
        if self.task and not any(name.startswith("hf:") for name in names):
            raise InputError("--task generate needs a model that is named hf:NAME.")


@dataclass(frozen=True, kw_only=True)
class RunOptions(EnvironmentOptions):
    """What to measure in them, for how long, and what becomes of the result."""

    selection: Selection
    program: ProgramOptions = field(default_factory=ProgramOptions)
    generation: GenerationOptions = field(default_factory=GenerationOptions)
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
