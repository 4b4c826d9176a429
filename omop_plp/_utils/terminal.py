"""Draws tables and progress bars with rich. Import this module only where it is used, since rich is slow to load."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column, Table
from rich.text import Text

from omop_plp._utils.names import printable

_UNLIMITED_WIDTH = 100_000


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table to standard output, showing its text as it is and never as markup.

    On a terminal, the table is fitted to the window. Anywhere else, each row is one plain line of any length.
    """
    columns = (Column(Text(printable(name)), overflow="fold") for name in header)
    table = Table(*columns, box=box.SIMPLE_HEAD if sys.stdout.isatty() else None, pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    if sys.stdout.isatty():
        Console().print(table)
        return
    console = Console()
    for line in console.render_lines(table, console.options.update_width(_UNLIMITED_WIDTH), pad=False):
        print("".join(segment.text for segment in line).rstrip())


class ProgressDisplay:
    """Shows messages on standard error, with a progress bar below them while tasks are running."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self._bar: Progress | None = None

    def show_message(self, message: str) -> None:
        self._console.out(message, highlight=False)

    def show_progress(self, status: str, done: int, total: int) -> None:
        if self._bar is None:
            columns = BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
            self._bar = Progress(*columns, console=self._console, auto_refresh=False, redirect_stdout=False)
            self._bar.add_task(status, total=total)
            self._bar.start()
            self._console.show_cursor()  # A process that is killed would leave the cursor hidden.
        self._bar.update(self._bar.task_ids[0], description=status, completed=done, total=total, refresh=True)
        if done == total:
            self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None
