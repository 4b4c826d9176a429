"""Calendar months, quarters and years, numbered from 1970."""

from datetime import date

import numpy as np

from omop_plp._utils.errors import InputError

MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}


def period_of(days: np.ndarray, unit: str) -> np.ndarray:
    """Return the number of the month, quarter or year of each day. Days are counted from 1970."""
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) // MONTHS_IN[unit]


def first_day(period: np.ndarray | int, unit: str) -> np.ndarray:
    """Return the first day of each period, counted from 1970."""
    return (np.asarray(period) * MONTHS_IN[unit]).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def period_name(period: int, unit: str) -> str:
    year, month = divmod(period * MONTHS_IN[unit], 12)
    return f"{1970 + year}" + {"month": f"-{month + 1:02}", "quarter": f"-Q{month // 3 + 1}", "year": ""}[unit]


def day_number(day: date) -> int:
    return (day - date(1970, 1, 1)).days


def as_date(day: date | str, what: str) -> date:
    try:
        return date.fromisoformat(str(day)[:10])
    except ValueError:
        raise InputError(f"{what} is {str(day)!r}, which is not a date. Write it as 2020-12-31.") from None
