"""`torchrig bisect`: the first release, or the first of some builds, in which a case changed."""

import json
import math
import os
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from torchrig.cli import options
from torchrig.cli.consent import confirm, yes_option
from torchrig.cli.execution import execute, new_folder
from torchrig.cli.options import Flags, say
from torchrig.cli.values import gigabytes
from torchrig.errors import InputError, MeasureError

if TYPE_CHECKING:
    from torchrig.environments.specs import EnvironmentSpec
    from torchrig.investigate.bisection import Findings
    from torchrig.measure.running import Ending
    from torchrig.plan.planning import Plan
    from torchrig.plan.suites import Suite

_STATE, _BUILT = "bisection.json", "built.json"
_FILE_ENDINGS = (".yaml", ".yml", ".py", ".json", ".json.gz")


@click.command()
@click.argument("subject", required=False, metavar="[FILE or STMT]")
@click.option("--good", metavar="SPEC", help="A release from before the change.")
@click.option("--bad", metavar="SPEC", help="A release from after it, even if that is faster.")
@click.option("-s", "--setup", multiple=True, help="Python that runs once before STMT, untimed.")
@click.option(
    "--metric",
    type=click.Choice(["failure", "time", "memory", "output"], case_sensitive=False),
    help="What changed.  [default: the first of these in which the ends differ]",
)
@click.option(
    "--disk",
    type=gigabytes,
    default="30GB",
    show_default=True,
    metavar="SIZE",
    help="For the environments that it builds.",
)
@options.case_options
@click.option("--threads", metavar="N", help="[default: all for models, and otherwise 1]")
@yes_option
@options.environment_options
@options.running_options
@options.data_format_option
def bisect(subject: str | None, good: str | None, bad: str | None, **flags: Any) -> None:
    """Find the first release in which a case changed. With -e, search those, in their order.

    The case is a statement, or the one that -k chooses from a suite, a Python file, a result or
    the built-in cases.

    \b
    Example:
      torchrig bisect --good 2.5.1 --bad 2.9.1 -s 'x = torch.rand(2**18).half()' 'x.dot(x)'
    """
    from torchrig.environments.building import choose_runtime
    from torchrig.environments.named import named_environments
    from torchrig.investigate import bisection
    from torchrig.investigate.disk_budget import DiskBudget
    from torchrig.investigate.search_range import search_range
    from torchrig.investigate.trials import Probes
    from torchrig.measure.running import require_one_clock, require_unused
    from torchrig.plan.planning import Settings

    named = named_environments(flags["environments_file"])
    specs = search_range(
        good, bad, flags["specs"], flags["requirements"], named, options.context_from(flags)
    )
    labels, ends = [spec.label for spec in specs], [specs[0], specs[-1]]
    require_one_clock(specs)
    if flags["resume"] and flags["out"] is None:
        raise InputError("--resume needs --out, the folder of the run to go on with.")
    out = flags["out"] = flags["out"] or new_folder()
    if not flags["resume"]:
        require_unused(out, _STATE)
    if flags["runtime"] == "auto" and not flags["dry_run"]:
        flags["runtime"] = choose_runtime(specs, options.context_from(flags)).name
    context = replace(options.context_from(flags), frugal=True)
    disk_budget = DiskBudget(specs, context, flags["disk"], out / _BUILT)
    suites = _one_case(subject, ends, lambda: disk_budget.stock(ends), flags)
    case = suites[0].cases[0].id
    if flags["dry_run"]:
        _print_line(case, labels, flags["format_"])
        return

    def run(
        plan: "Plan", chosen: "Sequence[EnvironmentSpec]", folder: Path, resume: bool
    ) -> "Ending":
        return execute(plan, chosen, {**flags, "out": folder, "resume": resume})

    limits = {name: flags[name] for name in ("margin", "rounds", "budget", "timeout")}
    settings = Settings(_seed(suites, specs, flags), flags=options.hosting_flags(flags), **limits)
    probes = Probes(suites, specs, settings, out, disk_budget, run, say)
    try:
        found = bisection.bisect(
            *(len(specs), probes, flags["metric"], flags["margin"]),
            lambda place, reason: say(f"Skipping {labels[place]}: {reason}"),
        )
    except (KeyboardInterrupt, MeasureError):
        say(f"To go on, repeat the command with --out {out} --resume.")
        raise
    _conclude(case, labels, found, probes.folder, flags["format_"])


