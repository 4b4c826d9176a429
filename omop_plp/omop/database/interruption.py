"""Lets Ctrl-C stop a statement whose driver would otherwise wait for the server."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

Result = TypeVar("Result")

# On Windows, Ctrl-C is noticed only between waits.
_WAIT_SECONDS = 0.2
_CANCEL_SECONDS = 10


def interruptible(work: Callable[[], Result], cancel: Callable[[], object]) -> Result:
    """Return the work's result. If the user interrupts it, first have the server cancel the statement.

    Python handles a signal only once a driver's C code returns, so the work is done on another thread.
    """
    outcome: Future[Result] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=attempt, daemon=True).start()
        while not outcome.done():
            wait([outcome], _WAIT_SECONDS)
    except BaseException:
        # A request that reaches the server ahead of the statement cancels nothing, so it is repeated.
        for _ in range(_CANCEL_SECONDS):
            with suppress(Exception):
                cancel()
            if wait([outcome], 1).done:
                break
        raise
    return outcome.result()
