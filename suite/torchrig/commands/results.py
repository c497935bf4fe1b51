"""`report`, `export` and `validate`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from torchrig.commands.gates import enforce
from torchrig.commands.output import note
from torchrig.errors import InputError
from torchrig.report.answer import answers
from torchrig.report.answer_text import evidence, sentences
from torchrig.report.formats import render, show
from torchrig.results.analysis import reanalyse
from torchrig.results.baseline import rebased, require_arm
from torchrig.results.document import Result
from torchrig.results.files import holds_result, read_result, write_text
from torchrig.results.foreign import formats
from torchrig.results.foreign.rows import Said
from torchrig.results.foreign.units import Better
from torchrig.results.gates import require_comparison
from torchrig.results.inputs import killed_runs, read_inputs
from torchrig.results.merging import merge
from torchrig.results.shards import missing_shards
from torchrig.results.text import visible

_SUFFIXES = {".html": "html", ".md": "markdown", ".csv": "csv", ".json": "json"}
_MOST_SKIPS_NAMED = 3


@dataclass(frozen=True)
class ReportOptions:
    paths: tuple[Path, ...]
    format_: str | None
    output: Path | None
    baseline: str | None
    margin: float | None
    better: Better | None
    gates: frozenset[str]


@dataclass(frozen=True)
class ExportOptions:
    paths: tuple[Path, ...]
    format_: str
    output: Path | None
    arm: str | None
    keywords: str | None
    ids: tuple[str, ...]
    better: Better | None


def report(options: ReportOptions) -> None:
    result = _merged(options.paths, options.better, options.output)
    require_comparison(options.gates, len(result["arms"]))
    if options.baseline is not None:
        result = rebased(result, options.baseline)
    if options.margin:
        result = reanalyse(result, options.margin)
    if options.output:
        implied = _SUFFIXES.get(
            Path(options.output.name.lower().removesuffix(".gz")).suffix, "terminal"
        )
        write_text(render(result, options.format_ or implied), options.output)
    else:
        show(result, options.format_ or "terminal")
    enforce(result, options.gates, [*missing_shards(result), *killed_runs(options.paths)])


def export(options: ExportOptions) -> None:
    result = _merged(options.paths, options.better, options.output)
    if options.format_ == "script":
        _export_script(result, options)
        return
    if options.keywords is not None or options.ids:
        raise InputError("-k and --case choose the case of --to script. Other formats have all.")
    if options.arm is not None:
        require_arm(result, options.arm)
    found = [e for e in answers(result) if e.outcome and options.arm in (None, e.candidate)]
    said = [
        Said(e.baseline or "", e.candidate, str(e.outcome), [*sentences([e]), *evidence(e)])
        for e in found
    ]
    text, notes = formats.export(result, options.format_, options.arm, options.better, said)
    for each in (*sentences(found), *notes):
        note(each)
    if options.output:
        write_text(text, options.output)
    else:
        click.echo(text.encode(), nl=False)


def _export_script(result: Result, options: ExportOptions) -> None:
    from torchrig.investigate.bug_report import Subject, bug_report, script_of
    from torchrig.investigate.replanning import chosen_case, chosen_comparison

    case = chosen_case(result, options.keywords, options.ids)
    subject = Subject(result, case, chosen_comparison(result, case["id"], options.arm))
    code, output = script_of(subject), options.output
    if output is None:
        click.echo(code.encode(), nl=False)
        note("With -o FILE.py, a bug report is written beside the script.")
        return
    path = output if output.suffix.lower() == ".py" else output / "repro.py"
    write_text(code, path)
    write_text(bug_report(subject, code, path.name), path.with_suffix(".md"))
    note(f"Saved {path} and {path.with_suffix('.md').name}.")


def validate(files: Sequence[Path]) -> None:
    all_valid = True
    for path in files:
        try:
            read_result(path)
        except InputError as error:
            all_valid = False
            note(f"Error: {error}")
        else:
            click.echo(visible(f"{path}: valid"))
    if not all_valid:
        raise SystemExit(InputError.exit_code)


def _merged(paths: Sequence[Path], better: Better | None, output: Path | None) -> Result:
    skipped = defaultdict(list)
    results = read_inputs(paths, better, lambda path, why: skipped[why].append(str(path)))
    for why, names in skipped.items():
        rest = len(names) - _MOST_SKIPS_NAMED
        more = f" and {rest} more" if rest > 0 else ""
        note(f"Skipped ({why}): {', '.join(names[:_MOST_SKIPS_NAMED])}{more}")
    if output and output.is_file() and (any(map(output.samefile, results)) or holds_result(output)):
        raise InputError(f"{output} is a result, and -o never overwrites one. Choose another name.")
    result = merge(list(results.values()))
    for gap in missing_shards(result):
        note(gap)
    return result
