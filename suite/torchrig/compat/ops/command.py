"""The script's options as a run, with its log and files."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import click

from torchrig.commands.lists import words
from torchrig.commands.measuring import measure
from torchrig.commands.options import RunOptions
from torchrig.commands.output import note, say
from torchrig.commands.suites import listing_pool
from torchrig.compat.ops import files, log
from torchrig.compat.ops.causes import NEEDS_CUDA, cuda_cause, package_hints
from torchrig.compat.ops.options import OpsOptions
from torchrig.compat.ops.plan import file_suites, filtered, is_unloadable, scripts_in
from torchrig.environments.specs import EnvironmentSpec
from torchrig.errors import InputError, MeasureError
from torchrig.measure.discovery import gathered
from torchrig.measure.running import Ending
from torchrig.plan.cases import spell
from torchrig.plan.planning import FixedTiming
from torchrig.plan.suites import OPERATORS, Suite, load_suite
from torchrig.protocol import ListTests
from torchrig.results.text import visible

_ITERATIONS = 100  # of --print-per-iter


def run(options: OpsOptions) -> None:
    if options.device.startswith("cuda"):
        options = replace(options, specs=options.specs or ("cuda",))
    specs, filters, mode = options.resolved(), options.filters(), options.mode()
    _check(options, specs)
    ours = _in_our_terms(options, len(specs))
    hinted: set[str] = set()

    def hint(reasons: Iterable[str]) -> None:
        for text in (each for each in package_hints(reasons) if each not in hinted):
            hinted.add(text)
            note(text)

    if options.list_tests or options.list_ops:
        log.print_list(_suites(options, specs, None, hint), options)
        return
    files.require_writable(options)
    suites = filtered(_suites(options, specs, filters.tag, hint), filters, mode)
    if options.dry_run and all(is_unloadable(case) for suite in suites for case in suite.cases):
        raise MeasureError("No test would run. Without --dry-run, you get the tracebacks.")
    iterations = options.iterations if (options.iterations or 0) > 0 else None
    warming = _ITERATIONS if options.warmup_iterations == -1 else options.warmup_iterations

    def conclude(ending: Ending) -> None:
        lines = log.log_lines(ending, options)
        click.echo("\n".join(map(visible, lines)), err=options.format_ != "terminal")
        files.write_all(ending, options)
        hint(m.get("reason", "") for case in ending.result["cases"] for m in case["measurements"])

    measure(
        suites,
        specs,
        ours,
        single_steps=(iterations or _ITERATIONS) if options.print_per_iter else None,
        fixed_timing=FixedTiming(iterations, warming or 0, options.min_time_per_test),
        before_report=conclude,
    )


def _check(options: OpsOptions, specs: Sequence[EnvironmentSpec]) -> None:
    """Refuse what the script's formats have no way to say."""
    if "PyTorch" not in words(options.framework):
        raise InputError(f"--framework {options.framework} leaves nothing: only PyTorch is run.")
    for spec in specs:
        if spec.options["timing"] != "wall":
            raise InputError(f"`ops` reports wall time, and {spec.label} asks for another.")
    if options.device.startswith("cuda") and all(each.target != "cuda" for each in specs):
        raise InputError("--device cuda needs an environment with target=cuda.")


def _in_our_terms(options: OpsOptions, environments: int) -> RunOptions:
    selection, theirs = options.selection, options.omp_num_threads or options.mkl_num_threads
    threads = selection.threads or ((theirs,) if theirs else ())
    rounds = options.rounds or options.num_runs
    counts = ",".join(map(spell, threads))
    for flag, given, name, used in (
        ("--omp-num-threads", options.omp_num_threads, "threads", counts),
        ("--mkl-num-threads", options.mkl_num_threads, "threads", counts),
        ("--num-runs", options.num_runs, "rounds", str(rounds)),
    ):
        if given and str(given) != used:
            say(f"Warning: {flag} is ignored, since {name} is set to {used}.")
    if environments == 1 and not options.across:
        rounds = rounds or 1
    tags = selection.tags or ("all",)  # the script's filters choose
    return replace(options, rounds=rounds, selection=replace(selection, threads=threads, tags=tags))


def _suites(
    options: OpsOptions,
    specs: Sequence[EnvironmentSpec],
    tag: str | None,
    hint: Callable[[Iterable[str]], None],
) -> list[Suite]:
    """`hint` hears why a file does not load."""
    if not options.paths:
        return [load_suite(OPERATORS, [spec.target for spec in specs])]
    scripts = scripts_in(options.paths)
    causes = []
    with listing_pool(specs, options) as pool:

        def list_tests(definition: dict[str, Any]) -> list[dict[str, Any]] | None:
            replies = pool.inquire(
                lambda spec: ListTests(options.timeout, spec.target, definition, tag)
            )
            tests = gathered(replies, definition["file"], note)
            hint(reply["reason"] for reply in replies.values() if reply["status"] != "ok")
            if tests == [] and all(spec.target != "cuda" for spec in specs):
                replies = pool.inquire(
                    lambda _: ListTests(options.timeout, "cuda", definition, tag)
                )
                with_cuda = gathered(replies, definition["file"], lambda _: None) or []
                causes.append(cuda_cause(definition, with_cuda, tag))
            return tests

        suites = file_suites(scripts, list_tests)
    told = [visible(each) for each in causes if each]
    if told and not suites:
        retag = " Other tags run with --tag-filter all." * bool(tag)
        raise InputError(f"{' '.join(told)} {NEEDS_CUDA}{retag}")
    for each in told:
        note(f"Warning: {each} {NEEDS_CUDA}")
    return suites
