"""Tells the user what is happening: one moving line on a terminal, plain lines anywhere else."""

import logging
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

log = logging.getLogger("omop_plp")

_CLEAR_LINE = "\r\x1b[K"


class Narrator(logging.Handler):
    """Holds back the log file until there is one, so that bad input leaves the output folder untouched."""

    def __init__(self, quiet: bool) -> None:
        super().__init__()
        self._quiet = quiet
        self._unwritten: list[str] = []
        self._file: Path | None = None

    def also_write_to(self, file: Path) -> None:
        self._file = file

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno >= (logging.WARNING if self._quiet else logging.INFO):
            if sys.stderr.isatty():
                sys.stderr.write(_CLEAR_LINE + (getattr(record, "status", None) or f"{message}\n"))
            else:
                sys.stderr.write(f"{message}\n")
            sys.stderr.flush()
        self._unwritten.append(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}\n")
        if self._file:
            lines, self._unwritten = self._unwritten, []
            with self._file.open("a", encoding="utf-8") as file:
                file.writelines(lines)


@contextmanager
def narrating(quiet: bool = False) -> Iterator[Narrator]:
    narrator, level, propagate = Narrator(quiet), log.level, log.propagate
    log.addHandler(narrator)
    log.setLevel(logging.DEBUG)
    log.propagate = False
    try:
        yield narrator
    finally:
        log.removeHandler(narrator)
        log.setLevel(level)
        log.propagate = propagate


@contextmanager
def silenced() -> Iterator[None]:
    """For work that reports its warnings in its result."""
    with narrating() as narrator:
        narrator.setLevel(logging.CRITICAL)
        yield


class Progress:
    """Counts tasks, and projects the time left from how long tasks of each kind have taken."""

    def __init__(self, noun: str, kinds: Iterable[Hashable]) -> None:
        self._noun = noun
        self._left = Counter(kinds)
        self._total = self._left.total()
        self._seconds: dict[Hashable, list[float]] = defaultdict(list)
        self._started = time.monotonic()
        if self._total:
            log.info(status := f"{noun}: 0 of {self._total} done", extra={"status": status})

    def finished(self, kind: Hashable, seconds: float, description: str) -> None:
        self._left[kind] -= 1
        self._seconds[kind].append(seconds)
        done = self._total - self._left.total()
        status = f"{self._noun}: {done} of {self._total} done"
        if done < self._total:
            status += f", about {duration(self._time_left(done))} left"
        log.info(f"{status} ({description})", extra={"status": status if done < self._total else f"{status}\n"})

    def _time_left(self, done: int) -> float:
        spent = sum(map(sum, self._seconds.values()))
        means = {kind: sum(times) / len(times) for kind, times in self._seconds.items()}
        to_spend = sum(count * means.get(kind, spent / done) for kind, count in self._left.items())
        return (time.monotonic() - self._started) * to_spend / max(spent, 1e-9)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
