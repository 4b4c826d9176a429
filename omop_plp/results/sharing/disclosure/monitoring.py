"""The shared tables of a monitored model."""

import numpy as np
import pandas as pd

from omop_plp._utils.rounding import round_within, significant
from omop_plp.evaluation.metrics import metrics_in
from omop_plp.results.sharing.disclosure.counts import is_safe
from omop_plp.results.sharing.disclosure.estimates import (
    with_shown_metrics,
)
from omop_plp.results.sharing.disclosure.gate import Gate
from omop_plp.study.model_key import MODEL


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
    table = gate.results.table("shifts").merge(
        gate.of_populations("periods", "evaluated_on")[[*MODEL, "evaluated_on", "period", "rows", "least"]]
    )
    table = gate.of_supported(table[is_safe(table.having, table.rows, table.least) & (table.rows >= table.least)])
    # The table has no spread, so a mean is rounded to a third of its change, and to three digits at most.
    step, size = gate.step_of_mean(table.rows), table.here.abs()
    width = np.maximum((table.here - table.development).abs() / 3, np.maximum(size / 200, step * size.clip(upper=1)))
    here = gate.share(table.having, table.rows).where(table.is_share, round_within(table.here, width))
    change, development = here - table.development, significant(table.development, np.where(table.is_share, 2, 3))
    distance = round_within(change.where(table.is_share, table.distance), step.mask(table.is_share, np.nan))
    # Each of these would give back the exact mean.
    impact = (table.impact * change / (table.here - table.development)).where(table.impact != 0, 0.0)
    p_value = 10.0 ** np.ceil(np.log10(table.p_value.clip(lower=1e-6)))
    return table.assign(
        here=here, development=development, distance=distance, impact=significant(impact, 1), p_value=p_value
    )
