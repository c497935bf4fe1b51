"""The progress display: a bar on a terminal, and a line for each round anywhere else."""

from collections.abc import Callable
from types import TracebackType

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from torchrig.measure.run_state import Entry, RunState


class Display:
    """`announce` may print after each case and round."""

    def __init__(self, announce: Callable[[Entry], None] | None = None) -> None:
        self._announce = announce
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        # No refreshing thread: it would take a core while a block is being timed.
        self._bar = Progress(
            TextColumn("Round {task.fields[number]}"),
            BarColumn(20),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn(
                "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
            ),
            console=self._console,
            auto_refresh=False,
            transient=True,
            expand=True,
        )
        self._task = self._bar.add_task("", start=False, number=0)
        self._begun = 0

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, _kind: object, _error: object, _trace: TracebackType | None) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def round(self, number: int, cases: int) -> None:
        self._begun = 0
        if not self._console.is_interactive:
            self.note(f"Round {number}: {cases} open {'case' if cases == 1 else 'cases'}")
            return
        self._bar.start_task(self._task)
        self._bar.update(self._task, number=number, total=cases, completed=0)
        self._bar.start()
        self._bar.update(self._task, description="starting interpreters", refresh=True)

    def case(self, case_id: str) -> None:
        if self._console.is_interactive:
            shown = case_id if case_id.isprintable() else repr(case_id)
            self._bar.update(self._task, description=shown, completed=self._begun, refresh=True)
            self._begun += 1

    def measured(self, entry: Entry, run_state: RunState) -> None:
        if self._announce:
            drawn = self._bar.live.is_started
            self._bar.live.stop()
            self._announce(entry)
            if drawn:
                self._bar.start()

    def note(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)
