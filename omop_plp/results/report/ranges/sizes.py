"""How far the rounded size and events of each evaluation may be from the exact ones."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from omop_plp.results.report.ranges.bounds import Range, looked_up, numbers
from omop_plp.results.sharing.aggregates import WITHHELD
from omop_plp.results.tables import EVALUATION
from omop_plp.study.model_key import PROBLEM

_POPULATION = ["evaluated_on", *PROBLEM]


def evaluation_sizes(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Return a row for each evaluation.

    Beside its rounded `rows` and `events` are their `margin`, whether it `is_whole` population, the share of the rows
    that is `censored`, and whether it may be in the cases `has_few_risks` and `is_expected_known` of the gate.
    """
    metrics = tables["metrics"]
    # This metric is withheld exactly where a model has few risks.
    table = metrics[(metrics.metric == "calibration_error_mean") & (metrics.rounded_to > 0)]
    whole = looked_up(table, _populations(tables["populations"]), _POPULATION)
    rows, events, step = numbers(table, "rows", "events", "rounded_to")
    whole_rows, whole_events, censored = numbers(whole, "rows", "events", "censored")
    has_all_events = (events == whole_events) | (np.isnan(events) & np.isnan(whole_events))
    is_whole = (table.split != "cv").to_numpy() & (rows == whole_rows) & has_all_events
    # A side of a split is a rounded share of the rounded whole, and may be half a step from that share.
    steps = np.where(is_whole, 1, 2 + np.fmin((rows + step) / whole_rows, 1))
    has_few_risks = table.note.str.startswith(WITHHELD).to_numpy(bool) | table.value.isna().to_numpy()
    has_twin = whole.has_twin.to_numpy(float, na_value=1) > 0
    return table[[*EVALUATION, "rounded_to"]].assign(
        rows=rows,
        events=events,
        is_whole=is_whole,
        margin=steps * (step // 2),
        censored=np.nan_to_num(censored),
        has_few_risks=has_few_risks,
        is_expected_known=(has_few_risks | has_twin) & (table.split != "cv").to_numpy(),
    )


def rate_factors(rows: np.ndarray, events: np.ndarray, margin: np.ndarray, step: np.ndarray, more: np.ndarray) -> Range:
    """Return the range of the exact event rate over the shown one. Censoring may add up to `more` events."""
    # A count that is shown is at least the minimum, unless it is 0.
    fewest = np.minimum(np.maximum(events - margin, step) / events, 1 - (step // 2) / (events + step))
    least = fewest * rows / (rows + margin)
    most = (events + margin + more) / events * rows / np.maximum(rows - margin, step)
    return Range(*(np.where(events > 0, end, 1.0) for end in (least, most)))


def _populations(populations: pd.DataFrame) -> pd.DataFrame:
    table = populations.rename(columns={"database": "evaluated_on"})
    rows, events, left, step = numbers(table, "rows", "events", "left_early", "rounded_to")
    # The gate scales a ratio only if the database has another population with about as many events.
    own = pd.DataFrame({"database": table.evaluated_on.to_numpy(), "events": events, "step": step})
    own["people"] = table.groupby([part for part in PROBLEM if part != "covariate_set"]).ngroup().to_numpy()
    both = own.reset_index().merge(own.drop_duplicates(), on="database", suffixes=("", "_other"))
    gap = (both.events - both.events_other).abs()
    is_near = (gap <= both.step) | (gap.isna() & ~(both.events > 10 * both.step))
    twins = both["index"][is_near & (both.people != both.people_other)]
    censored = np.where(table.leaving == "no_event", 0, np.where(np.isnan(left), step, left) / rows)
    return table[[*_POPULATION, "rows", "events"]].assign(censored=censored, has_twin=1.0 * own.index.isin(twins))
