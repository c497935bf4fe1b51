"""Write reference/commands.md from the help of the torchrig command."""

import inspect
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from torchrig.cli.group import JOBS, torchrig

PAGE = Path(__file__).parent / "reference/commands.md"
SHARED_FROM = 4  # a flag that this many commands have is described only once
INTRODUCTION = """\
<!-- Written by docs/write_commands.py. Change the help in suite/torchrig/cli/, and run that. -->

# Commands and flags

This page has the same text as `torchrig COMMAND --help`. The flags that many commands have are
described once, under [shared flags](#shared-flags).

Results go to stdout, and progress goes to stderr. There is no colour in a pipe or when `NO_COLOR`
is set. A flag can't be abbreviated. A duration is written as `90s`, `10m` or `2h`, and a bare
number means seconds. [Gates and exit codes](gates.md) have their own page."""

Flag = tuple[str, str]  # as it is typed, and its help


def contexts(name: str, command: click.Command, parent: click.Context) -> Iterator[click.Context]:
    """Those of a command, and of the commands under it."""
    yield (context := click.Context(command, parent, name))
    if isinstance(command, click.Group):
        for each in command.commands.items():
            yield from contexts(*each, context)


def flags_of(context: click.Context) -> list[Flag]:
    options = (each for each in context.command.params if isinstance(each, click.Option))
    return [record for each in options if (record := each.get_help_record(context))]


def name_of(flag: Flag) -> str:
    return flag[0].split()[0].rstrip(",")


def shared_flags(commands: Iterable[click.Context]) -> list[Flag]:
    """Where a name has several meanings, only the commonest is shared."""
    counts = Counter(flag for each in commands for flag in flags_of(each))
    commonest = {name_of(flag): flag for flag, _ in reversed(counts.most_common())}
    return [flag for flag in counts if counts[flag] >= SHARED_FROM and flag in commonest.values()]


def table(headings: tuple[str, str], rows: Iterable[tuple[str, str]]) -> str:
    cells = ([cell.replace("|", r"\|") for cell in row] for row in (headings, ("---",) * 2, *rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def flag_table(flags: Iterable[Flag]) -> str:
    # Outside a code span, Markdown would hide <time> as a tag.
    rows = ((f"`{typed}`", " ".join(text.replace("<", "&lt;").split())) for typed, text in flags)
    return table(("Flag", "Meaning"), rows)


def section(context: click.Context, shared: list[Flag]) -> Iterator[str]:
    command = context.command
    description, example = inspect.cleandoc(command.help or "").split("\b\nExample:\n")
    yield f"## {context.command_path}"
    yield f"`{' '.join([context.command_path, *command.collect_usage_pieces(context)])}`"
    yield description.strip()
    yield f"```text\n{textwrap.dedent(example).strip()}\n```"
    flags = flags_of(context)
    if own := [flag for flag in flags if flag not in shared]:
        yield flag_table(own)
    if names := ", ".join(f"`{name_of(flag)}`" for flag in flags if flag in shared):
        sentence = f"It takes these [shared flags](#shared-flags): {names}."
        yield textwrap.fill(sentence, 120, break_on_hyphens=False)


def page() -> str:
    root = click.Context(torchrig, info_name="torchrig")
    names = [name for job in JOBS.values() for name in job]
    commands = [each for name in names for each in contexts(name, torchrig.commands[name], root)]
    shared = shared_flags(commands)
    jobs = ((job, ", ".join(f"[`{n}`](#torchrig-{n})" for n in of)) for job, of in JOBS.items())
    parts = [INTRODUCTION, table(("Job", "Commands"), jobs)]
    parts += [part for each in commands for part in section(each, shared)]
    shared.sort(key=lambda flag: name_of(flag).lstrip("-"))
    return "\n\n".join([*parts, "## Shared flags", flag_table(shared)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
