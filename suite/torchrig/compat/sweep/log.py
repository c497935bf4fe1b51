"""run_sweep.py's progress lines and its file."""

from collections.abc import Sequence
from typing import Any

import click

from torchrig.commands.output import note
from torchrig.compat.arm_files import file_tags, require_replaceable, tagged
from torchrig.measure.run_state import Entry
from torchrig.measure.running import Ending
from torchrig.plan.planning import Plan
from torchrig.results.files import write_text
from torchrig.results.foreign.rows import Row, json_text, rows_of
from torchrig.results.foreign.sweep import record_of, status_of
from torchrig.results.text import visible


class SweepLog:
    """With `by_device`, the arms stand for devices, which the script puts in one file."""

    def __init__(
        self, output: str, extra_args: Sequence[str], by_device: bool, aside: bool
    ) -> None:
        require_replaceable(output, "--output")
        self._output, self._extra_args = output, list(extra_args)
        self._by_device, self._aside = by_device, aside

    def announce(self, plan: Plan, entry: Entry) -> None:
        if entry["round"] > 1:
            return
        name = next(case.workload.name for case in plan.cases if case.id == entry["case"])
        for arm in plan.arms:
            outcome = entry["arms"][arm.label]
            where = f" ({arm.label})" if len(plan.arms) > 1 else ""
            status = status_of(outcome["status"], outcome.get("reason", ""))
            click.echo(visible(f"Running model {name}{where} ... [ {status} ]"), err=self._aside)

    def write(self, ending: Ending) -> None:
        labels = [arm["label"] for arm in ending.result["arms"]]
        files: dict[str, str | None] = dict(zip(file_tags(labels), labels, strict=True))
        for tag, label in ({"": None} if self._by_device else files).items():
            path = tagged(self._output, tag)
            write_text(
                json_text([self._record(r, ending) for r in rows_of(ending.result, label)]), path
            )
            note(f"Saved {path}.")

    def _record(self, row: Row, ending: Ending) -> dict[str, Any]:
        record = record_of(row) | {"name": row.case["workload"], "extra_args": self._extra_args}
        seen = ending.run_state.cases[row.case["id"]].arms[row.measurement["arm"]]
        if seen.inspection is None and seen.failure is None:
            record["status"] = "UserInterrupted" if row.run["state"] == "interrupted" else "NotRun"
        return record
