"""How people whose observation ends within the risk window are counted."""

from typing import NamedTuple

import numpy as np


class Capture(NamedTuple):
    """What a database says about why its observation periods end."""

    # If so, the end of a period says nothing about whether a later event would have been recorded.
    periods_span_encounters: bool
    days_to_death: np.ndarray  # from each entry's index day; infinite without a death
