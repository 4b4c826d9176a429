"""Tells the user what is happening: a progress bar on a terminal, and plain lines anywhere else."""

import logging
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

log = logging.getLogger("omop_plp")


class Narrator(logging.Handler):
    """Shows log messages to the user, and writes them to the log file.

    Messages are kept in memory until a file is named, so that bad input leaves the output folder untouched.
    """

    def __init__(self, quiet: bool) -> None:
        super().__init__()
        self._quiet = quiet
        self._unwritten: list[str] = []
        self._file: Path | None = None
        self._display = None
        if sys.stderr.isatty():
            from omop_plp._utils.terminal import ProgressDisplay

            self._display = ProgressDisplay()

    def also_write_to(self, file: Path) -> None:
        self._file = file

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno >= (logging.WARNING if self._quiet else logging.INFO):
            if self._display is None:
                sys.stderr.write(f"{message}\n")
                sys.stderr.flush()
            elif progress := getattr(record, "progress", None):
                self._display.show_progress(*progress)
            else:
                self._display.show_message(message)
        self._unwritten.append(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}\n")
        if self._file:
            lines, self._unwritten = self._unwritten, []
            with self._file.open("a", encoding="utf-8") as file:
                file.writelines(lines)

    def close(self) -> None:
        if self._display is not None:
            self._display.close()
        super().close()


@contextmanager
def narrating(quiet: bool = False) -> Iterator[Narrator]:
    """Show the package's log messages while the block runs. With `quiet`, show only warnings and errors."""
    narrator, level, propagate = Narrator(quiet), log.level, log.propagate
    log.addHandler(narrator)
    log.setLevel(logging.DEBUG)
    log.propagate = False
    try:
        yield narrator
    finally:
        log.removeHandler(narrator)
        narrator.close()
        log.setLevel(level)
        log.propagate = propagate


@contextmanager
def silenced() -> Iterator[None]:
    """Show no log messages while the block runs. This suits work that reports its warnings in its result."""
    with narrating() as narrator:
        narrator.setLevel(logging.CRITICAL)
        yield


class Progress:
    """Counts tasks, and estimates the time left from how long tasks of each kind have taken."""

    def __init__(self, noun: str, kinds: Iterable[Hashable]) -> None:
        self._noun = noun
        self._left = Counter(kinds)
        self._total = self._left.total()
        self._seconds: dict[Hashable, list[float]] = defaultdict(list)
        self._started = time.monotonic()
        if self._total:
            log.info(status := f"{noun}: 0 of {self._total} done", extra={"progress": (status, 0, self._total)})

    def finished(self, kind: Hashable, seconds: float, description: str) -> None:
        self._left[kind] -= 1
        self._seconds[kind].append(seconds)
        done = self._total - self._left.total()
        status = f"{self._noun}: {done} of {self._total} done"
        if done < self._total:
            status += f", about {duration(self._time_left(done))} left"
        log.info(f"{status} ({description})", extra={"progress": (status, done, self._total)})

    def _time_left(self, done: int) -> float:
        spent = sum(map(sum, self._seconds.values()))
        means = {kind: sum(times) / len(times) for kind, times in self._seconds.items()}
        to_spend = sum(count * means.get(kind, spent / done) for kind, count in self._left.items())
        return (time.monotonic() - self._started) * to_spend / max(spent, 1e-9)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def hide_duckdb_progress(connection: Any) -> None:
    """Turn off DuckDB's own progress bar. In Jupyter without ipywidgets it is off, and setting it is an error."""
    if connection.execute("SELECT current_setting('enable_progress_bar')").fetchone()[0]:
        connection.execute("SET enable_progress_bar = false")
