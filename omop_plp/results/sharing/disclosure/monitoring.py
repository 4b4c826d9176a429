"""The shared tables of a monitored model."""

import numpy as np
import pandas as pd

from omop_plp._utils.rounding import round_within, rounded, significant
from omop_plp.data.moments import share_spread, standardised_difference
from omop_plp.evaluation.metrics import metrics_in
from omop_plp.models.drift.changes import RULES
from omop_plp.models.drift.history import MOST_SHIFTS
from omop_plp.results.sharing.disclosure.counts import is_few, is_safe
from omop_plp.results.sharing.disclosure.estimates import (
    with_shown_metrics,
)
from omop_plp.results.sharing.disclosure.gate import Gate
from omop_plp.study.model_key import MODEL

# A change of this many standard errors is significant however many covariates and periods there are.
_CLEAR_Z = 4


def periods(gate: Gate) -> pd.DataFrame:
    exact = gate.of_populations("periods", "evaluated_on")
    shown = gate.counted(exact, "rows", "events", "training_rows")
    table = exact.assign(rate=exact.event_rate, has_few_risks=False, is_expected_known=True)
    table = gate.with_rates(table, shown.rows.astype(float), shown.events.astype(float))
    table = with_shown_metrics(table, ("mean_risk", *metrics_in("periods")))
    table = table.assign(**{name: shown[name] for name in ("rows", "events", "training_rows")})
    table["risk_distance"] = round_within(table.risk_distance, gate.step_of_mean(exact.rows))
    of_outcomes, of_risks = (
        [*exact.filter(regex=name)] for name in ("|".join(metrics_in("periods")), "mean_risk|risk_dist")
    )
    table.loc[~is_safe(exact.events, exact.rows, exact.least), [*of_outcomes, "events"]] = None
    table.loc[exact.rows < exact.least, [*of_outcomes, *of_risks, "events"]] = None
    return table.assign(alerts=table.alerts.mask(exact.rows < exact.least, ""))


def shifts(gate: Gate) -> pd.DataFrame:
    """A flag that few rows have, or lack, has no share. Its distance and impact are the least that they can be."""
    keys = [*MODEL, "evaluated_on", "period"]
    table = gate.results.table("shifts").merge(gate.of_populations("periods", "evaluated_on")[[*keys, "rows", "least"]])
    table["number"] = table.groupby(keys, sort=False).ngroup()
    table["is_all"] = table.groupby("number").name.transform("size") < MOST_SHIFTS
    is_shown = (table.is_share | is_safe(table.having, table.rows, table.least)) & (table.rows >= table.least)
    table = gate.of_supported(table[is_shown])
    # The table has no spread, so a mean is rounded to a third of its change, and to three digits at most.
    step, size = gate.step_of_mean(table.rows), table.here.abs()
    width = np.maximum((table.here - table.development).abs() / 3, np.maximum(size / 200, step * size.clip(upper=1)))
    here = gate.share(table.having, table.rows).where(table.is_share, round_within(table.here, width))
    development = significant(table.development, np.where(table.is_share, 2, 3))
    is_blank, nearest, is_clear = _of_few(table, development, gate.minimum)
    change = here.mask(is_blank, nearest) - development
    distance = round_within(change.where(table.is_share, table.distance), step.mask(table.is_share, np.nan))
    # Each of these would give back the exact mean.
    impact = (table.impact * change / (table.here - table.development)).where(table.impact != 0, 0.0)
    p_value = 10.0 ** np.ceil(np.log10(table.p_value.clip(lower=1e-6)))
    table = table.assign(
        here=here.mask(is_blank),
        development=development,
        distance=change.round(10).where(is_blank, distance),
        impact=significant(impact, 1),
        p_value=p_value.mask(is_blank),
        alert=table.alert & (is_clear | ~is_blank),
    )
    # To be among the largest changes, or to have a place among them, would say more about a small count.
    table = table[~is_blank | table.alert | table.is_all]
    sizes = {"by_impact": -table.impact.abs(), "by_distance": -table.distance.abs()}
    return table.assign(**sizes).sort_values(["number", *sizes, "covariate_id"])


def _of_few(table: pd.DataFrame, development: pd.Series, step: int) -> tuple[pd.Series, pd.Series, pd.Series]:
    """Return the flags that few have or lack, their possible share that is nearest to development, and whether that
    share alone would give an alert. The share is missing where the flag may not have changed."""
    rows, having = table.rows.astype(float), table.having.astype(float)
    few_have, few_lack = (is_few(rounded(count, step), table.least, step) for count in (having, rows - having))
    # In powers of four, the bound does not give away the most entries that one person has.
    most = 1.5 * step * 4 ** np.ceil(np.log2(table.least.astype(float) / step) / 2)
    fewest_rows = rounded(rows, step) - step // 2
    bound = significant(1.05 * most / fewest_rows, 2)
    nearest = bound.where(few_have & (bound < development)).mask(few_lack & (1 - bound > development), 1 - bound)
    nearest = nearest.mask(bound >= 0.5)
    size = standardised_difference(nearest, share_spread(nearest), development, share_spread(development))
    is_clear = np.abs(size) >= np.maximum(RULES["covariates"].least_size, _CLEAR_Z / np.sqrt(fewest_rows))
    return table.is_share & (few_have | few_lack), nearest, is_clear
