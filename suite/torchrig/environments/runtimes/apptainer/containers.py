"""A container for each interpreter. Those of one environment share their /tmp."""

import csv
import io
import os
import socket
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from torchrig.environments import given_gpus
from torchrig.environments.options import output_folders
from torchrig.environments.runtimes.apptainer import program
from torchrig.environments.runtimes.python import LocalProcess
from torchrig.environments.specs import EnvironmentSpec
from torchrig.environments.targets import TARGETS
from torchrig.environments.temporary import removed_after_a_kill, temporary_folder
from torchrig.errors import BuildError

# With its own PIDs, whatever a case has started ends with the interpreter.
_CONFINED = ("--contain", "--pid", "--cleanenv", "--no-eval", "--no-privs")
_NO_SITE_FOLDERS = ("--no-mount", "bind-paths,hostfs,home,cwd")
_NO_NETWORK = ("--net", "--network", "none")
# A container outlives a killed parent, so a build step watches a pipe that the parent holds.
_UNTIL_INPUT_ENDS = 'exec 3<&0; (read -r _ <&3; kill -9 $$) >&- 2>&- & exec "$@" </dev/null'
_DRIVER = "/.singularity.d/libs"  # where --nv mounts the host's libraries
_OF_THE_JOB = ("SLURM_CPUS_ON_NODE", "SLURMD_NODENAME")  # which the worker reads


@dataclass(frozen=True)
class Mount:
    source: str | Path
    place: str | Path
    writable: bool = False

    def flags(self) -> tuple[str, str]:
        """Unlike --bind, this takes a path with a comma or a colon."""
        fields = ["type=bind", f"source={self.source}", f"destination={self.place}"]
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(fields + ["ro"] * (not self.writable))
        return "--mount", line.getvalue()


@dataclass(frozen=True)
class Contents:
    """What a container is made of. `python` is the program to run in it."""

    root: Path
    python: str
    mounts: tuple[Mount, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)


class ApptainerRuntime:
    """It reads nothing of its machine until `open`, which under Slurm is on another one."""

    name = "apptainer"
    scratch = "/tmp"

    def __init__(self, contents: Contents, spec: EnvironmentSpec, files: Path | None) -> None:
        self._contents, self._spec, self._files = contents, spec, files
        self._flags: list[str] = []
        self._variables: dict[str, str] = {}
        self._cleanup = ExitStack()
        self._lifeline = self._waiting = -1
        self.shares_network = False

    def open(self, pipes: Path | None = None) -> None:
        folder = self._cleanup.enter_context(temporary_folder())
        self._waiting, self._lifeline = self._cleanup.enter_context(removed_after_a_kill(folder))
        spec, contents = self._spec, self._contents
        grants = TARGETS[spec.target].grants(spec.options, spec.variables)
        self._variables = {
            "USER": "torchrig",
            **{name: os.environ[name] for name in _OF_THE_JOB if name in os.environ},
            **contents.variables,
            **grants.get("environment", {}),
        }
        self._flags = [*_CONFINED, *_NO_SITE_FOLDERS, "--workdir", str(folder)]
        self._flags += ["--pwd", os.getcwd() if self._files else self.scratch]
        if "device_requests" in grants:
            self._flags.append("--nv")
            self._variables |= given_gpus.variables_for(spec.options)
            # That script does this in a base that Apptainer made, and a plain folder lacks it.
            if not (contents.root / ".singularity.d/env/99-base.sh").exists():
                self._variables["LD_LIBRARY_PATH"] = _DRIVER
        if grants.get("ipc_mode") != "host":
            self._flags.append("--ipc")
        mounts = [*contents.mounts, *self._users_folders(folder)]
        mounts += [Mount(pipes, pipes)] if pipes else []
        mounts += [Mount(each, each, writable=True) for each in grants.get("devices", ())]
        mounts += [Mount(each["Source"], each["Target"]) for each in grants.get("mounts", ())]
        self.shares_network = grants.get("network_mode") == "host"
        mounts.append(Mount("/etc/hosts" if self.shares_network else _hosts(folder), "/etc/hosts"))
        self._flags += [flag for mount in mounts for flag in mount.flags()]
        self._try_starting()

    def _users_folders(self, folder: Path) -> list[Mount]:
        """At the host's own paths, so that a workload names a file alike in every runtime."""
        mounts = [Mount(self._files, self._files)] if self._files else []
        if self._files and not _either_holds_the_other(self._files, Path.cwd()):
            # Apptainer makes a mount's parents, and no other folder.
            (folder / "empty").mkdir()
            mounts.append(Mount(folder / "empty", Path.cwd() / ".torchrig"))
        for output in dict.fromkeys(output_folders(self._spec.options)):
            output.mkdir(parents=True, exist_ok=True)
            mounts.append(Mount(output, output, writable=True))
        return mounts

    def _try_starting(self) -> None:
        """Apptainer's own manual advises sites to forbid network namespaces, and some do."""
        if not self.shares_network:
            with suppress(BuildError):
                self.run("start", "true")
                return
            self.shares_network = True
        self.run(f"start a container for {self._spec.label}", "true")

    def _invocation(
        self, words: Sequence[str], variables: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        variables = {**self._variables, **variables}
        home = f"HOME={variables.pop('HOME', self.scratch)}"  # which Apptainer won't pass on
        flags = *self._flags, *(() if self.shares_network else _NO_NETWORK)
        command = program.command("exec", *flags, str(self._contents.root), "env", home, *words)
        return command, program.variables_for(variables)

    def run(self, doing: str, *words: str) -> str:
        invocation = self._invocation(["sh", "-c", _UNTIL_INPUT_ENDS, "sh", *words], {})
        return program.call(doing, *invocation, stdin=self._waiting)

    def start(self, arguments: Sequence[str], variables: Mapping[str, str]) -> LocalProcess:
        invocation = self._invocation([self._contents.python, *arguments], variables)
        process = LocalProcess(*invocation, inherited=[self._lifeline])
        self._cleanup.callback(process.kill)
        return process

    def close(self) -> None:
        self._cleanup.close()


def _hosts(folder: Path) -> Path:
    """torchrun looks up both names, and there is no server to ask."""
    path = folder / "hosts"
    path.write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    return path


def _either_holds_the_other(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
