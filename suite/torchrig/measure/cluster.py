"""A whole run on a cluster: build here, run each shard as a job, and merge what they saved."""

import signal
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from torchrig.environments.building import Built, build_all
from torchrig.environments.context import BuildContext
from torchrig.environments.specs import EnvironmentSpec
from torchrig.errors import InputError, MeasureError, RigError
from torchrig.hashing import fingerprint
from torchrig.measure.input_files import supply
from torchrig.measure.input_hashes import keep_inputs
from torchrig.measure.journal import Journal, replay
from torchrig.measure.pool import WorkerPool
from torchrig.measure.run_state import RunState
from torchrig.measure.running import (
    Ending,
    header_for,
    require_one_clock,
    require_unused,
    run_built,
)
from torchrig.measure.scheduler import Progress
from torchrig.measure.signals import uninterrupted
from torchrig.measure.slurm import Cluster, Queue
from torchrig.plan.planning import Plan
from torchrig.plan.shards import divide
from torchrig.results.document import State
from torchrig.results.files import JOURNAL, RESULT, read_result, write_result
from torchrig.results.merging import merge
from torchrig.results.shards import with_shard_warning

_SAVING_SECONDS = 3  # for cancelled jobs to write what they have
_SILENCE_SECONDS = 600  # that a controller may be away, as when it restarts
_POLL_SECONDS = 1, 30  # at first, and after ten minutes


@dataclass(frozen=True)
class _Job:
    """What a compute node is given. It finds everything built, and downloads nothing."""

    plan: Plan
    built: Sequence[Built]
    context: BuildContext
    folder: Path
    progress: Callable[[], Progress]

    def __call__(self) -> None:
        # In place of submitit's handlers, which ignore one and requeue without limit on the other.
        for number in (signal.SIGTERM, signal.SIGUSR2):
            signal.signal(number, signal.default_int_handler)
        try:
            header = header_for(self.plan, self.folder, (self.folder / JOURNAL).exists())
            arguments = self.plan, self.built, self.context, self.folder, header, self.progress()
            if error := run_built(*arguments).error:
                raise error
        except (RigError, KeyboardInterrupt) as error:
            raise SystemExit(str(error) or "The job was told to stop.") from None

    def state(self) -> State | None:
        path = self.folder / RESULT
        return read_result(path)["runs"][0]["state"] if path.exists() else None


def run_on_cluster(
    plan: Plan,
    specs: Sequence[EnvironmentSpec],
    context: BuildContext,
    out: Path,
    resume: bool,
    cluster: Cluster,
    progress: Callable[[], Progress],
) -> Ending:
    """`progress` makes each job's own display, which prints to its log."""
    require_one_clock(specs)
    queue, options = Queue(out / "slurm"), _sbatch_options(cluster, specs)
    header, shards = header_for(plan, out, resume), min(cluster.shards, len(plan.cases))
    if not resume:
        require_unused(out, "shards")
    built = _prepare(plan, specs, context)
    identity = fingerprint(shards, [(each.spec.text, each.location) for each in built])
    if resume and header["environments"] != identity:
        raise InputError(f"The environments or the shards are not those of the run in {out}.")
    header["environments"] = identity
    remote = replace(context, offline=True, say=print)
    jobs = [
        _Job(shard, built, remote, out.absolute() / "shards" / str(index), progress)
        for index, shard in enumerate(divide(plan, shards), 1)
    ]
    error: RigError | KeyboardInterrupt | None = None
    # This journal stays a header: it holds the plan and the seed, and keeps other hosts out.
    with Journal(out / JOURNAL, header, RunState(plan), resume):
        keep_inputs(plan.suites, plan.cases, context, out, resume)
        try:
            if resume:
                _withdraw(queue, _SILENCE_SECONDS)  # a killed host's jobs go on
            _see_through(jobs, queue, options, cluster.retries, context.say)
        except (RigError, KeyboardInterrupt) as caught:
            error = caught
        with uninterrupted(drop=True):
            if error:
                with suppress(MeasureError):
                    _withdraw(queue, _SAVING_SECONDS)
            queue.forget()
            return _gathered(plan, jobs, out, error)


