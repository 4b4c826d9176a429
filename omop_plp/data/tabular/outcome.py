"""Turns a table's outcome column into a population."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from omop_plp._utils.arrays import changes
from omop_plp._utils.names import key_of
from omop_plp.data.entries import AttritionStep, TargetEntries
from omop_plp.data.follow_up import CENSORED, COMPETING, EVENT, FollowUp
from omop_plp.data.population import Population
from omop_plp.data.tabular.values import UNKNOWN, Column, DecimalMark
from omop_plp.study.table import TableColumns

_NOT_KNOWN = -1
_MEANINGS = dict.fromkeys(("1", "yes", "y", "true", "t"), EVENT) | dict.fromkeys(
    ("0", "no", "n", "false", "f"), CENSORED
)


def status_and_time(
    roles: Mapping[str, Column], rules: TableColumns, mark: DecimalMark
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's outcome status and follow-up time. The times are 0 if the table has no time column."""
    status = _status(roles["outcome"], rules, mark)
    if "time" not in roles:
        return status, np.zeros(len(status))
    time = roles["time"].numbers(mark)
    roles["time"].require(~(time < 0), "is negative. Give the time from the start of follow-up.")
    return status, time


def population_of(
    status: np.ndarray, time: np.ndarray, entries: TargetEntries, order: np.ndarray, horizon: float | None, days: int
) -> Population:
    """Return the population of the rows whose outcome is known. `order` must keep each person's rows together."""
    rows = order[((status != _NOT_KNOWN) & ~np.isnan(time))[order]]
    follow_up = FollowUp.until(horizon, time[rows], status[rows]) if horizon else None
    labels = (follow_up.status if follow_up else status[rows]) == EVENT
    attrition = [
        AttritionStep(description, len(kept), int(changes(entries.subject_id[kept]).sum()), int(labels.sum()))
        for description, kept in (("Rows of the table", order), ("With a known outcome", rows))
    ]
    seen = follow_up.time if follow_up else np.full(len(rows), np.nan)
    return Population(
        rows=rows,
        subject_id=entries.subject_id[rows],
        outcome_count=labels.astype(np.int64),
        time_at_risk=seen,
        days_to_event=np.where(labels, seen, np.nan),
        survival_time=seen,
        left_early=follow_up.is_lost if follow_up else np.zeros(len(rows), bool),
        attrition=attrition,
        index_day=entries.index_day[rows],
        last_risk_day=entries.index_day[rows] + days,
        follow_up=follow_up,
    )


def _status(column: Column, rules: TableColumns, mark: DecimalMark) -> np.ndarray:
    if rules.event_below is not None:
        numbers = column.numbers(mark)
        return np.where(np.isnan(numbers), _NOT_KNOWN, np.where(numbers < rules.event_below, EVENT, CENSORED))
    codes, texts = replace(column, missing=UNKNOWN).distinct
    texts = [text.removesuffix(",0").removesuffix(",00") for text in texts]
    named = {key_of(value): status for value, status in ((rules.event, EVENT), (rules.competing, COMPETING)) if value}
    # A study's "yes" also matches a table's "true", and so on, since YAML does not tell them apart.
    named |= {
        text: status
        for value, status in named.items()
        for text in texts
        if _MEANINGS.get(text, -2) == _MEANINGS.get(value)
    }
    if rules.event:
        sizes = dict(zip(texts, np.bincount(codes[codes >= 0]).tolist(), strict=True))
        commonest = max((text for text in texts if text not in named), key=sizes.__getitem__, default="")
        meanings = {commonest: CENSORED} | named
        advice = f"is neither the event '{rules.event}' nor '{commonest}'. An outcome has two values, or is blank."
    else:
        meanings = _MEANINGS | named
        advice = "is not 0 or 1, yes or no. Correct it, leave it blank, or say which value is the event with 'event'."
    column.require(np.array([*(text in meanings for text in texts), True])[codes], advice)
    return np.array([*(meanings[text] for text in texts), _NOT_KNOWN])[codes]
