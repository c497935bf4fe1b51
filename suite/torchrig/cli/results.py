"""Commands that read results."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from torchrig.cli.options import case_options
from torchrig.cli.values import fail_on_option, percent
from torchrig.errors import InputError
from torchrig.report.formats import FORMATS
from torchrig.results.text import visible

if TYPE_CHECKING:
    from torchrig.results.document import Result
    from torchrig.results.foreign.units import Better

GATE_TRIPPED = 1
EXPORTS = (
    "bencher",
    "github-action-benchmark",
    "junit",
    "operator-benchmark-csv",
    "operator-benchmark-json",
    "pyperf",
    "pytorch-v3",
    "torchbench-sweep",
    "torchbench-userbenchmark",
)
_SCRIPT = "script"
_SUFFIXES = {".html": "html", ".md": "markdown", ".csv": "csv", ".json": "json"}
_MOST_SKIPS_NAMED = 3

_inputs_argument = click.argument("paths", metavar="RESULT...", nargs=-1, required=True, type=Path)
_output_option = click.option(
    "-o", "--output", type=Path, metavar="FILE", help="Write here, and not to stdout."
)
_better_option = click.option(
    "--better",
    type=click.Choice(["lower", "higher"]),
    help="Which way is better, where another tool's file doesn't say.",
)


def enforce(result: "Result", gates: Collection[str], gaps: Sequence[str] = ()) -> None:
    """If a gate trips, print its findings to stderr and exit with 1. `gaps` trip any gate."""
    from torchrig.results.gates import tripped

    if gates and (findings := [*gaps, *tripped(result, gates)]):
        _note(f"--fail-on {','.join(sorted(gates))} tripped:")
        for finding in findings:
            _note(f"  {finding}")
        raise SystemExit(GATE_TRIPPED)


@click.command()
@_inputs_argument
@click.option(
    "--format",
    "format_",
    type=click.Choice(FORMATS),
    help="By default, what the ending of -o implies, or terminal.",
)
@_output_option
@click.option("--baseline", metavar="LABEL", help="Compare with this arm, and not the first.")
@click.option("--margin", type=percent, metavar="5%", help="Judge again, against this margin.")
@_better_option
@fail_on_option
def report(
    paths: tuple[Path, ...],
    format_: str | None,
    output: Path | None,
    baseline: str | None,
    margin: float | None,
    better: "Better | None",
    gates: frozenset[str],
) -> None:
    """Show a result, or merge and compare several.

    Each RESULT is a file from torchrig or another tool, or a folder of them. The first is the
    baseline.

    \b
    Example:
      torchrig report cpu/result.json cuda/result.json -o report.html
    """
    from torchrig.report.formats import render, show
    from torchrig.results.analysis import reanalyse
    from torchrig.results.baseline import rebased
    from torchrig.results.files import write_text
    from torchrig.results.gates import require_comparison
    from torchrig.results.inputs import killed_runs
    from torchrig.results.shards import missing_shards

    result = _merged(paths, better, output)
    require_comparison(gates, len(result["arms"]))
    if baseline is not None:
        result = rebased(result, baseline)
    if margin:
        result = reanalyse(result, margin)
    if output:
        implied = _SUFFIXES.get(Path(output.name.lower().removesuffix(".gz")).suffix, "terminal")
        write_text(render(result, format_ or implied), output)
    else:
        show(result, format_ or "terminal")
    enforce(result, gates, [*missing_shards(result), *killed_runs(paths)])


@click.command()
@_inputs_argument
@click.option(
    "--to", "format_", type=click.Choice([*EXPORTS, _SCRIPT]), required=True, help="The format."
)
@_output_option
@click.option(
    "--arm",
    metavar="LABEL",
    help="Export only this arm, under the cases' plain ids. For a script, it is the candidate.",
)
@case_options
@_better_option
def export(
    paths: tuple[Path, ...],
    format_: str,
    output: Path | None,
    arm: str | None,
    keywords: str | None,
    ids: tuple[str, ...],
    better: "Better | None",
) -> None:
    """Write results in another tool's format, or one case as a script with a bug report.

    \b
    Example:
      torchrig export result.json --to pyperf --arm 2.14.1 -o new.json
      torchrig export result.json -k 'sinh[size=65536]' --to script -o sinh.py
    """
    from torchrig.results.baseline import require_arm
    from torchrig.results.files import write_text
    from torchrig.results.foreign import formats

    result = _merged(paths, better, output)
    if format_ == _SCRIPT:
        _export_script(result, keywords, ids, arm, output)
        return
    if keywords is not None or ids:
        raise InputError("-k and --case choose the case of --to script. Other formats have all.")
    if arm is not None:
        require_arm(result, arm)
    text, notes = formats.export(result, format_, arm, better)
    for note in notes:
        _note(note)
    if output:
        write_text(text, output)
    else:
        click.echo(text.encode(), nl=False)


def _export_script(
    result: "Result", keywords: str | None, ids: Sequence[str], arm: str | None, output: Path | None
) -> None:
    from torchrig.investigate.bug_report import Subject, bug_report, script_of
    from torchrig.investigate.replanning import chosen_case, chosen_comparison
    from torchrig.results.files import write_text

    case = chosen_case(result, keywords, ids)
    subject = Subject(result, case, chosen_comparison(result, case["id"], arm))
    code = script_of(subject)
    if output is None:
        click.echo(code.encode(), nl=False)
        _note("With -o FILE.py, a bug report is written beside the script.")
        return
    path = output if output.suffix.lower() == ".py" else output / "repro.py"
    write_text(code, path)
    write_text(bug_report(subject, code, path.name), path.with_suffix(".md"))
    _note(f"Saved {path} and {path.with_suffix('.md').name}.")


@click.command()
@click.argument("files", nargs=-1, required=True, type=Path)
def validate(files: tuple[Path, ...]) -> None:
    """Check that results fit the schema and agree with themselves.

    \b
    Example:
      torchrig validate results/*/result.json
    """
    from torchrig.results.files import read_result

    all_valid = True
    for path in files:
        try:
            read_result(path)
        except InputError as error:
            all_valid = False
            _note(f"Error: {error}")
        else:
            click.echo(visible(f"{path}: valid"))
    if not all_valid:
        raise SystemExit(InputError.exit_code)


def _merged(paths: Sequence[Path], better: "Better | None", output: Path | None) -> "Result":
    from torchrig.results.files import holds_result
    from torchrig.results.inputs import read_inputs
    from torchrig.results.merging import merge
    from torchrig.results.shards import missing_shards

    skipped = defaultdict(list)
    results = read_inputs(paths, better, lambda path, why: skipped[why].append(str(path)))
    for why, names in skipped.items():
        rest = len(names) - _MOST_SKIPS_NAMED
        more = f" and {rest} more" if rest > 0 else ""
        _note(f"Skipped ({why}): {', '.join(names[:_MOST_SKIPS_NAMED])}{more}")
    if output and output.is_file() and (any(map(output.samefile, results)) or holds_result(output)):
        raise InputError(f"{output} is a result, and -o never overwrites one. Choose another name.")
    result = merge(list(results.values()))
    for gap in missing_shards(result):
        _note(gap)
    return result


def _note(text: str) -> None:
    click.echo(visible(text), err=True)


COMMANDS = [report, export, validate]
