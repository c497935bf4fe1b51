"""A whole run, from a plan to a saved result."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path

from torchrig.environments.building import Built, build_all
from torchrig.environments.context import BuildContext
from torchrig.environments.records import environment_record
from torchrig.environments.specs import EnvironmentSpec
from torchrig.errors import InputError, RigError
from torchrig.hashing import fingerprint
from torchrig.measure.assembly import assemble, now
from torchrig.measure.input_files import supply
from torchrig.measure.input_hashes import keep_inputs
from torchrig.measure.journal import VERSION, Header, Journal, read_header
from torchrig.measure.lanes import layout_for
from torchrig.measure.pool import WorkerPool
from torchrig.measure.preparation import prepare
from torchrig.measure.run_state import RunState
from torchrig.measure.scheduler import Progress, Scheduler
from torchrig.measure.signals import uninterrupted
from torchrig.plan.planning import Plan
from torchrig.results.document import CONFORMANCE, Environment, Result, State
from torchrig.results.files import INPUTS, JOURNAL, REPORT, RESULT, write_result


@dataclass(frozen=True)
class Ending:
    """`error` is what cut the run short; the result then holds what was measured before it.

    `run_state` has what the result only sums up, such as each step's latency.
    """

    result: Result
    error: RigError | KeyboardInterrupt | None
    run_state: RunState


def run_plan(
    plan: Plan,
    specs: Sequence[EnvironmentSpec],
    context: BuildContext,
    out: Path,
    resume: bool,
    progress: Progress,
) -> Ending:
    if plan.settings.timed:
        require_one_clock(specs)
    header = header_for(plan, out, resume)
    return run_built(plan, build_all(specs, context, to_run=True), context, out, header, progress)


def run_built(
    plan: Plan,
    built: Sequence[Built],
    context: BuildContext,
    out: Path,
    header: Header,
    progress: Progress,
) -> Ending:
    """A header that already names its environments is that of a run to go on with."""
    run_state, resume = RunState(plan), bool(header["environments"])
    state: State
    error: RigError | KeyboardInterrupt | None = None
    screens = any(map(plan.screens, plan.cases))
    crowded = any(case.kind == CONFORMANCE for case in plan.cases)
    with WorkerPool(built, plan.settings.seed, timed_imports=screens, crowded=crowded) as pool:
        layout_for(plan, pool.probes)  # refuses lanes that can't be had, before anything is saved
        supply(pool, plan, context)
        prepare(pool, plan, out, resume, context.say)
        environments = [
            environment_record(b, pool.probes[k], context) for k, b in pool.environments.items()
        ]
        identity = _identity(environments, pool)
        if resume and header["environments"] != identity:
            raise InputError(f"The environments or the CPU are not those of the run in {out}.")
        header["environments"] = identity
        with Journal(out / JOURNAL, header, run_state, resume) as journal:
            keep_inputs(plan.suites, plan.cases, context, out, resume)
            try:
                state = Scheduler(run_state, pool, journal, progress).run()
            except KeyboardInterrupt as caught:
                state, error = "interrupted", caught
            except RigError as caught:
                if isinstance(caught, InputError) and not any(
                    r.done for r in run_state.cases.values()
                ):
                    _forget(out)
                    raise
                state, error = "failed", caught
            with uninterrupted(drop=True):
                pool.close()
                result = assemble(run_state, header, state, environments, pool.probes)
                write_result(result, out / RESULT)
    return Ending(result, error, run_state)


def _forget(out: Path) -> None:
    """A command that proved mistaken before anything was measured leaves its --out free."""
    for name in (JOURNAL, INPUTS):
        (out / name).unlink(missing_ok=True)


def require_one_clock(specs: Sequence[EnvironmentSpec]) -> None:
    """Even under --across: any arm of a run can later be made the baseline of the others."""
    for first, other in pairwise(specs):
        clocks = first.options["timing"], other.options["timing"]
        if clocks[0] != clocks[1]:
            raise InputError(
                f"{first.label} has {clocks[0]} times and {other.label} has {clocks[1]} times, "
                "which can't be compared. Measure them in separate runs."
            )


def header_for(plan: Plan, out: Path, resume: bool) -> Header:
    return _resumed_header(plan, out) if resume else _new_header(plan, out)


def require_unused(out: Path, *names: str) -> None:
    if taken := [name for name in (RESULT, JOURNAL, REPORT, *names) if (out / name).exists()]:
        raise InputError(
            f"{out} already holds {taken[0]}, which is never overwritten. "
            "Choose another --out, or go on with that run with --resume."
        )
    if out.exists() and not out.is_dir():
        raise InputError(f"--out needs a folder, and {out} is a file.")


def _new_header(plan: Plan, out: Path) -> Header:
    require_unused(out)
    return {
        "journal": VERSION,
        "run": uuid.uuid4().hex[:12],
        "started": now(),
        "seed": plan.settings.seed,
        "plan": plan_hash(plan),
        "environments": "",
    }


def _resumed_header(plan: Plan, out: Path) -> Header:
    header = read_header(out / JOURNAL)
    if header["plan"] != plan_hash(plan):
        raise InputError(
            f"The plan is not that of the run in {out}. Resume with the same suites and flags: "
            "only the length of --budget and --timeout may change."
        )
    return header


def plan_hash(plan: Plan) -> str:
    cases = [(case.id, case.definition) for case in plan.cases]
    arms, settings = list(map(asdict, plan.arms)), plan.settings
    fixed_timing = settings.single_steps, settings.fixed_timing and asdict(settings.fixed_timing)
    profiled = ["profiled"] * settings.profiled + ["untimed"] * (not settings.timed)
    rules = [(case.id, case.output_rules) for case in plan.cases if case.output_rules]
    sustain = [] if settings.sustain is None else [("sustain", settings.sustain)]
    return fingerprint(
        cases, arms, asdict(plan.rule), settings.seed, fixed_timing, *profiled, *rules, *sustain
    )


def _identity(environments: Sequence[Environment], pool: WorkerPool) -> str:
    """What must stay the same for a run to go on."""
    # Slurm grants a job whichever GPUs are free.
    granted = "CUDA_VISIBLE_DEVICES" if "SLURM_JOB_ID" in os.environ else None
    lasting = [
        {
            **{key: value for key, value in each.items() if key != "files"},
            "variables": {k: v for k, v in each["variables"].items() if k != granted},
        }
        for each in environments
    ]
    return fingerprint(lasting, [probe["hardware"].get("cpu") for probe in pool.probes.values()])
