"""Files and folders, ours and other tools', become results."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from torchrig.atomic import PARTIAL
from torchrig.errors import InputError
from torchrig.results.decoding import json_values, read_text
from torchrig.results.document import FORMAT, Result
from torchrig.results.files import INPUTS, JOURNAL, REPORT, RESULT, as_result, holds_result, reading
from torchrig.results.foreign import compiler_csv
from torchrig.results.foreign.formats import read_json, read_table
from torchrig.results.foreign.importing import as_imported, file_stem
from torchrig.results.foreign.tables import find_table
from torchrig.results.foreign.units import Better
from torchrig.results.text import visible

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SUFFIXES = (*_JSON_SUFFIXES, ".csv", ".tsv")
_JSON_START = re.compile(r"\s*([\[{]|\Z)")
_MARKS = (JOURNAL, "bisection.json")  # of a folder that was given as --out
_RUN_FILES = re.compile(
    "|".join(
        (
            *map(re.escape, (JOURNAL, REPORT, INPUTS)),
            rf"[^/]+{re.escape(PARTIAL)}",  # left by a kill
            r"trace-\w+\.json",
            r"slurm/[^/]+\.(out|err|pkl|sh)",  # logs, and the jobs themselves
            r"(profile|prepared)/.+",
            r"(bisection|built)\.json",
        )
    )
)


class UnknownFormatError(InputError):
    """A file that is nobody's result, as opposed to a damaged one."""


def read_inputs(
    paths: Sequence[Path], better: Better | None, skip: Callable[[Path, str], None]
) -> dict[Path, Result]:
    """The results by file, in order. `skip` hears of each file in a folder that isn't used."""
    files = {path: [path] if not path.is_dir() else _candidates(path, skip) for path in paths}
    labels = _labels([file for found in files.values() for file in found])
    results = {}
    for path, found in files.items():
        for file in found:
            try:
                results[file] = read_any(file, labels[file], better)
            except UnknownFormatError:
                if file == path or _is_run_result(file):
                    raise
                skip(file, "not a result")
        if not results.keys() & found:
            raise InputError(f"There is no result in the folder {path}.")
    return results


def read_any(path: Path, label: str, better: Better | None = None) -> Result:
    """Read our format or another tool's, told by content. `label` names an imported arm."""
    with reading(path):
        text = read_text(path)
        name = path.name.lower().removesuffix(".gz")
        if found := read_table(text):
            return as_imported(found, text, path, label, better)
        if name.endswith(_JSON_SUFFIXES) or _JSON_START.match(text):
            values = json_values(text)
            top = values[0] if isinstance(values[0], dict) else {}
            if top.get("format") == FORMAT or {"runs", "arms"} <= top.keys():
                return as_result(values)
            if found := read_json(values, path):
                return as_imported(found, text, path, label, better)
        raise UnknownFormatError(
            "it holds no measurements in a format that torchrig reads: its own, TorchBench's, "
            "operator_benchmark's (as CSV, with the columns 'Case Name' and 'Execution Time'), "
            "the CSV of PyTorch's compiler benchmarks (with 'dev', 'name', and 'speedup' or "
            "'accuracy'), PyTorch's database v3, pyperf, pytest-benchmark, Google Benchmark, "
            "hyperfine, asv, github-action-benchmark or Bencher."
        )


def _candidates(folder: Path, skip: Callable[[Path, str], None]) -> list[Path]:
    files = []
    found = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    outs = {path.parent for path in found if path.name in _MARKS or _is_run_result(path)}
    for path in found:
        name = path.name.lower().removesuffix(".gz")
        if _is_run_file(path, outs):
            continue
        if name.startswith("journal"):
            skip(path, "a journal")
        elif name.startswith(".") or not name.endswith(_SUFFIXES):
            skip(path, "not a result")
        elif _repeats_a_table(path):
            skip(path, "a copy of the CSV beside it")
        else:
            files.append(path)
    # A run may also write its numbers in another tool's format, beside the result.
    runs = {path.parent for path in files if _is_run_result(path)}
    beside = [path for path in files if path.parent in runs and not _is_run_result(path)]
    copies = [path for path in beside if not holds_result(path)]
    for path in copies:
        skip(path, f"beside a {RESULT}")
    return [path for path in files if path not in copies]


def _repeats_a_table(path: Path) -> bool:
    """The compiler benchmarks write each row to a JSON file too, for their dashboard."""
    table = path.with_name(f"{path.stem.removesuffix('_compilation_metrics')}.csv")
    if path.suffix != ".json" or not table.is_file():
        return False
    with reading(table):
        is_theirs = find_table(read_text(table), compiler_csv.is_header)
    return bool(is_theirs) and not holds_result(path)


def _is_run_file(path: Path, outs: set[Path]) -> bool:
    """Whether a run wrote it beside its result, in one of the folders `outs`."""
    return any(
        _RUN_FILES.fullmatch(path.relative_to(out).as_posix()) for out in outs & {*path.parents}
    )


def killed_runs(paths: Sequence[Path]) -> list[str]:
    """A line for each run under the folders among `paths` that never wrote its result."""
    return [
        f"{journal.parent} has a journal and no result. Go on with that run with --resume."
        for path in paths
        for journal in sorted(path.rglob(JOURNAL))
        if not any(map(_is_run_result, journal.parent.iterdir()))
    ]


def _is_run_result(path: Path) -> bool:
    return path.name.removesuffix(".gz") == RESULT


def _labels(files: Sequence[Path]) -> dict[Path, str]:
    """A file's name, with its folder's where that is needed to tell it from another."""
    stems = {file: file_stem(file) for file in files}
    places = Counter(stem for stem, _ in {(stem, f.resolve().parent) for f, stem in stems.items()})
    return {
        file: visible(f"{file.resolve().parent.name}/{stem}" if places[stem] > 1 else stem)
        for file, stem in stems.items()
    }