def _prepare(plan: Plan, specs: Sequence[EnvironmentSpec], context: BuildContext) -> list[Built]:
    """Build and fetch. This machine need not have the device."""
    built = build_all(specs, context)
    with WorkerPool(built, seed=0, probing=False) as pool:
        supply(pool, plan, context)
    return built


def _sbatch_options(
    cluster: Cluster, specs: Sequence[EnvironmentSpec]
) -> dict[str, str | int | bool]:
    gpus = 0
    for spec in specs:
        if spec.options.get("gpus") or "CUDA_VISIBLE_DEVICES" in spec.variables:
            raise InputError(f"Slurm chooses the GPUs, so {spec.label} can't name any.")
        if spec.target == "cuda":
            gpus = max(gpus, spec.options["instances"])
    asked = gpus and not cluster.sbatch.keys() & {"gres", "gpus-per-node"}
    return {**({"gres": f"gpu:{gpus}"} if asked else {}), **cluster.sbatch}


def _see_through(
    jobs: Sequence[_Job],
    queue: Queue,
    options: dict[str, str | int | bool],
    retries: int,
    say: Callable[[str], None],
) -> None:
    """Submit every shard, and again each whose job ends early. Without sacct, squeue tells."""
    due = [n for n, job in enumerate(jobs, 1) if job.state() != "complete"]
    done, started = len(jobs) - len(due), time.monotonic()
    running: dict[str, int] = {}
    attempts = Counter[int]()
    lost: list[int] = []
    while due or running:
        if due:
            ids = queue.submit([jobs[n - 1] for n in due], options)
            say(f"Submitted {_shards(due)} of {len(jobs)} as job {ids[0].partition('_')[0]}.")
            running |= zip(ids, due, strict=True)
            attempts.update(due)
            due = []
        shortest, longest = _POLL_SECONDS
        time.sleep(min(longest, shortest + (time.monotonic() - started) / 20))
        for job_id in sorted(running.keys() - _waiting(queue)):
            number = running.pop(job_id)
            if jobs[number - 1].state() in ("complete", "out_of_budget"):
                done += 1
                say(f"Shard {number} has finished: {done} of {len(jobs)}.")
                continue
            say(f"Shard {number} ended early. Its log is {queue.log(job_id)}.")
            (due if attempts[number] <= retries else lost).append(number)
    if lost:
        raise MeasureError(f"Gave up on {_shards(sorted(lost))} of {len(jobs)}. See the logs.")


def _shards(numbers: Sequence[int]) -> str:
    return f"shard{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


def _waiting(queue: Queue) -> set[str]:
    deadline = time.monotonic() + _SILENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(MeasureError):
            return queue.waiting()
        time.sleep(_POLL_SECONDS[1])
    return queue.waiting()


def _withdraw(queue: Queue, patience: float) -> None:
    queue.cancel()
    deadline = time.monotonic() + patience
    while queue.waiting() and time.monotonic() < deadline:
        time.sleep(0.2)


def _gathered(
    plan: Plan, jobs: Sequence[_Job], out: Path, error: RigError | KeyboardInterrupt | None
) -> Ending:
    saved = [job.folder for job in jobs if (job.folder / RESULT).exists()]
    if not saved:
        assert error is not None
        if not any((out / "slurm").glob("*_log.out")):  # no job began, so there is nothing to keep
            (out / JOURNAL).unlink()
        raise error
    result, run_state = merge([read_result(folder / RESULT) for folder in saved]), RunState(plan)
    result = with_shard_warning(result)
    places = {case.id: place for place, case in enumerate(plan.cases)}
    result["cases"].sort(key=lambda case: places[case["id"]])
    for folder in saved:
        replay((folder / JOURNAL).read_bytes(), folder / JOURNAL, run_state)
    write_result(result, out / RESULT)
    return Ending(result, error, run_state)
