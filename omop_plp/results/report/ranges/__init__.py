"""The range in which each rounded figure's exact value lies.

A range is worked out from the shared tables and the documented rules alone, so it reveals nothing that they do not.
The range of the column `x` is in `x_least` and `x_most`, which are blank where the figure is exact.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from omop_plp.results.report.ranges import descriptions, estimates
from omop_plp.results.report.ranges.flagging import flagging_table
from omop_plp.results.report.ranges.sizes import evaluation_sizes

_RULES = estimates.RULES | descriptions.RULES


def with_ranges(given: Mapping[str, pd.DataFrame], thresholds: Sequence[float]) -> dict[str, pd.DataFrame]:
    """Return the tables with the ranges of their rounded figures, and the table `flagging`."""
    tables = dict(given)
    with np.errstate(all="ignore"):
        known = tables | {"sizes": evaluation_sizes(tables)}
        for name, rule in _RULES.items():
            if (is_rounded := tables[name].rounded_to.to_numpy() > 0).any():
                tables[name] = _beside(tables[name], rule(tables[name], known), is_rounded)
        tables["flagging"] = flagging_table(known, thresholds)
    return tables


def _beside(table: pd.DataFrame, ranges: Mapping[str, np.ndarray], is_rounded: np.ndarray) -> pd.DataFrame:
    columns = {name: np.where(is_rounded, ends, np.nan) for name, ends in ranges.items()}
    return pd.concat([table, pd.DataFrame(columns, table.index)], axis=1)
