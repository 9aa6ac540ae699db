"""What training tells a person who is waiting."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from imrelm.data.encoder import Encoder
from imrelm.data.encoding import CONSTANT
from imrelm.errors import warn
from imrelm.sources.source import Watch
from imrelm.tasks.task import Task


class Progress:
    """Shows nothing, but warns of columns that are left out."""

    @contextmanager
    def task(self, title: str, rows: int | None = None) -> Iterator[Watch | None]:
        """Give a function to call with each count of rows done."""
        yield None

    def understood(self, rows: int, encoder: Encoder, task: Task) -> None:
        pass

    def lagged(self, series: Any) -> None:
        """Hear which lags were chosen for a soft sensor."""

    def left_out(self, reasons: dict[str, str]) -> None:
        """Hear why each unused column is unused. A constant one is no surprise."""
        if told := {name: why for name, why in reasons.items() if why != CONSTANT}:
            listed = ", ".join(f"{name!r} ({why})" for name, why in told.items())
            warn(f"Columns left out: {listed}.", "unused column", told)

    def layer(self, record: dict[str, Any], rated_by: str) -> None:
        pass

    def say(self, text: str) -> None:
        pass


class ConsoleProgress(Progress):
    """Shows a bar for each pass and a line for each layer, on standard error."""

    @contextmanager
    def task(self, title: str, rows: int | None = None) -> Iterator[Watch | None]:
        from rich import progress
        from rich.console import Console

        console = Console(stderr=True)
        if not (console.is_terminal or console.is_jupyter):
            yield None
            return
        columns = (
            progress.TextColumn(title, markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.completed:,} rows"),
            progress.TimeRemainingColumn(),
        )
        with progress.Progress(
            *columns, console=console, transient=True, redirect_stdout=False
        ) as bar:
            task = bar.add_task(title, total=rows)
            yield lambda count: bar.advance(task, count)

    def layer(self, record: dict[str, Any], rated_by: str) -> None:
        self.say(
            f"Layer {record['layer']}: {rated_by} error {record['error']:.5g} "
            f"(alpha {record['alpha']:.2g}, {record['seconds']:.2f} s)"
        )

    def say(self, text: str) -> None:
        print(text, file=sys.stderr)
