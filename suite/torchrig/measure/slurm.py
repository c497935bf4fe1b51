"""Slurm itself: the value of `--slurm`, and submitting, listing and cancelling one run's jobs."""

import getpass
import io
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path

from torchrig.errors import InputError, MeasureError
from torchrig.hashing import fingerprint

_ANSWER_SECONDS = 120


@dataclass(frozen=True)
class Cluster:
    """`sbatch` holds its options by name, where True stands for one that takes no value."""

    shards: int
    retries: int
    sbatch: Mapping[str, str | int | bool]


class Queue:
    """The jobs that write to one folder. They go by name, so that a later host finds them too."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._name = f"torchrig-{fingerprint(str(folder.resolve()))}"
        self._ours = (f"--user={getpass.getuser()}", f"--name={self._name}")
        # sbatch reads % and \ in a log's path as patterns.
        if not str(self._folder).isprintable() or {"%", "\\"} & set(str(self._folder)):
            raise InputError("Slurm can't write under a path with %, \\ or a control character.")
        for program in ("sbatch", "srun", "squeue", "scancel"):
            if shutil.which(program) is None:
                raise MeasureError(f"--slurm needs {program}, which is not on the PATH.")

    def submit(
        self, jobs: Sequence[Callable[[], None]], options: Mapping[str, str | int | bool]
    ) -> list[str]:
        """One array. Returns each job's id."""
        from submitit import SlurmExecutor
        from submitit.core.utils import FailedJobError, FailedSubmissionError

        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # a job holds its variables
        # With exec and no srun, the job is the batch script, and has all that was granted.
        executor = SlurmExecutor(self._folder, python=f"exec {shlex.quote(sys.executable)}")
        executor.update_parameters(
            job_name=self._name,
            time=None,
            wckey=None,
            use_srun=False,
            stderr_to_stdout=True,
            array_parallelism=len(jobs),
            additional_parameters={**options, "no-requeue": True},
        )
        try:
            with redirect_stderr(io.StringIO()):  # submitit prints what it then raises
                return [job.job_id for job in executor.submit_array(jobs)]
        except (FailedJobError, FailedSubmissionError) as error:
            raise MeasureError(f"Slurm refused the jobs:\n{error}") from error

    def waiting(self) -> set[str]:
        """The ids of those that are pending, running or still being ended."""
        return set(_call("squeue", "--noheader", "--array", "--all", "--format=%i", *self._ours))

    def cancel(self) -> None:
        _call("scancel", *self._ours)

    def log(self, job: str) -> Path:
        return self._folder / f"{job}_0_log.out"

    def forget(self) -> None:
        """Leave the logs and the scripts."""
        for path in self._folder.glob("*.pkl"):
            path.unlink(missing_ok=True)


def _call(*command: str) -> list[str]:
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_ANSWER_SECONDS
        )
    except subprocess.TimeoutExpired as error:
        raise MeasureError(f"{command[0]} gave no answer in {_ANSWER_SECONDS} s.") from error
    if done.returncode:
        raise MeasureError(done.stderr.strip())
    return done.stdout.split()
