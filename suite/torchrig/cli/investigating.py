"""Commands that run a result's cases again, from the file alone."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from torchrig.cli import options
from torchrig.cli.consent import rebuilding_options, rebuilt
from torchrig.cli.execution import carry_out, seed_from
from torchrig.cli.options import Flags, say
from torchrig.errors import InputError, MeasureError

if TYPE_CHECKING:
    from torchrig.measure.running import Ending

_result_argument = click.argument("path", metavar="RESULT", type=Path)


@click.command()
@_result_argument
@options.case_options
@click.option("--run", metavar="ID", help="Which run of a merged result.")
@rebuilding_options
@options.running_options
@options.plan_options
@options.data_format_option
def reproduce(path: Path, run: str | None, **flags: Any) -> None:
    """Rebuild a result's environments, run its plan again, and say which findings held.

    The margin, seed, rounds, budget and timeout are the recorded ones, unless you give others.

    \b
    Example:
      torchrig reproduce result.json -k sinh
    """
    from torchrig.investigate import reproduction
    from torchrig.investigate.replanning import arms_of, chosen_cases, measured_part, replan
    from torchrig.results.files import read_result

    recorded = measured_part(read_result(_file(path)), run)
    cases = chosen_cases(recorded, flags["keywords"], flags["ids"])
    plan = replan(recorded, cases, arms_of(recorded), **_given(flags))

    def report(ending: "Ending") -> None:
        checks = reproduction.checks(recorded, ending.result)
        changes = reproduction.changes(recorded, ending.result)
        if flags["format_"] == "json":
            options.print_json({"findings": checks, "differences": changes})
        else:
            options.print_text("\n".join(reproduction.lines(checks, changes)))

    carry_out(*rebuilt(recorded, plan, flags), flags, report)


@click.command()
@_result_argument
@options.case_options
@click.option("--arm", metavar="LABEL", help="The candidate, if the result has several.")
@rebuilding_options
@options.running_options
@options.data_format_option
def explain(path: Path, arm: str | None, **flags: Any) -> None:
    """Profile a case in both arms, and rank the operators by their share of the change.

    \b
    Example:
      torchrig explain result.json -k 'resnet18[batch=1]'
    """
    from dataclasses import replace

    from torchrig.investigate import replanning
    from torchrig.investigate.rebuilding import environments_of
    from torchrig.results.files import read_result
    from torchrig.stats.verdicts import FIRST_LOOK

    result = read_result(_file(path))
    case = replanning.chosen_case(result, flags["keywords"], flags["ids"])
    comparison = replanning.chosen_comparison(result, case["id"], arm)
    if comparison["status"] != "ok":
        raise InputError(f"{case['id']!r} did not run in both arms: {comparison['reason']!r}.")
    arms = replanning.arms_of(result, comparison)
    for each in environments_of(result, arms):
        if each.get("target") == "graphcore" or each.get("settings", {}).get("instances", 1) != 1:
            raise InputError("torch.profiler sees neither into an IPU nor into several instances.")
    changes = {"rounds": FIRST_LOOK, "budget": None, **_given(flags)}
    plan = replanning.replan(result, [case], arms, profiled=True, **changes)
    plan = replace(plan, rule=replace(plan.rule, comparisons=1))
    carry_out(*rebuilt(result, plan, flags), flags, lambda ending: _explained(ending, flags))


def _explained(ending: "Ending", flags: Flags) -> None:
    import gzip
    from base64 import b64decode

    from torchrig.report.formats import show
    from torchrig.results.files import write_whole

    time, (record,) = ending.result["comparisons"][0], ending.run_state.cases.values()
    traces = {}
    for side, arm in zip(("baseline", "candidate"), record.arms.values(), strict=True):
        if arm.profiles:
            traces[side] = flags["out"] / f"trace-{side}.json"
            trace = gzip.decompress(b64decode(arm.profiles[0][-1]["trace"]))
            write_whole(trace.decode(errors="replace"), traces[side])
    if flags["format_"] == "json":
        explanation: Any = time.get("explanation") or {"operators": []}
        plain = {key: value for key, value in time.items() if key != "explanation"}
        paths = {side: str(path) for side, path in traces.items()}
        options.print_json({**explanation, "comparison": plain, "traces": paths})
    else:
        show(ending.result, "terminal")
    if traces:
        say(f"Chrome traces: {' and '.join(map(str, traces.values()))}.")
    if "explanation" not in time and not ending.error:
        raise MeasureError(f"The case could not be profiled in both arms: {time['reason']!r}.")


def _file(path: Path) -> Path:
    from torchrig.results.files import RESULT

    return path / RESULT if path.is_dir() else path


def _given(flags: Flags) -> Flags:
    """The settings that were typed, and so replace the recorded ones."""
    source = click.get_current_context().get_parameter_source
    if flags["resume"]:
        flags["seed"] = seed_from(flags)
    names = ("margin", "rounds", "budget", "timeout")
    given = {name: flags[name] for name in names if source(name) != ParameterSource.DEFAULT}
    return given | ({} if flags["seed"] is None else {"seed": flags["seed"]})


COMMANDS = [reproduce, explain]
