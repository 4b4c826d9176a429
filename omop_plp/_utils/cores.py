"""Shares a fixed number of cores between nested pieces of work."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Cancelled(BaseException):
    """The work was interrupted elsewhere. Like KeyboardInterrupt, it is not a task's failure."""


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Cores:
    """Runs nested calls of `map` on at most `count` threads in all.

    The caller of `map` works through its own items, and starts helper threads while cores are spare. Many small tasks
    therefore get one core each, and the last few spread their folds over the idle cores. Threads are used because they
    share one matrix, and the heavy code releases the GIL.
    """

    def __init__(self, count: int = 1) -> None:
        self.spare = threading.Semaphore(count - 1)
        self.is_cancelled = False

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Return the function's result for each item, in order, or raise the first error that it met."""
        batch = _Batch(self, function, deque(enumerate(items)))
        try:
            try:
                batch.work()
            except Exception as error:
                batch.errors.append(error)
            self._wait_for(batch.helpers)
        except BaseException:
            self.is_cancelled = True
            raise
        if batch.errors:
            raise batch.errors[0]
        return [batch.results[position] for position in range(len(batch.results))]

    def call(self, *works: Callable[[], Any]) -> list[Any]:
        """Return the result of each of several different pieces of work, in order."""
        return self.map(lambda work: work(), works)

    def _wait_for(self, helpers: list[threading.Thread]) -> None:
        """Wait for the helper threads, and let other work use this thread's core meanwhile."""
        if helpers:
            self.spare.release()
            for helper in helpers:
                while helper.is_alive():  # On Windows, Ctrl-C cannot interrupt a wait without a time limit.
                    helper.join(0.2)
            self.spare.acquire()


@dataclass
class _Batch:
    """The state of one call of `map`.

    Closures would form a reference cycle, which would keep gigabytes alive until the next garbage collection.
    """

    cores: Cores
    function: Callable[[Any], Any]
    waiting: deque[tuple[int, Any]]
    results: dict[int, Any] = field(default_factory=dict)
    errors: list[BaseException] = field(default_factory=list)
    helpers: list[threading.Thread] = field(default_factory=list)

    def work(self) -> None:
        while not self.errors:
            if self.cores.is_cancelled:
                raise Cancelled
            try:
                position, item = self.waiting.popleft()
            except IndexError:
                return
            if self.waiting and self.cores.spare.acquire(blocking=False):
                helper = threading.Thread(target=self._assist, daemon=True)
                with suppress(RuntimeError):  # If no thread can be started, this one goes on alone.
                    helper.start()
                    self.helpers.append(helper)
            self.results[position] = self.function(item)

    def _assist(self) -> None:
        try:
            self.work()
        except BaseException as error:
            self.errors.append(error)
        finally:
            self.cores.spare.release()
