"""The groups of flags that commands share, and their resolution into records."""

import json
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from torchrig.cli import clusters
from torchrig.cli.values import duration, fail_on_option, percent, words
from torchrig.errors import InputError

if TYPE_CHECKING:
    from torchrig.environments.context import BuildContext
    from torchrig.environments.specs import EnvironmentSpec
    from torchrig.plan.cases import Value
    from torchrig.plan.planning import Across
    from torchrig.plan.selection import Selection

Flags = dict[str, Any]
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
        help="An environment: a name, a torch release, wheel:PATH, python:PATH, current or "
        "image:REF. Repeat it to compare; the first is the baseline.  [default: cpu]",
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
        type=click.Choice(["auto", "docker", "venv", "python"], case_sensitive=False),
        default="auto",
        help="What hosts the environments. auto is Docker if an engine answers, and else venv.",
    ),
    click.option(
        "--base-image",
        metavar="REF",
        envvar="TORCHRIG_BASE_IMAGE",
        help="Build images on this in place of the target's usual base.",
    ),
    click.option("--offline", is_flag=True, help="Download nothing."),
    click.option(
        "--cache-dir",
        type=Path,
        metavar="DIR",
        envvar="TORCHRIG_CACHE_DIR",
        help="Where locks and venvs are kept.",
    ),
)
environment_options = group(_choice_options, hosting_options)
variant_options = group(
    click.option(
        "--threads",
        metavar="1,4,all",
        help="A case for each count.  [default: all for models, and otherwise 1]",
    ),
    click.option(
        "--across",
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
running_options = group(
    click.option(
        "--files",
        type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
        help="A folder that workloads may read in a container.",
    ),
    click.option(
        "--margin",
        type=percent,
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
        type=duration,
        metavar="DURATION",
        help="Stop measuring after this long, such as 10m; until then, go on past 20 rounds.",
    ),
    click.option(
        "--timeout",
        type=duration,
        default="10m",
        metavar="DURATION",
        show_default=True,
        help="For one case, arm and round.",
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
plan_options = group(
    click.option(
        "--shard", type=clusters.shard, metavar="I/N", help="Measure one of N parts of the plan."
    ),
    fail_on_option,
)
measuring_options = group(
    running_options,
    plan_options,
    click.option(
        "--format",
        "format_",
        type=click.Choice(["terminal", "markdown", "csv", "json"], case_sensitive=False),
        default="terminal",
        help="What to print.",
    ),
)


def say(text: str) -> None:
    """Progress and notes go to stderr, so that stdout holds only results."""
    click.echo(text, err=True)


def print_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2))


def print_text(text: str) -> None:
    from torchrig.report.formats import encodable

    click.echo(encodable(text, sys.stdout.encoding or "utf-8"))


def specs_from(
    flags: Flags, options_for: Callable[[str], Mapping[str, str]] = lambda _: {}
) -> "list[EnvironmentSpec]":
    from torchrig.environments.named import named_environments
    from torchrig.environments.specs import resolve

    named = named_environments(flags["environments_file"])
    return resolve(flags["specs"], flags["requirements"], named, options_for)


def context_from(flags: Flags, notes: Callable[[str], None] = say) -> "BuildContext":
    from platformdirs import user_cache_path

    from torchrig.environments.context import BuildContext

    cache = Path(os.path.expanduser(flags["cache_dir"] or user_cache_path("torchrig"))).absolute()
    runtime = flags["runtime"]
    if flags.get("slurm"):
        if runtime == "docker" or any(spec.startswith("image:") for spec in flags.get("specs", ())):
            raise InputError("--slurm runs venvs and interpreters, since nodes have no Docker.")
        runtime = "venv" if runtime == "auto" else runtime
    return BuildContext(
        cache, runtime, flags["base_image"], flags["offline"], flags.get("files"), notes
    )


def hosting_flags(flags: Flags) -> tuple[str, ...]:
    """Those that change what an environment is or sees, and that its spec doesn't hold."""
    given = {
        "--environments": flags.get("environments_file"),
        "--runtime": flags["runtime"] != "auto" and flags["runtime"],
        "--base-image": flags["runtime"] in ("auto", "docker") and flags["base_image"],
        "--files": flags.get("files"),
    }
    return tuple(word for flag, value in given.items() if value for word in (flag, str(value)))


def selection_from(flags: Flags) -> "Selection":
    from torchrig.plan.selection import Selection

    threads = () if flags["threads"] is None else _values(flags["threads"]) or ("",)
    return Selection(flags["keywords"], flags["ids"], flags["tags"], threads)


def across_from(flags: Flags) -> "Across | None":
    from torchrig.plan.planning import Across

    if flags["across"] is None:
        return None
    axis, _, text = flags["across"].partition("=")
    values = _values(text)
    if len(values) < 2 or len(set(values)) < len(values):
        raise click.BadParameter(
            "it needs an axis and two or more different values, as in mode=eager,compile.",
            param_hint="--across",
        )
    return Across(axis.strip(), values)


def _values(text: str) -> "tuple[Value, ...]":
    from torchrig.yamlfiles import read_scalar

    return tuple(map(read_scalar, words(text)))
