"""A whole run, from a plan to a saved result."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path

from torchrig.environments.building import Built, build_all
from torchrig.environments.recipes import Recipe
from torchrig.environments.records import environment_record
from torchrig.environments.workshop import Workshop
from torchrig.errors import InputError, RigError
from torchrig.hashing import fingerprint
from torchrig.measure.assembly import assemble, now
from torchrig.measure.fleet import Fleet
from torchrig.measure.journal import VERSION, Header, Journal, read_header
from torchrig.measure.ledger import Ledger
from torchrig.measure.scheduler import Progress, Scheduler
from torchrig.measure.signals import uninterrupted
from torchrig.measure.supplies import supply
from torchrig.plan.planning import Plan
from torchrig.results.document import Environment, Result, State
from torchrig.results.files import JOURNAL, REPORT, RESULT, write_result


@dataclass(frozen=True)
class Ending:
    """`error` is what cut the run short; the result then holds what was measured before it.

    `ledger` has what the result only sums up, such as each step's latency.
    """

    result: Result
    error: RigError | KeyboardInterrupt | None
    ledger: Ledger


def run_plan(
    plan: Plan,
    recipes: Sequence[Recipe],
    workshop: Workshop,
    out: Path,
    resume: bool,
    progress: Progress,
) -> Ending:
    require_one_clock(recipes)
    header = header_for(plan, out, resume)
    return run_built(
        plan, build_all(recipes, workshop, to_run=True), workshop, out, header, progress
    )


def run_built(
    plan: Plan,
    built: Sequence[Built],
    workshop: Workshop,
    out: Path,
    header: Header,
    progress: Progress,
) -> Ending:
    """A header that already names its environments is that of a run to go on with."""
    ledger, resume = Ledger(plan), bool(header["environments"])
    state: State
    error: RigError | KeyboardInterrupt | None = None
    with Fleet(built, plan.settings.seed) as fleet:
        supply(fleet, plan, workshop)
        environments = [
            environment_record(b, fleet.probes[k], workshop) for k, b in fleet.environments.items()
        ]
        identity = _identity(environments, fleet)
        if resume and header["environments"] != identity:
            raise InputError(f"The environments or the CPU are not those of the run in {out}.")
        header["environments"] = identity
        with Journal(out / JOURNAL, header, ledger, resume) as journal:
            try:
                state = Scheduler(ledger, fleet, journal, progress).run()
            except KeyboardInterrupt as caught:
                state, error = "interrupted", caught
            except RigError as caught:
                state, error = "failed", caught
            with uninterrupted(drop=True):
                fleet.close()
                result = assemble(ledger, header, state, environments, fleet.probes)
                write_result(result, out / RESULT)
    return Ending(result, error, ledger)


def require_one_clock(recipes: Sequence[Recipe]) -> None:
    """Even under --across: any arm of a run can later be made the baseline of the others."""
    for first, other in pairwise(recipes):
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
    pace = settings.single_steps, settings.pace and asdict(settings.pace)
    profiled = ["profiled"] * settings.profiled
    return fingerprint(cases, arms, asdict(plan.rule), settings.seed, pace, *profiled)


def _identity(environments: Sequence[Environment], fleet: Fleet) -> str:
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
    return fingerprint(lasting, [probe["hardware"].get("cpu") for probe in fleet.probes.values()])