def _one_case(
    subject: str | None, ends: "list[EnvironmentSpec]", build_ends: Callable[[], None], flags: Flags
) -> "tuple[Suite, ...]":
    from torchrig.cli.suites import is_python, suites_from
    from torchrig.plan.selection import select_one
    from torchrig.plan.suites import MODELS, OPERATORS, SUITES, statement_suite

    name = subject or ""
    is_file = name.lower().endswith(_FILE_ENDINGS) or name in SUITES or os.path.exists(name)
    if subject and (flags["setup"] or not (is_file or name.startswith(("timm:", "hf:")))):
        suites = [statement_suite("\n".join(flags["setup"]), (subject,))]
    elif flags["setup"] or not (subject or flags["keywords"] or flags["ids"]):
        raise InputError("bisect needs a case: a statement, a file, or -k for a built-in one.")
    elif name.lower().endswith((".json", ".json.gz")):
        suites, flags = [_recorded(Path(name), flags)], {**flags, "keywords": None, "ids": ()}
    else:
        if is_python(name):
            build_ends()  # they list the file
        suites = suites_from([subject] if subject else [OPERATORS, MODELS], flags, ends)
    case = select_one(suites, options.selection_from({**flags, "tags": ()}))
    home = next(s for s in suites if any(each.workload is case.workload for each in s.cases))
    return (replace(home, cases=(case,)),)


def _recorded(path: Path, flags: Flags) -> "Suite":
    from torchrig.investigate import preview, replanning
    from torchrig.results.files import read_result

    result = read_result(path)
    record = replanning.chosen_case(result, flags["keywords"], flags["ids"])
    arm = replanning.arms_of(result)[-1]
    suite = replanning.replan(result, [record], [arm]).suites[0]
    if not replanning.is_built_in(suite.cases[0]):
        confirm(preview.running(suite.cases), flags)
    return replace(suite, cases=(suite.cases[0].with_values(arm.params),))


def _seed(suites: "Sequence[Suite]", specs: "Sequence[EnvironmentSpec]", flags: Flags) -> int:
    """It is kept with a hash of the question, which must be the same on resuming."""
    from torchrig.hashing import fingerprint
    from torchrig.results.files import write_whole

    case, path = suites[0].cases[0], flags["out"] / _STATE
    question = fingerprint(
        *(case.id, case.definition, [spec.text for spec in specs]),
        *(flags["metric"], flags["margin"], flags["rounds"], flags["budget"] is None),
    )
    if not flags["resume"]:
        seed: int = random.randrange(10**6) if flags["seed"] is None else flags["seed"]
        write_whole(json.dumps({"question": question, "seed": seed}), path)
        return seed
    try:
        state = json.loads(path.read_bytes())
        if state["question"] == question and flags["seed"] in (None, state["seed"]):
            return int(state["seed"])
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise InputError(f"There is no bisection to resume in {flags['out']}.") from error
    raise InputError(f"The case, environments or flags are not those of the run in {flags['out']}.")


def _print_line(case: str, labels: list[str], format_: str) -> None:
    from torchrig.results.text import visible

    probes = math.ceil(math.log2(len(labels) - 1))
    if format_ == "json":
        options.print_json({"case": case, "environments": labels, "probes": probes})
        return
    click.echo(visible(f"Case: {case}"))
    click.echo(visible(f"From good to bad: {', '.join(labels)}"))
    click.echo(f"One step takes up to {probes} probes, beside the runs of the ends and neighbours.")


def _conclude(
    case: str, labels: list[str], found: "Findings", folder: Callable[..., Path], format_: str
) -> None:
    from torchrig.investigate import answer
    from torchrig.results.files import RESULT

    if format_ == "json":
        options.print_json(answer.as_data(case, labels, found))
    else:
        options.print_text(answer.text(case, labels, found))
    for step in found.steps:
        say(f"Saved {folder(step.good, step.bad) / RESULT}, the run of the two neighbours.")
    if found.ends.sign == 0:
        raise InputError(f"The ends do not differ in {found.metric}, so there is nothing to find.")
    if answer.first_step(found) is None:
        raise MeasureError("The first change could not be placed.")


COMMANDS = [bisect]
