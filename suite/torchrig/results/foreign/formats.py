"""Every foreign format: how it is read, how it is written, and what it can hold."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from torchrig.errors import InputError
from torchrig.metrics.registry import CHECKS
from torchrig.results.checks import is_check, is_timed
from torchrig.results.document import TIME, Result
from torchrig.results.foreign import (
    asv,
    bencher,
    compiler_csv,
    github_action,
    google_benchmark,
    hyperfine,
    junit,
    operator_csv,
    operator_json,
    pyperf,
    pytest_benchmark,
    pytorch_v3,
    sweep,
    userbenchmark,
)
from torchrig.results.foreign.readings import Import
from torchrig.results.foreign.rows import Row, Said, rows_of
from torchrig.results.foreign.units import Better


def read_table(text: str) -> Import | None:
    return operator_csv.read(text) or compiler_csv.read(text)


def read_json(values: list[Any], path: Path) -> Import | None:
    # Each gives None for another's file. Bencher's is last, since it has no key of its own.
    readers: tuple[Callable[[list[Any]], Import | None], ...] = (
        pyperf.read,
        pytest_benchmark.read,
        google_benchmark.read,
        hyperfine.read,
        partial(asv.read, path=path),
        userbenchmark.read,
        pytorch_v3.read,
        sweep.read,
        operator_json.read,
        github_action.read,
        bencher.read,
    )
    return next(filter(None, (read(values) for read in readers)), None)


@dataclass(frozen=True)
class Writer:
    write: Callable[[Sequence[Row]], str]
    failures: bool = False  # whether it has a place for a case that isn't ok
    time_only: bool = True
    one_direction: bool = False


WRITERS = {
    "bencher": Writer(bencher.write, time_only=False),
    "github-action-benchmark": Writer(github_action.write, time_only=False, one_direction=True),
    "operator-benchmark-csv": Writer(operator_csv.write),
    "operator-benchmark-json": Writer(operator_json.write),
    "pyperf": Writer(pyperf.write),
    "pytorch-v3": Writer(pytorch_v3.write, failures=True, time_only=False),
    "torchbench-sweep": Writer(sweep.write, failures=True),
    "torchbench-userbenchmark": Writer(userbenchmark.write, failures=True),
}


def _check_findings(result: Result, arm: str | None) -> str:
    """Counts of the checks that found harm."""
    counts = Counter(
        CHECKS[each["metric"]].gates.get(str(each["verdict"]))
        for each in result["comparisons"]
        if is_check(each) and arm in (None, each["candidate"]) and each["verdict"] != "unchecked"
    )
    return ", ".join(f"{gate} in {count:,} of the cases" for gate, count in counts.items() if gate)


def export(
    result: Result,
    name: str,
    arm: str | None = None,
    better: Better | None = None,
    said: Sequence[Said] = (),
) -> tuple[str, list[str]]:
    """The file's text, and a note for each kind of thing that the format had no place for."""
    if name == "junit":
        return junit.write(result, arm, said), []
    writer, every_row = WRITERS[name], rows_of(result, arm, said)
    rows = [row for row in every_row if is_timed(row.run)]
    directions = {m["better"] for row in rows for m in row.measurement["metrics"].values()}
    better = better or ("higher" if directions == {"higher"} else "lower")
    kept: list[Row] = []
    failed: list[Row] = []
    dropped: set[str] = set()
    for row in rows:
        if not row.ok:
            (kept if writer.failures else failed).append(row)
            continue
        metrics = {
            key: metric
            for key, metric in row.measurement["metrics"].items()
            if (key == TIME or not writer.time_only)
            and (metric["better"] == better or not writer.one_direction)
        }
        dropped |= row.measurement["metrics"].keys() - metrics.keys()
        if metrics:
            kept.append(replace(row, measurement={**row.measurement, "metrics": metrics}))
    holds = f"only what is better {better}" if writer.one_direction else "only times"
    notes = []
    if failed:
        notes.append(
            f"{name} can't hold a failure. Left out: {len(failed)}, such as {failed[0].name}."
        )
    if dropped:
        notes.append(f"This {name} file holds {holds}. Left out: {', '.join(sorted(dropped))}.")
    if len(rows) < len(every_row):
        notes.append(
            f"A check has no figures, and {name} has no place for outputs and warnings. "
            "Use --to junit, or report --format csv."
        )
    elif findings := _check_findings(result, arm):
        notes.append(f"{name} has no place for outputs and warnings. Left out: {findings}.")
    if not kept:
        raise InputError(" ".join(["There is nothing to export.", *notes]))
    [(commonest, count)] = Counter(row.name for row in kept).most_common(1)
    if count > 1:
        raise InputError(f"Two cases would be named {commonest!r}. Choose one arm with --arm.")
    return writer.write(kept), notes
