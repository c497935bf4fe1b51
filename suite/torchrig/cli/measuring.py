"""The flags of the commands that measure."""

from typing import Any

import click

from torchrig.cli import flags


@click.command(short_help="Compare the speed, memory and outputs of a suite of cases.")
@click.argument("suites", nargs=-1, metavar="[SUITE, FILE or FOLDER]...")
@flags.environment_options
@flags.selection_options
@flags.generation_options
@flags.sustain_option
@flags.measuring_options
def run(suites: tuple[str, ...], **given: Any) -> None:
    """Measure suites in one or more environments.

    A suite is quick (the default), operators, models, timm:NAME, hf:NAME, or a YAML or Python file.
    Of pytest's tests, in a folder, a file or a node id, those that use `benchmark` are timed.

    \b
    Example:
      torchrig run quick -e 2.13.0 -e 2.14.1 --fail-on slower
    """
    from torchrig.commands import measuring, options

    measuring.run(suites, flags.record(options.RunOptions, given))


@click.command(short_help="Do the same for a few lines of Python.")
@click.argument("statements", nargs=-1, required=True, metavar="STMT...")
@click.option("-s", "--setup", multiple=True, help="Python that runs once, untimed. May repeat.")
@flags.environment_options
@flags.selection_options
@flags.sustain_option
@flags.measuring_options
def timeit(statements: tuple[str, ...], setup: tuple[str, ...], **given: Any) -> None:
    """Measure each statement as a case. `torch` and `device` are in scope.

    \b
    Example:
      torchrig timeit -e 2.13.0 -e 2.14.1 -s 'x = torch.rand(512, 512)' 'x @ x'
    """
    from torchrig.commands import measuring, options

    measuring.timeit(statements, setup, flags.record(options.RunOptions, given))


@click.command(
    "exec",
    context_settings={"allow_interspersed_args": False},
    short_help="Do the same for a whole program.",
)
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@flags.environment_options
@flags.program_options
@flags.printed_time_options
@flags.variant_options
@flags.measuring_options
def execute(**given: Any) -> None:
    """Time a whole program, and compare what it prints and writes.

    It runs in a copy of the current folder, with each environment's own python and torchrun.

    \b
    Example:
      torchrig exec -e 2.13.0 -e 2.14.1 --series 'loss=loss: (.+)' -- python train.py
    """
    from torchrig.commands import measuring, options

    measuring.execute(flags.record(options.RunOptions, given))


@click.command(
    cls=flags.WithProgram, short_help="Compare tests, outputs and warnings, with no timing."
)
@click.argument("subjects", nargs=-1, metavar="[SUITE, FILE, FOLDER or STMT]... [-- COMMAND...]")
@click.option("-s", "--setup", multiple=True, help="Python that runs once before each statement.")
@flags.environment_options
@flags.selection_options
@flags.program_options
@flags.generation_options
@flags.checking_options
def check(subjects: tuple[str, ...], setup: tuple[str, ...], **given: Any) -> None:
    """Compare outputs and warnings, with no timing.

    It exits with 1 if an output differs, the candidate fails, or nothing could be compared. Suites
    and files are those of `run`, statements those of `timeit`, and a command that of `exec`. Of
    pytest's tests, it reports those that broke, were mended or newly warn.

    \b
    Example:
      torchrig check quick -e 2.13.0 -e 2.14.1 --fail-on warnings
      torchrig check tests/ -e 2.13.0 -e 2.14.1
      torchrig check -e 2.13.0 -e 2.14.1 -s 'x = torch.rand(8)' 'x.sinh()'
    """
    from torchrig.commands import measuring, options

    measuring.check(subjects, setup, flags.record(options.RunOptions, given))


@click.command(short_help="Measure this machine's noise, and check its setup.")
@flags.environment_options
@flags.data_format_option
def doctor(format_: str, **given: Any) -> None:
    """Compare one environment with itself to measure this machine's noise, and check its setup.

    \b
    Example:
      torchrig doctor -e cpu
    """
    from torchrig.commands import doctor, options

    doctor.doctor(flags.record(options.EnvironmentOptions, given), format_)


COMMANDS = [run, timeit, execute, check, doctor]
