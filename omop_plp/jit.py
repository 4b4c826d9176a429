"""How inner loops are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiled once per install, and free of the GIL so that threads can share one matrix."""
    # Reordering sums lets them vectorise. The flags that assume no NaN or infinity stay off.
    return njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")(function)
