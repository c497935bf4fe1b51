"""`reproduce` and `explain`, which run a result's cases again from the file alone."""

import gzip
from base64 import b64decode
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from torchrig.commands.consent import RebuildOptions, rebuilt
from torchrig.commands.execution import carry_out, folder_for, seed_for
from torchrig.commands.output import print_json, print_text, say
from torchrig.errors import InputError, MeasureError
from torchrig.investigate import replanning, reproduction
from torchrig.investigate.rebuilding import environments_of
from torchrig.measure.running import Ending
from torchrig.report.formats import show
from torchrig.results.checks import has_compared
from torchrig.results.document import CONFORMANCE, TEST, TIME
from torchrig.results.files import RESULT, read_result, write_whole
from torchrig.stats.verdicts import FIRST_LOOK


def reproduce(path: Path, run: str | None, options: RebuildOptions) -> None:
    recorded = replanning.measured_part(read_result(_file(path)), run)
    cases = replanning.chosen_cases(recorded, options.selection.keywords, options.selection.ids)
    plan = replanning.replan(recorded, cases, replanning.arms_of(recorded), **_changes(options))
    if not plan.settings.timed and (unused := options.typed & {"margin", "rounds", "budget"}):
        say(f"--{min(unused)} has no effect, since a result of check is not timed.")
        plan = replace(plan, settings=replace(plan.settings, rounds=None, budget=None))

    def report(ending: Ending) -> None:
        checks = reproduction.checks(recorded, ending.result)
        changes = reproduction.changes(recorded, ending.result)
        if options.format_ == "json":
            print_json({"findings": checks, "differences": changes})
        else:
            print_text("\n".join(reproduction.lines(checks, changes)))

    carry_out(*rebuilt(recorded, plan, options), report)


def explain(path: Path, arm: str | None, options: RebuildOptions) -> None:
    result = read_result(_file(path))
    case = replanning.chosen_case(result, options.selection.keywords, options.selection.ids)
    comparison = replanning.chosen_comparison(result, case["id"], arm)
    if comparison["status"] != "ok":
        raise InputError(f"{case['id']!r} did not run in both arms: {comparison['reason']!r}.")
    if has_compared(comparison, TEST):
        raise InputError(
            f"{case['id']!r} is a test, which has no time to explain. Time it with the fixture "
            "`benchmark` and torchrig run, or as a program with torchrig exec -- pytest NODE."
        )
    if case["id"].startswith(f"{CONFORMANCE}/"):
        raise InputError(
            f"{case['id']!r} has no time to explain. `torchrig export --to script` writes its "
            "findings in plain torch."
        )
    arms = replanning.arms_of(result, comparison)
    for each in environments_of(result, arms):
        if each.get("target") == "graphcore" or each.get("settings", {}).get("instances", 1) != 1:
            raise InputError("torch.profiler sees neither into an IPU nor into several instances.")
    changes = {"rounds": FIRST_LOOK, "budget": None, "timed": True, **_changes(options)}
    plan = replanning.replan(result, [case], arms, profiled=True, **changes)
    plan = replace(plan, rule=replace(plan.rule, comparisons=1))
    plan, specs, options = rebuilt(result, plan, options)
    out = folder_for(options)
    report = partial(_explained, out, options.format_)
    carry_out(plan, specs, replace(options, out=out), report)


def _explained(out: Path, format_: str, ending: Ending) -> None:
    time = next(each for each in ending.result["comparisons"] if each["metric"] == TIME)
    (record,) = ending.run_state.cases.values()
    traces = {}
    for side, arm in zip(("baseline", "candidate"), record.arms.values(), strict=True):
        if arm.profiles:
            traces[side] = out / f"trace-{side}.json"
            trace = gzip.decompress(b64decode(arm.profiles[0][-1]["trace"]))
            write_whole(trace.decode(errors="replace"), traces[side])
    if format_ == "json":
        explanation: Any = time.get("explanation") or {"operators": []}
        plain = {key: value for key, value in time.items() if key != "explanation"}
        paths = {side: str(path) for side, path in traces.items()}
        print_json({**explanation, "comparison": plain, "traces": paths})
    else:
        show(ending.result, "terminal")
    if traces:
        say(f"Chrome traces: {' and '.join(map(str, traces.values()))}.")
    if "explanation" not in time and not ending.error:
        raise MeasureError(f"The case could not be profiled in both arms: {time['reason']!r}.")


def _file(path: Path) -> Path:
    return path / RESULT if path.is_dir() else path


def _changes(options: RebuildOptions) -> dict[str, Any]:
    """The settings that were typed, and so replace the recorded ones."""
    names = options.typed & {"margin", "rounds", "budget", "timeout", "lanes"}
    seed = {"seed": seed_for(options)} if options.resume or options.seed is not None else {}
    return {name: getattr(options, name) for name in names} | seed
