"""The progress display: a bar on a terminal, and a line for each round anywhere else."""

import math
import time
from collections.abc import Callable
from types import TracebackType

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from torchrig.commands.early_findings import early_findings
from torchrig.measure.run_state import Entry, RunState
from torchrig.results.text import visible

_REDRAW_SECONDS = 0.25  # drawing takes longer than the host's other work on a short case


class Display:
    """`announce` may print after each case and round. With `findings`, so does the display."""

    def __init__(
        self, announce: Callable[[Entry], None] | None = None, findings: bool = False
    ) -> None:
        self._announce, self._findings = announce, findings
        self._told: set[object] = set()
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        # No refreshing thread: it would take a core while a block is being timed.
        self._bar = Progress(
            TextColumn("Round {task.fields[number]}"),
            BarColumn(20),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[left]}"),
            TextColumn(
                "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
            ),
            console=self._console,
            auto_refresh=False,
            transient=True,
            expand=True,
        )
        self._task = self._bar.add_task("", start=False, number=0, left="")
        self._done, self._drawn = 0, 0.0

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, _kind: object, _error: object, _trace: TracebackType | None) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def round(self, number: int, cases: int, seconds_left: float) -> None:
        self._done = 0
        if not self._console.is_interactive:
            noun = "case" if cases == 1 else "cases"
            self.note(f"Round {number}: {cases} open {noun}, {_left(seconds_left)}")
            return
        self._bar.start_task(self._task)
        self._bar.update(self._task, number=number, total=cases, completed=0)
        self._bar.start()
        self._draw("starting interpreters", seconds_left)

    def case(self, case_id: str, seconds_left: float) -> None:
        if self._console.is_interactive and time.monotonic() > self._drawn + _REDRAW_SECONDS:
            self._draw(case_id if case_id.isprintable() else repr(case_id), seconds_left)

    def measured(self, entry: Entry, run_state: RunState) -> None:
        self._done += 1
        if self._announce:
            drawn = self._bar.live.is_started
            self._bar.live.stop()
            self._announce(entry)
            if drawn:
                self._bar.start()
        elif self._findings:
            for line in early_findings(entry, run_state, self._told):
                self.note(line)

    def note(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def expected(self, case_id: str, round_seconds: float, rounds: list[int]) -> None:
        counts = " to ".join(dict.fromkeys(map(str, rounds)))
        whole = " to ".join(dict.fromkeys(roughly(round_seconds * each) for each in rounds))
        self.note(
            f"One run of {visible(case_id)} in every arm takes about {roughly(round_seconds)}, "
            f"so its {counts} round{'s' * (counts != '1')} will take about {whole}."
        )

    def _draw(self, doing: str, seconds_left: float) -> None:
        shown = {"description": doing, "completed": self._done, "left": _left(seconds_left)}
        self._bar.update(self._task, refresh=True, **shown)  # type: ignore[arg-type]
        self._drawn = time.monotonic()


def roughly(seconds: float) -> str:
    if seconds < 120:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _left(seconds: float) -> str:
    return f"about {roughly(seconds)} left" if seconds < math.inf else "time left not yet known"
