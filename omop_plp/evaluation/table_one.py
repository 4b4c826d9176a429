"""Table 1: each characteristic among all entries, and among those with and without the outcome."""

from collections.abc import Iterable

import numpy as np

from omop_plp._utils.records import Records, Row
from omop_plp.data.moments import share_spread, standardised_difference
from omop_plp.data.row_values import RowValues

ALL, WITH, WITHOUT = GROUPS = ("all", "with outcome", "without outcome")
# The kinds of row. Only the names of categories come from the data.
MEAN, FLAG, CATEGORY, MISSING = "mean", "flag", "category", "missing"
# A mean and a spread rest on one row if that row accounts for this share of the variance.
_DOMINANT = 0.8


def table_one(characteristics: Iterable[RowValues], labels: np.ndarray) -> Records:
    """Return three rows, one for each of `GROUPS`, for every mean, category and count of missing values."""
    table, sizes = Records(), (len(labels), int(labels.sum()), int((~labels).sum()))
    for one in characteristics if len(labels) else ():
        is_missing, lines = np.isnan(one.values), list[tuple[str, str, list[Row]]]()
        values, has_event = one.values[~is_missing], labels[~is_missing]
        if one.levels is None:
            lines.append((MEAN, "", _means(values, has_event)))
        else:
            counts = np.bincount(2 * values.astype(np.int64) + has_event, minlength=2 * len(one.levels)).reshape(-1, 2)
            lines += [
                (FLAG if one.is_flag else CATEGORY, level, _shares(events, others, sizes))
                for level, (others, events) in zip(one.levels, counts.tolist(), strict=True)
                if (level == "yes" if one.is_flag else events + others)
            ]
        if is_missing.any():
            events = int(labels[is_missing].sum())
            lines.append((MISSING, MISSING, _shares(events, int(is_missing.sum()) - events, sizes)))
        table += [
            {"characteristic": one.label, "kind": kind, "level": level, "group": group, "of_rows": size, **cells}
            for kind, level, by_group in lines
            for group, size, cells in zip(GROUPS, sizes, by_group, strict=True)
        ]
    return table


def _shares(events: int, others: int, sizes: tuple[int, int, int]) -> list[Row]:
    counts = (events + others, events, others)
    shares = np.array([count / size if size else np.nan for count, size in zip(counts, sizes, strict=True)])
    difference = _difference(shares, share_spread(shares))
    return [
        {"rows": count, "share": _known(share), "difference": difference}
        for count, share in zip(counts, shares, strict=True)
    ]


def _means(values: np.ndarray, has_event: np.ndarray) -> list[Row]:
    groups = values, values[has_event], values[~has_event]
    means = np.array([own.mean() if len(own) else np.nan for own in groups])
    spreads = np.array([own.std(ddof=1) if len(own) > 1 else np.nan for own in groups])
    difference = _difference(means, spreads)
    return [
        {
            "rows": len(own),
            "mean": _known(mean),
            "sd": _known(sd),
            "difference": difference,
            "behind": _behind(own, mean, sd),
        }
        for own, mean, sd in zip(groups, means, spreads, strict=True)
    ]


def _behind(values: np.ndarray, mean: float, sd: float) -> int:
    """Return the rows that a mean rests on: where most share one value, the others."""
    if not sd > 0:
        return len(values)
    if max(values.max() - mean, mean - values.min()) ** 2 > _DOMINANT * sd**2 * (len(values) - 1):
        return 1
    # A value that more than half of the rows share is their median.
    return int((values != np.partition(values, len(values) // 2)[len(values) // 2]).sum())


def _difference(means: np.ndarray, spreads: np.ndarray) -> float | None:
    is_known = np.isfinite(spreads[1:]).all() and spreads[1:].any()
    return _known(standardised_difference(means[1], spreads[1], means[2], spreads[2])) if is_known else None


def _known(value: float | np.ndarray) -> float | None:
    return None if np.isnan(value) else float(value)
