"""Shares a fixed number of cores between nested pieces of work."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Cancelled(BaseException):
    """The work was interrupted elsewhere. Like KeyboardInterrupt, it is not a task's failure."""


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Cores:
    """Whoever calls `map` works through its items, and takes on helpers while cores are spare.

    So many small tasks get a core each, the last few spread their folds over the idle ones, and never do more
    than `count` threads compute. Threads, not processes: they share one matrix, and the heavy code frees the GIL.
    """

    def __init__(self, count: int = 1) -> None:
        self._spare = threading.Semaphore(count - 1)
        self._cancelled = False

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        waiting = deque(enumerate(items))
        results: dict[int, Result] = {}
        errors: list[BaseException] = []
        helpers: list[threading.Thread] = []

        def work() -> None:
            while not errors:
                if self._cancelled:
                    raise Cancelled
                try:
                    position, item = waiting.popleft()
                except IndexError:
                    return
                if waiting and self._spare.acquire(blocking=False):
                    helper = threading.Thread(target=assist, daemon=True)
                    helper.start()
                    helpers.append(helper)
                results[position] = function(item)

        def assist() -> None:
            try:
                work()
            except BaseException as error:
                errors.append(error)
            finally:
                self._spare.release()

        try:
            try:
                work()
            except Exception as error:
                errors.append(error)
            self._wait_for(helpers)
        except BaseException:
            self._cancelled = True
            raise
        if errors:
            raise errors[0]
        return [results[position] for position in range(len(results))]

    def _wait_for(self, helpers: list[threading.Thread]) -> None:
        """A thread that only waits lends its core."""
        if helpers:
            self._spare.release()
            for helper in helpers:
                helper.join()
            self._spare.acquire()
