"""The ranges of the shares and means that describe people."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from omop_plp.data.moments import share_spread, standardised_difference
from omop_plp.results.report.ranges.bounds import (
    Range,
    Ranges,
    Rule,
    around,
    half_step,
    looked_up,
    numbers,
    share_range,
    to_digits,
)
from omop_plp.results.report.ranges.sizes import rate_factors
from omop_plp.results.tables import EVALUATION, POPULATION
from omop_plp.study.model_key import MODEL

_Tables = Mapping[str, pd.DataFrame]


def _populations(table: pd.DataFrame, _: _Tables) -> Ranges:
    rows, events, step = numbers(table, "rows", "events", "rounded_to")
    found: Ranges = {}
    for name, more in (("event_rate_censored", step // 2), ("event_rate_no_event", 0 * step)):
        rate, factors = to_digits(numbers(table, name)[0], 3), rate_factors(rows, events, step // 2, step, more)
        found |= Range(rate.least * factors.least, rate.most * factors.most).within(0, 1).named(name)
    return found


def _covariates(table: pd.DataFrame, tables: _Tables) -> Ranges:
    rows, events = numbers(looked_up(table, tables["populations"], list(POPULATION)), "rows", "events")
    ill, well, step = numbers(table, "mean_with", "mean_without", "rounded_to")
    is_share, half = table.is_share.to_numpy(bool), step // 2
    one, other = (
        share_range(to_digits(mean, 4), size, half, margin).where(is_share, around(mean, half_step([mean])))
        for mean, size, margin in ((ill, events, half), (well, rows - events, 3 * half))
    )
    difference = _difference(table, one, other, np.minimum(events, rows - events))
    return one.named("mean_with") | other.named("mean_without") | difference.named("difference")


def _differences(table: pd.DataFrame, tables: _Tables) -> Ranges:
    rows, margin, step = numbers(looked_up(table, tables["sizes"], list(EVALUATION)), "rows", "margin", "rounded_to")
    here, development = numbers(table, "here", "development")
    is_share = table.is_share.to_numpy(bool)
    of_means = half_step([here, development])
    now = share_range(to_digits(here, 4), rows, step // 2, margin + step // 2).where(is_share, around(here, of_means))
    before = around(
        development, np.where(is_share, half_step([development], 0.5 / np.sqrt(rows) + step / rows), of_means)
    )
    # The case mix has no stored difference to give the spread, so it keeps two digits.
    is_case_mix = table.covariate_id.isna().to_numpy()
    before = to_digits(development, 2).where(is_case_mix & (development != 0), before)
    now = to_digits(here, 2).where(is_case_mix & ~is_share & (here != 0), now)
    trained, events = numbers(looked_up(table, tables["models"], list(MODEL)), "training_rows", "training_events")
    is_rate = is_case_mix & (table["item"] == "event rate").to_numpy()
    before = share_range(around(events / trained, 0), trained, 2 * step, 2 * step).where(is_rate, before)
    before = before.within(0, 1).where(is_share, before)
    return now.named("here") | before.named("development") | _difference(table, now, before, rows).named("difference")


def _shifts(table: pd.DataFrame, tables: _Tables) -> Ranges:
    (rows,) = numbers(looked_up(table, tables["periods"], [*MODEL, "evaluated_on", "period"]), "rows")
    here, development, distance, step = numbers(table, "here", "development", "distance", "rounded_to")
    is_share, widest = table.is_share.to_numpy(bool), np.maximum(0.5 / np.sqrt(rows), 5 / rows)
    before = to_digits(development, np.where(is_share, 2, 3))
    change = np.fmax(before.most - here, here - before.least)
    of_mean = half_step([here], np.maximum(change / 2, 1.5 * np.maximum(np.abs(here) / 200, widest)))
    now = share_range(to_digits(here, 4), rows, step // 2, step // 2).where(is_share, around(here, of_mean))
    # Of a flag that few have or lack, only the least change is shared.
    now = (
        Range(0, development + distance)
        .where(distance < 0, Range(development + distance, 1))
        .where(np.isnan(here), now)
    )
    now = Range(*(np.where(np.isnan(here) & np.isnan(distance), np.nan, end) for end in now))
    now = now.within(0, 1).where(is_share, now)
    moved = now.minus(before).where(is_share, around(distance, half_step([distance], widest)).within(0, 1))
    return now.named("here") | before.named("development") | moved.named("distance")


def _table_one(table: pd.DataFrame, _: _Tables) -> Ranges:
    count, size, mean, spread, step = numbers(table, "rows", "of_rows", "mean", "sd", "rounded_to")
    is_all, half = (table.group == table.group.iloc[0]).to_numpy(), step // 2
    # The count of all may be the sum of two rounded ones, and the size without the outcome is a difference of two.
    share = share_range(around(count / size, 0), size, np.where(is_all, 2 * half, half), 2 * half)
    line = np.cumsum(is_all)
    pooled = pd.Series(spread).groupby(line).transform("max").to_numpy() * 1.2
    margin = half_step([mean], np.maximum(0.5 * pooled / np.sqrt(size), np.minimum(5 / size, pooled)))
    # The mean of all may be worked out from the two groups' rounded means and sizes.
    parts = pd.DataFrame({"margin": margin * size, "mean": mean}).mask(pd.Series(is_all), axis=0).groupby(line)
    of_parts = parts.margin.transform("sum") + step * (parts["mean"].transform("max") - parts["mean"].transform("min"))
    margin += np.where(is_all, np.nan_to_num(of_parts.to_numpy() / size), 0)
    return share.named("share") | around(mean, margin).named("mean")


def _difference(table: pd.DataFrame, one: Range, other: Range, size: np.ndarray) -> Range:
    """Return the range of a standardised difference. That of two shares follows from their ranges."""
    (shown,) = numbers(table, "difference")
    of_shares = Range(
        *(
            standardised_difference(a, share_spread(a), b, share_spread(b))
            for a, b in zip(one, other[::-1], strict=True)
        )
    )
    of_means = around(shown, half_step([shown], np.where(shown == 0, np.maximum(1 / np.sqrt(size), 10 / size), 1)))
    return of_shares.where(table.is_share.to_numpy(bool), of_means)


RULES: dict[str, Rule] = {
    "populations": _populations,
    "covariates": _covariates,
    "differences": _differences,
    "shifts": _shifts,
    "table_one": _table_one,
}
