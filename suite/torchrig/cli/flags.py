"""The groups of flags that commands share, and the step from flags to a frozen record."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import click

from torchrig.cli import clusters, values

Record = TypeVar("Record")
Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def group(*options: Decorator) -> Decorator:
    def apply(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


environments_file_option = click.option(
    "--environments",
    "environments_file",
    type=Path,
    metavar="FILE",
    envvar="TORCHRIG_ENVIRONMENTS",
    help="A file of your own named environments.",
)
data_format_option = click.option(
    "--format",
    "format_",
    type=click.Choice(["terminal", "json"], case_sensitive=False),
    default="terminal",
)
_choice_options = group(
    click.option(
        "-e",
        "specs",
        multiple=True,
        metavar="SPEC[,KEY=VALUE...]",
        help="An environment: a name, a torch release, project:DIR, requirements:FILE, wheel:PATH, "
        "python:PATH, current or image:REF. Repeat it to compare; the first is the baseline.  "
        "[default: cpu]",
    ),
    click.option(
        "--with",
        "requirements",
        multiple=True,
        metavar="REQ",
        help="A requirement or a local package for every environment.",
    ),
    environments_file_option,
)
hosting_options = group(
    click.option(
        "--runtime",
        type=click.Choice(["auto", "docker", "apptainer", "venv", "python"], case_sensitive=False),
        default="auto",
        help="What hosts the environments. auto is Docker if an engine answers, and else venv.",
    ),
    click.option(
        "--base-image",
        metavar="REF",
        envvar="TORCHRIG_BASE_IMAGE",
        help="Build images on this in place of the target's usual base. "
        "For Apptainer it may be an image file or a folder.",
    ),
    click.option("--offline", is_flag=True, help="Download nothing."),
    click.option(
        "--cache-dir",
        type=Path,
        metavar="DIR",
        envvar="TORCHRIG_CACHE_DIR",
        help="Where locks, venvs and Apptainer's bases are kept.",
    ),
    click.option(
        "--cache-limit",
        type=values.gigabytes,
        metavar="SIZE",
        envvar="TORCHRIG_CACHE_LIMIT",
        help="Past this, environments that were used longest ago are removed.  [default: 100GB]",
    ),
)
environment_options = group(_choice_options, hosting_options)
variant_options = group(
    click.option(
        "--threads",
        metavar="1,4,all",
        callback=values.threads,
        help="A case for each count.  [default: all for models, and otherwise 1]",
    ),
    click.option(
        "--across",
        type=values.across,
        metavar="AXIS=A,B",
        help="Compare along an axis within each environment; the first value is the baseline.",
    ),
)
case_options = group(
    click.option(
        "-k", "keywords", metavar="EXPR", help="Cases by words in their id, as in pytest."
    ),
    click.option("--case", "ids", multiple=True, metavar="ID", help="The case with this id."),
)
selection_options = group(
    case_options,
    click.option(
        "--tag",
        "tags",
        multiple=True,
        metavar="NAME",
        help="Cases with this tag, or `all`, in place of the suite's usual selection.",
    ),
    variant_options,
)
program_options = group(
    click.option(
        "--series",
        multiple=True,
        metavar="NAME=REGEX",
        help="Numbers that the program prints, compared as a curve. May repeat.",
    ),
    click.option(
        "--compare",
        multiple=True,
        metavar="PATH",
        help="A file, folder or pattern that the program writes, to compare. May repeat.",
    ),
    click.option(
        "--prepare",
        metavar="COMMAND",
        help="Runs once, in the baseline. Every arm gets the files that it writes.",
    ),
    click.option(
        "--tolerance",
        metavar="SHARE",
        help="How far its values may differ, such as 1%.  [default: as far as rounding moves them]",
    ),
    click.option(
        "--ignore", multiple=True, metavar="NAME", help="A part of those files not to compare."
    ),
)
printed_time_options = group(
    click.option(
        "--rate",
        "rates",
        multiple=True,
        metavar="NAME=REGEX",
        help="A speed that the program prints, such as images a second. It gets a verdict.",
    ),
    click.option(
        "--time",
        "times",
        multiple=True,
        metavar="NAME=REGEX",
        help="A time that the program prints, such as that of an epoch. It gets a verdict.",
    ),
)
generation_options = group(
    click.option(
        "--task",
        type=click.Choice(["generate"], case_sensitive=False),
        help="Have an hf: model write text, by greedy decoding with a cache.",
    ),
    click.option("--prompts", metavar="FILE", help="For --task generate: a prompt on each line."),
    click.option(
        "--tokens",
        type=click.IntRange(1, 100_000),
        metavar="N",
        help="The most tokens to generate for each prompt.  [default: 32]",
    ),
)
_files_option = click.option(
    "--files",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A folder of data that cases may read in a container, and that programs get uncopied.",
)
_rounds_options = group(
    click.option(
        "--margin",
        type=values.percent,
        default="5%",
        metavar="PERCENT",
        show_default=True,
        help="The smallest change that matters.",
    ),
    click.option(
        "--seed", type=click.IntRange(0, 2**32 - 1), metavar="N", help="Fixes every order."
    ),
    click.option(
        "--rounds",
        type=click.IntRange(1, 100_000),
        metavar="N",
        help="Exactly this many. A verdict needs 8.",
    ),
    click.option(
        "--budget",
        type=values.duration,
        metavar="DURATION",
        help="Stop measuring after this long, such as 10m; until then, go on past 20 rounds.",
    ),
)
sustain_option = click.option(
    "--sustain",
    type=values.duration_or_zero,
    metavar="DURATION",
    help="How long each arm's sustained run lasts, to catch rarer stalls and slower leaks. 0 turns "
    "the screens off.  [default: 1,000 steps or 3s]",
)
_progress_options = group(
    click.option(
        "--timeout",
        type=values.duration,
        default="10m",
        metavar="DURATION",
        show_default=True,
        help="For one case, arm and round.",
    ),
    click.option(
        "--lanes",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="Measure this many cases at once, each on its own cores or GPU.  "
        "[default: as the machine allows]",
    ),
    click.option("--dry-run", is_flag=True, help="Print the plan and its estimated cost."),
    click.option(
        "--out",
        type=Path,
        metavar="DIR",
        help="Receives result.json, report.html and the journal.  [default: results/<time>]",
    ),
    click.option("--resume", is_flag=True, help="Go on from the journal in --out."),
    click.option(
        "--slurm",
        type=clusters.cluster,
        metavar="partition=P,shards=N,...",
        help="Measure on a Slurm cluster, as a job for each shard.",
    ),
)
running_options = group(_files_option, _rounds_options, _progress_options)
fail_on_option = click.option(
    "--fail-on",
    "gates",
    metavar="GATES",
    multiple=True,
    callback=values.gates,
    help="Exit with 1 on any of: slower, memory, startup, mismatch, unchecked, warnings, "
    "undecided, failed. `any` is all of them.",
)
plan_options = group(
    click.option(
        "--shard", type=clusters.shard, metavar="I/N", help="Measure one of N parts of the plan."
    ),
    fail_on_option,
)
report_format_option = click.option(
    "--format",
    "format_",
    type=click.Choice(["terminal", "summary", "markdown", "csv", "json"], case_sensitive=False),
    default="terminal",
    help="What to print.",
)
measuring_options = group(running_options, plan_options, report_format_option)
checking_options = group(_files_option, _progress_options, plan_options, report_format_option)
yes_option = click.option("-y", "--yes", is_flag=True, help="Run the result's code without asking.")
rebuilding_options = group(
    click.option(
        "--supply",
        "supplied",
        multiple=True,
        metavar="PATH",
        help="What no lock can fetch: a wheel, package, folder, file, python:PATH or image:REF.",
    ),
    yes_option,
    hosting_options,
)


class WithProgram(click.Command):
    """What follows `--` arrives as `command`, apart from the other arguments."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        place = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:place])
        ctx.params["command"] = tuple(args[place + 1 :])
        return rest


def record(kind: type[Record], given: Mapping[str, object]) -> Record:
    """Each flag goes to the field of its name, in `kind` or in a record that `kind` holds."""
    left = dict(given)

    def filled(each: Any) -> Any:
        inner = {f.name: filled(f.type) for f in fields(each) if is_dataclass(f.type)}
        return each(**inner, **{f.name: left.pop(f.name) for f in fields(each) if f.name in left})

    made: Record = filled(kind)
    if left:
        raise TypeError(f"{kind.__name__} has no field for the flags {sorted(left)}")
    return made
