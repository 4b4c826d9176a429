"""How far each person's risk moves between models that were developed on bootstrap samples (Riley and Collins)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from omop_plp._utils.records import Records

# Fixed and round, so that the groups say nothing of how the risks are distributed.
_CUTS = np.r_[0, np.outer(10.0 ** np.arange(-4, 0), [1, 1.5, 2, 3, 4, 5, 6, 8]).ravel().round(6)]


class Movement(NamedTuple):
    """Each field has an item for each row. It is patient data."""

    risk: np.ndarray  # by the model itself
    lower: np.ndarray  # the 2.5th percentile of the refits' risks
    upper: np.ndarray
    mape: np.ndarray  # the mean absolute difference between a refit's risk and the model's
    reclassified: np.ndarray  # rows by thresholds: the share of the refits that put the row on the other side

    @classmethod
    def of(cls, risks: np.ndarray, refitted: np.ndarray, thresholds: Sequence[float]) -> "Movement":
        """`refitted` has a row for each refit."""
        # These positions leave 2.5% of all possible refits on each side, however few were drawn.
        lower, upper = np.quantile(refitted, [0.025, 0.975], axis=0, method="weibull")
        sides = [((refitted >= cut) != (risks >= cut)).mean(axis=0) for cut in thresholds]
        return cls(risks, lower, upper, np.abs(refitted - risks).mean(axis=0), np.column_stack(sides))

    @classmethod
    def joined(cls, parts: Sequence["Movement"]) -> "Movement":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def instability_tables(moved: Movement, thresholds: Sequence[float], refits: int) -> dict[str, Records]:
    """Return the means over all rows, and over each group of risk. `behind` are the rows that a figure rests on."""
    figures: list[tuple[str, float | None, np.ndarray]] = [("mape", None, moved.mape)]
    figures += [("reclassified", cut, shares) for cut, shares in zip(thresholds, moved.reclassified.T, strict=True)]
    group = np.searchsorted(_CUTS, moved.risk, "right") - 1
    rows = np.bincount(group)
    means = {"predicted": moved.risk, "lower": moved.lower, "upper": moved.upper, "mape": moved.mape}
    means = {name: np.bincount(group, values) / np.maximum(rows, 1) for name, values in means.items()}
    return {
        "instability": [
            {
                "metric": metric,
                "threshold": cut,
                "value": float(values.mean()),
                "refits": refits,
                "behind": int((values > 0).sum()),
            }
            for metric, cut, values in figures
        ],
        "instability_groups": [
            {
                "risk_from": float(_CUTS[one]),
                "rows": int(rows[one]),
                **{name: float(values[one]) for name, values in means.items()},
            }
            for one in np.flatnonzero(rows)
        ],
    }
