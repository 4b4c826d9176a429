"""The `omop-plp` command."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from omop_plp._utils.errors import InputError
from omop_plp.cli.arguments import parser


def command() -> NoReturn:
    """Run `main` and end the process. Unlike `main`, this changes settings of the whole interpreter."""
    # The package shares out the cores itself, and idle BLAS threads spin at start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage, so the default collector would mostly rescan them.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it cannot encode every name
        sys.stdout.reconfigure(errors="backslashreplace")
    # A job scheduler's request to stop is treated as Ctrl-C, so that database sessions are ended.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = main()
    with suppress(OSError):
        sys.stdout.flush()
    # Everything is on disk. Tearing down the libraries takes long, and after Ctrl-C a fit may still be running.
    os._exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        return options.action(options) or 0
    except InputError as error:
        return _stop(2, f"Error: {error}")
    except KeyboardInterrupt:
        return _stop(1, "\nInterrupted. Finished tasks are kept: run the same command to resume.")
    except (OSError, MemoryError) as error:
        return _stop(1, f"Error: {str(error) or 'Out of memory'}. Fix that, then run the same command to resume.")


def _stop(status: int, message: str) -> int:
    print(message, file=sys.stderr, flush=True)
    return status
