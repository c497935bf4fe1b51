"""`torchrig ops`: PyTorch's operator_benchmark, as a way to make a plan."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from torchrig.cli import options
from torchrig.cli.measuring import measure
from torchrig.cli.options import Flags, say
from torchrig.cli.values import words
from torchrig.errors import InputError
from torchrig.results.text import visible

if TYPE_CHECKING:
    from torchrig.environments.specs import EnvironmentSpec
    from torchrig.measure.running import Ending
    from torchrig.plan.op_bench import Filters
    from torchrig.plan.suites import Suite

_SWITCHES = {
    "--report-aibench": "Print PyTorchObserver lines.",
    "--print-per-iter": "Time single steps, and print a PyTorchObserver line for the last 50.",
    "--use-jit": "Run in TorchScript.",
    "--use-compile": "Run under torch.compile.",
    "--forward-only": "Leave out the backward tests.",
}
_TRUTHS = ("yes", "true", "t", "y", "1", "no", "false", "f", "n", "0")
_ITERATIONS = 100  # of --print-per-iter
_COUNT = click.IntRange(1, 10**9)


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """As in the script: `_` may stand for `-`, a BOOL is optional, and unknown flags pass."""
        known = {name: each for each in self.get_params(ctx) for name in each.opts}
        kept, waiting = [], args[::-1]
        while waiting:
            word = waiting.pop()
            flag, equals, value = word.partition("=")
            flag = flag.replace("_", "-")
            following = waiting[-1] if waiting and not equals else None
            if not word.startswith("--") or word == "--":
                kept.append(word)
            elif flag in _SWITCHES and not equals:
                given = following is not None and following.lower() in _TRUTHS
                kept += [flag, waiting.pop() if given else "true"]
            elif flag in known:
                kept.append(flag + equals + value)
            else:
                if following and not following.startswith("-") and not Path(following).exists():
                    word += f" {waiting.pop()}"
                say(visible(f"Warning: {word} is not a flag of `torchrig ops`, and is ignored."))
        return super().parse_args(ctx, kept)


def _letters(text: str) -> frozenset[str] | None:
    if text == "None":
        return None
    ranges = [re.fullmatch(r"(\w)(?:-(\w))?", each) for each in words(text.lower())]
    if not ranges or not all(ranges):
        raise click.BadParameter(f"'{text}' is not a range of first letters such as a-c or b,d-f.")
    spans = (range(ord(each[1]), ord(each[2] or each[1]) + 1) for each in ranges if each)
    return frozenset(chr(code) for span in spans for code in span)


_switches = options.group(
    *(
        click.option(name, type=bool, default=False, metavar="[BOOL]", help=text)
        for name, text in _SWITCHES.items()
    )
)


@click.command(cls=_Command)
@click.argument("paths", nargs=-1, type=Path, metavar="[FILE or FOLDER]...")
@click.option("--tag-filter", metavar="TAG", help="One tag, or `all`.  [default: short]")
@click.option("--operators", metavar="A,B", default="None", help="By module name.")
@click.option("--operator-range", type=_letters, metavar="a-c", help="By first letter.")
@click.option("--test-name", metavar="NAME", help="Exactly this test, whatever its tag.")
@click.option("--device", default="None", metavar="cpu|cuda", help="Only tests for this device.")
@click.option("--list-ops", is_flag=True, help="Print the operators, and run nothing.")
@click.option("--list-tests", is_flag=True, help="Print the tests, and run nothing.")
@click.option("--iterations", type=click.IntRange(-1, 10**9), metavar="N", help="Steps in a block.")
@click.option("--num-runs", type=_COUNT, metavar="N", help="The same as --rounds.")
@click.option("--min-time-per-test", type=click.IntRange(0), default=0, metavar="SECONDS")
@click.option("--warmup-iterations", type=click.IntRange(-1), metavar="N", help="Untimed steps.")
@click.option("--omp-num-threads", type=_COUNT, metavar="N", help="The same as --threads.")
@click.option("--mkl-num-threads", type=_COUNT, metavar="N", help="The same as --threads.")
@_switches
@click.option("--output-csv", default="benchmark_logs", show_default=True, metavar="FILE")
@click.option("--output-json", metavar="FILE")
@click.option(
    "--output-json-for-dashboard",
    default="benchmark-results.json",
    show_default=True,
    metavar="FILE",
)
@click.option("--benchmark-name", default="PyTorch operator benchmark", metavar="NAME")
@click.option("--framework", default="PyTorch", hidden=True)
@options.environment_options
@options.selection_options
@options.measuring_options
def ops(paths: tuple[Path, ...], **flags: Any) -> None:
    """Run files that were written for operator_benchmark, or else the operators suite.

    \b
    Example:
      torchrig ops pt/add_test.py -e 2.13.0 -e 2.14.1 --tag-filter long
    """
    from torchrig.cli import ops_files, ops_log
    from torchrig.plan.op_bench import filtered
    from torchrig.plan.planning import FixedTiming

    if flags["device"].startswith("cuda"):
        flags["specs"] = flags["specs"] or ("cuda",)
    specs, filters, mode = options.specs_from(flags), _filters(flags), _mode(flags)
    _translate(flags, specs)
    if flags["list_tests"] or flags["list_ops"]:
        ops_log.print_list(_suites(paths, specs, None, flags), flags)
        return
    ops_files.require_writable(flags)
    suites = filtered(_suites(paths, specs, filters.tag, flags), filters, mode)
    flags["tags"] = flags["tags"] or ("all",)  # the filters have chosen
    iterations = flags["iterations"] if (flags["iterations"] or 0) > 0 else None
    warming = _ITERATIONS if flags["warmup_iterations"] == -1 else flags["warmup_iterations"]
    fixed_timing = FixedTiming(iterations, warming or 0, flags["min_time_per_test"])
    single_steps = (iterations or _ITERATIONS) if flags["print_per_iter"] else None

    def conclude(ending: "Ending") -> None:
        lines = ops_log.log_lines(ending, flags)
        click.echo("\n".join(map(visible, lines)), err=flags["format_"] != "terminal")
        ops_files.write_all(ending, flags)

    measure(suites, flags, specs, single_steps, conclude, fixed_timing)


def _filters(flags: Flags) -> "Filters":
    from torchrig.plan.op_bench import Filters

    if flags["test_name"]:
        flags["tag_filter"] = None
    elif not flags["tag_filter"]:
        flags["tag_filter"] = "all" if flags["tags"] or flags["ids"] else "short"
    return Filters(
        None if flags["tag_filter"] == "all" else flags["tag_filter"],
        None if flags["operators"] == "None" else words(flags["operators"]),
        flags["operator_range"],
        flags["test_name"],
        flags["forward_only"],
        None if flags["device"] == "None" else flags["device"],
    )


def _mode(flags: Flags) -> str | None:
    if flags["use_jit"] and flags["use_compile"]:
        raise InputError("--use-jit and --use-compile can't be used together. Try --across mode=.")
    return "script" if flags["use_jit"] else "compile" if flags["use_compile"] else None


def _translate(flags: Flags, specs: "Sequence[EnvironmentSpec]") -> None:
    """Turn the script's flags into ours, and refuse what its formats have no way to say."""
    if "PyTorch" not in words(flags["framework"]):
        raise InputError(f"--framework {flags['framework']} leaves nothing: only PyTorch is run.")
    for spec in specs:
        if spec.options["timing"] != "wall":
            raise InputError(f"`ops` reports wall time, and {spec.label} asks for another.")
    if flags["device"].startswith("cuda") and all(each.target != "cuda" for each in specs):
        raise InputError("--device cuda needs an environment with target=cuda.")
    for ours, *theirs in (
        ("threads", "omp_num_threads", "mkl_num_threads"),
        ("rounds", "num_runs"),
    ):
        given = {name: flags[name] for name in (ours, *theirs) if flags[name]}
        flags[ours] = first = next(iter(given.values()), None)
        for name in (name for name, value in given.items() if str(value) != str(first)):
            say(f"Warning: --{name.replace('_', '-')} is ignored, since {ours} is set to {first}.")
    flags["threads"] = flags["threads"] and str(flags["threads"])
    if len(specs) == 1 and not flags["across"]:
        flags["rounds"] = flags["rounds"] or 1


def _suites(
    paths: Sequence[Path], specs: "Sequence[EnvironmentSpec]", tag: str | None, flags: Flags
) -> "list[Suite]":
    from torchrig.cli.suites import listing_pool
    from torchrig.measure.discovery import list_tests
    from torchrig.plan.op_bench import file_suites, scripts_in
    from torchrig.plan.suites import OPERATORS, load_suite

    if not paths:
        return [load_suite(OPERATORS)]
    scripts = scripts_in(paths)
    with listing_pool(specs, flags) as pool:
        lister = partial(list_tests, pool, tag, flags["timeout"], lambda text: say(visible(text)))
        return file_suites(scripts, lister)


COMMANDS = [ops]
